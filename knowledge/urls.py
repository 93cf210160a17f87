from django.urls import path

from pilot_site.console import bundle_pages, concept_editing, concept_marks, concept_pages

urlpatterns = [
    path("knowledge/", concept_pages.knowledge, name="knowledge"),
    path("knowledge/new/", concept_editing.edit, name="new_concept"),
    path("knowledge/read/<path:id>", concept_pages.concept, name="concept"),
    path("knowledge/bundle/", bundle_pages.bundle, name="bundle"),
    path("knowledge/bundle/<path:path>", bundle_pages.bundle, name="bundle"),
    path("knowledge/edit/<path:id>", concept_editing.edit, name="edit_concept"),
    path("knowledge/mark/<path:id>", concept_marks.mark, name="mark_concept"),
]
