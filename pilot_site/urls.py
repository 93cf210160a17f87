"""The Console's addresses. The API has its own, in `api`."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from capture.views import session_pages
from pilot_site.views import erase_pages, file_page, home_page, recall_page, sign_in, status_page

admin.autodiscover()

urlpatterns = [
    path("", home_page.show_project, name="home"),
    path("recalls/", recall_page.recall_list, name="recalls"),
    path("file/", file_page.show_file, name="file"),
    re_path(r"^memories/(?P<id>0[0-9]{7,})/$", session_pages.evidence_detail),  # a short uid, whose zero counts
    path("", include("memories.urls")),
    path("", include("capture.urls")),  # after those, since it takes the other ids below memories/
    path("", include("knowledge.urls")),
    path("memories/<int:id>/erase/", erase_pages.purge_memory, name="purge"),
    path("evidence/<str:id>/erase/", erase_pages.erase_evidence, name="erase_evidence"),
    path("sessions/<str:id>/erase/", erase_pages.erase_session, name="erase_session"),
    path("projects/<int:id>/erase/", erase_pages.erase_project, name="erase_project"),
    path("status/", status_page.show_status, name="status"),
    path("status/retry/", status_page.retry_synthesis, name="retry"),
    path("sign-in/", sign_in.sign_in),
    path("sign-out/", LogoutView.as_view(next_page="home"), name="sign_out"),
    path("admin/login/", RedirectView.as_view(pattern_name="admin:index")),  # Django's own is open to anyone
    path("admin/", admin.site.urls),
]

handler404 = sign_in.not_found
