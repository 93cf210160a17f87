from django.urls import path

from knowledge.views import concept_pages, edit_pages

urlpatterns = [
    path("knowledge/", concept_pages.concept_list, name="knowledge"),
    path("knowledge/new/", edit_pages.edit_concept, name="new_concept"),
    path("knowledge/read/<path:id>", concept_pages.concept_detail, name="concept"),
    path("knowledge/bundle/", concept_pages.browse_bundle, name="bundle"),
    path("knowledge/bundle/<path:path>", concept_pages.browse_bundle, name="bundle"),
    path("knowledge/edit/<path:id>", edit_pages.edit_concept, name="edit_concept"),
    path("knowledge/mark/<path:id>", edit_pages.mark_concept, name="mark_concept"),
]
