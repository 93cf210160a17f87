"""Who may ask: this machine, and for the Console, a browser that has followed the sign-in link."""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect
from django.urls import is_valid_path, reverse
from django.utils.crypto import constant_time_compare
from django.views.defaults import page_not_found
from ninja.security import HttpBearer

from memories.views import pages

# JOINED: Who may use the API: a program with the server's token.

TOKEN = secrets.token_urlsafe(32)  # new in each process; the server publishes its own in server.json
API_PREFIX = "/api/"
ROUTING_ERRORS = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)

View = Callable[[HttpRequest], HttpResponse]


class ServerToken(HttpBearer):
    openapi_description = "The `token` in server.json, in Pilot's data folder. It is new at each start."

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        return constant_time_compare(token, TOKEN)


has_token = ServerToken()


def is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith(API_PREFIX)


def json_error(status: int, detail: str) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status)


def unauthorized_response() -> HttpResponse:
    response = json_error(HTTPStatus.UNAUTHORIZED, "Send the token in server.json as `Authorization: Bearer …`.")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def token_required(view: View) -> View:
    """For the OpenAPI document, which is not a route."""

    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not has_token(request):
            return unauthorized_response()
        return view(request)

    return guarded


def api_errors_as_json(get_response: View) -> View:
    """Django answers in HTML when a request matches no route."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code not in ROUTING_ERRORS or not is_api_request(request):
            return response
        if "json" in response.get("Content-Type", ""):
            return response
        if not has_token(request):
            return unauthorized_response()
        detail = f"{request.method} {request.path}: {response.reason_phrase}. See /api/v1/openapi.json."
        return json_error(response.status_code, detail)

    return middleware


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
        return json_error(HTTPStatus.BAD_REQUEST, "The Host header must be 127.0.0.1 or localhost.")
    if request.method not in ("GET", "HEAD"):
        origin = request.headers.get("Origin")
        if origin is not None and origin != f"http://{host}":
            return json_error(HTTPStatus.FORBIDDEN, "Requests from another origin are refused.")
    size = int(request.META.get("CONTENT_LENGTH") or 0)
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if size > limit:
        detail = f"The body is larger than the limit of {limit:,} bytes."
        return json_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
    return None


class SignInRequired(LoginRequiredMiddleware):
    """There is no login form to redirect to, only a page that says how to get the link."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        if is_api_request(request):  # its routes ask for the token
            return None
        return super().process_view(request, *view)

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        return signed_out_page(request)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """The middleware sees only addresses that have a view."""
    if not request.user.is_authenticated and not is_api_request(request):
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
