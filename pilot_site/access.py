"""Who may ask: this machine, and for the Console, a browser that has followed the sign-in link."""

import hashlib
import hmac
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import is_valid_path, reverse
from django.utils.crypto import constant_time_compare
from django.views.defaults import page_not_found

from memories.views import pages
from pilot_site import api_access
from pilot_site.api_access import TOKEN, View

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
SIGN_IN_PATH = "/sign-in/"
KEY_CHARS = 40
NEXT_PAGE_KEY = "wanted"  # in the session: the page to show after signing in
NEXT_PAGE_SECONDS = 15 * 60
MAX_NEXT_PAGE_CHARS = 2000


def sign_in_link(url: str, token: str) -> str:
    """Browsers keep their history, so the link does not hold the API's token itself."""
    return f"{url}{SIGN_IN_PATH}?key={sign_in_key(token)}"


def sign_in_key(token: str) -> str:
    signature = hmac.new(token.encode(), b"sign-in", hashlib.sha256)
    return signature.hexdigest()[:KEY_CHARS]


def guard_requests(get_response: View) -> View:
    """For every request, to the API and to the Console."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = _refusal(request) or get_response(request)
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def _refusal(request: HttpRequest) -> HttpResponse | None:
    try:
        host = request.get_host()
    except DisallowedHost:
        return api_access.json_error(HTTPStatus.BAD_REQUEST, "The Host header must be 127.0.0.1 or localhost.")
    if request.method not in ("GET", "HEAD"):
        origin = request.headers.get("Origin")
        if origin is not None and origin != f"http://{host}":
            return api_access.json_error(HTTPStatus.FORBIDDEN, "Requests from another origin are refused.")
    size = int(request.META.get("CONTENT_LENGTH") or 0)
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if size > limit:
        detail = f"The body is larger than the limit of {limit:,} bytes."
        return api_access.json_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
    return None


class SignInRequired(LoginRequiredMiddleware):
    """There is no login form to redirect to, only a page that says how to get the link."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        if api_access.is_api_request(request):  # its routes ask for the token
            return None
        return super().process_view(request, *view)

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        return signed_out_page(request)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """The middleware sees only addresses that have a view."""
    if not request.user.is_authenticated and not api_access.is_api_request(request):
        return signed_out_page(request)
    return page_not_found(request, exception)


def signed_out_page(request: HttpRequest) -> HttpResponse:
    if _is_bookmark(request):
        request.session[NEXT_PAGE_KEY] = request.get_full_path()
        request.session.set_expiry(NEXT_PAGE_SECONDS)
    return pages.render_unsent_form(request, "signed_out.html", HTTPStatus.UNAUTHORIZED)


def _is_bookmark(request: HttpRequest) -> bool:
    """A page that the user opened, other than the one where signing in leads anyway."""
    destination = request.headers.get("Sec-Fetch-Dest", "document")
    if request.method != "GET" or destination != "document":
        return False
    full_path = request.get_full_path()
    if full_path == "/" or request.path == SIGN_IN_PATH or len(full_path) > MAX_NEXT_PAGE_CHARS:
        return False
    return bool(is_valid_path(request.path))


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    wanted = request.session.get(NEXT_PAGE_KEY)
    if not request.user.is_authenticated:
        key = request.GET.get("key", "")
        if not constant_time_compare(key, sign_in_key(TOKEN)):
            return signed_out_page(request)
        _log_in(request)
    if wanted:
        return redirect(wanted)
    query = {}
    if request.GET.get("project"):
        query["project"] = request.GET["project"]
    return redirect(reverse("memories", query=query))


def _log_in(request: HttpRequest) -> None:
    defaults = {"is_staff": True, "is_superuser": True, "password": "!"}
    user, _ = User.objects.get_or_create(username="you", defaults=defaults)
    csrf_secret = request.META.get("CSRF_COOKIE")
    login(request, user)
    if csrf_secret:  # Django has made a new one, which would void the forms that are open in other tabs
        request.META["CSRF_COOKIE"] = csrf_secret
    request.session.pop(NEXT_PAGE_KEY, None)
    request.session.set_expiry(None)
