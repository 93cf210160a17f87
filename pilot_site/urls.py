from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import path, re_path
from django.views.generic import RedirectView

from pilot_site import access
from pilot_site.api import api
from pilot_site.console import (
    bundle_pages,
    concept_editing,
    concept_marks,
    concept_pages,
    corrections,
    erase_pages,
    memory_list,
    memory_pages,
    recall_page,
    session_pages,
    sharing_pages,
    status_page,
    trap_pages,
)

urlpatterns = [
    path("api/v1/", api.urls),  # first, since hooks wait for it
    path("", memory_list.memories, name="memories"),
    path("sharing/", sharing_pages.sharing, name="sharing"),
    re_path(r"^memories/(?P<id>0[0-9]{7,})/$", session_pages.evidence),  # a short uid, whose zero counts
    path("memories/<int:id>/", memory_pages.memory, name="memory"),
    path("memories/<int:id>/correct/", corrections.correct, name="correct"),
    path("memories/<int:id>/forget/", memory_pages.forget, name="forget"),
    path("memories/<int:id>/undo/", memory_pages.undo, name="undo"),
    path("memories/<int:id>/settle/", memory_pages.settle, name="settle"),
    path("memories/<int:id>/sharing/", sharing_pages.choose, name="memory_sharing"),
    path("memories/<str:id>/", session_pages.evidence),
    path("evidence/<str:id>/", session_pages.evidence, name="evidence"),
    path("evidence/<str:id>/erase/", erase_pages.erase_evidence, name="erase_evidence"),
    path("sessions/", session_pages.session_list, name="sessions"),
    path("sessions/<str:id>/", session_pages.session, name="session"),
    path("sessions/<str:id>/erase/", erase_pages.erase_session, name="erase_session"),
    path("projects/<int:id>/erase/", erase_pages.erase_project, name="erase_project"),
    path("recalls/", recall_page.recall_list, name="recalls"),
    path("traps/", trap_pages.traps, name="traps"),
    path("traps/<int:id>/dismiss/", trap_pages.dismiss, name="dismiss_trap"),
    path("knowledge/", concept_pages.knowledge, name="knowledge"),
    path("knowledge/new/", concept_editing.edit, name="new_concept"),
    path("knowledge/read/<path:id>", concept_pages.concept, name="concept"),
    path("knowledge/bundle/", bundle_pages.bundle, name="bundle"),
    path("knowledge/bundle/<path:path>", bundle_pages.bundle, name="bundle"),
    path("knowledge/edit/<path:id>", concept_editing.edit, name="edit_concept"),
    path("knowledge/mark/<path:id>", concept_marks.mark, name="mark_concept"),
    path("status/", status_page.status, name="status"),
    path("status/retry/", status_page.retry, name="retry"),
    path("sign-in/", access.sign_in),
    path("sign-out/", LogoutView.as_view(next_page="memories"), name="sign_out"),
    path("admin/login/", RedirectView.as_view(pattern_name="admin:index")),  # Django's own is open to anyone
    path("admin/", admin.site.urls),
]

handler404 = access.not_found
