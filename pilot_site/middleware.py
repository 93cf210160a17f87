"""Who may make requests: programs on this machine with the server's token, and browsers that have signed in."""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import is_valid_path
from django.utils.crypto import constant_time_compare
from ninja.security import HttpBearer

from memories.views import pages

TOKEN = secrets.token_urlsafe(32)  # new in each process; the server publishes its own in server.json
API_PREFIX = "/api/"
ROUTING_ERRORS = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
SIGN_IN_PATH = "/sign-in/"
KEY_CHARS = 40
NEXT_PAGE_KEY = "wanted"  # in the session: the page to show after signing in
NEXT_PAGE_SECONDS = 15 * 60
MAX_NEXT_PAGE_CHARS = 2000

View = Callable[[HttpRequest], HttpResponse]


class ServerToken(HttpBearer):
    openapi_description = "The `token` in server.json, in Pilot's data folder. It is new at each start."

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        return constant_time_compare(token, TOKEN)


has_token = ServerToken()


def guard_requests(get_response: View) -> View:
    """Refuse a foreign host, a foreign origin or too large a body, and add the security headers to each response."""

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


def route_api_requests(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if is_api_request(request):
            request.urlconf = settings.API_URLCONF
        return get_response(request)

    return middleware


def api_errors_as_json(get_response: View) -> View:
    """Answer in JSON when an API request matches no route, where Django would answer in HTML."""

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


class SignInRequired(LoginRequiredMiddleware):
    """Requires signing in for every page. There is no login form, only a page that says how to get the link."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        if is_api_request(request):  # the API's routes check the token instead
            return None
        return super().process_view(request, *view)

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        return signed_out_page(request)


def signed_out_page(request: HttpRequest) -> HttpResponse:
    """Say how to sign in, and remember the page that the user opened, to show it afterwards."""
    full_path = request.get_full_path()
    is_page = request.method == "GET" and request.headers.get("Sec-Fetch-Dest", "document") == "document"
    is_default = full_path == "/" or request.path == SIGN_IN_PATH  # where signing in leads anyway
    if is_page and not is_default and len(full_path) <= MAX_NEXT_PAGE_CHARS and is_valid_path(request.path):
        request.session[NEXT_PAGE_KEY] = full_path
        request.session.set_expiry(NEXT_PAGE_SECONDS)
    return pages.render_unsent_form(request, "signed_out.html", HTTPStatus.UNAUTHORIZED)


def sign_in_link(url: str, token: str) -> str:
    """Return the link that signs a browser in. Browsers keep their history, so it does not hold the token itself."""
    return f"{url}{SIGN_IN_PATH}?key={sign_in_key(token)}"


def sign_in_key(token: str) -> str:
    signature = hmac.new(token.encode(), b"sign-in", hashlib.sha256)
    return signature.hexdigest()[:KEY_CHARS]


def token_required(view: View) -> View:
    """Require the token for a view that is not one of the API's routes, such as the OpenAPI document."""

    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not has_token(request):
            return unauthorized_response()
        return view(request)

    return guarded


def is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith(API_PREFIX)


def json_error(status: int, detail: str) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status)


def unauthorized_response() -> HttpResponse:
    response = json_error(HTTPStatus.UNAUTHORIZED, "Send the token in server.json as `Authorization: Bearer …`.")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
