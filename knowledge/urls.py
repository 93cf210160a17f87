from django.urls import path

from pilot_site.console import bundle_pages, concept_editing, concept_marks, concept_pages

urlpatterns = [
    path("knowledge/", concept_pages.concept_list, name="knowledge"),
    path("knowledge/new/", concept_editing.edit_concept, name="new_concept"),
    path("knowledge/read/<path:id>", concept_pages.concept_detail, name="concept"),
    path("knowledge/bundle/", bundle_pages.browse_bundle, name="bundle"),
    path("knowledge/bundle/<path:path>", bundle_pages.browse_bundle, name="bundle"),
    path("knowledge/edit/<path:id>", concept_editing.edit_concept, name="edit_concept"),
    path("knowledge/mark/<path:id>", concept_marks.mark_concept, name="mark_concept"),
]
