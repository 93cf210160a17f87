"""Who may ask: this machine, with the server's token or the sign-in link that is derived from it."""

import hashlib
import hmac
import secrets
from collections.abc import Callable

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import is_valid_path, reverse
from django.utils.crypto import constant_time_compare

from pilot_site import unsent

TOKEN = secrets.token_urlsafe(32)  # new in each process; the server publishes its own in server.json
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
WANTED = "wanted"  # in the session: the page to show after signing in
WANTED_SECONDS = 15 * 60
MAX_WANTED_CHARS = 2000

View = Callable[[HttpRequest], HttpResponse]


def link(url: str, token: str) -> str:
    """Browsers keep their history, so the link does not hold the API's token itself."""
    return f"{url}/sign-in/?key={_key(token)}"


def _key(token: str) -> str:
    return hmac.new(token.encode(), b"sign-in", hashlib.sha256).hexdigest()[:40]


def guard(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = _refusal(request) or get_response(request)
        response.headers["Content-Security-Policy"] = POLICY
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def _refusal(request: HttpRequest) -> HttpResponse | None:
    try:
        host = request.get_host()
    except DisallowedHost:
        return JsonResponse({"detail": "The Host header must be 127.0.0.1 or localhost."}, status=400)
    if request.method not in ("GET", "HEAD") and request.headers.get("Origin") not in (None, f"http://{host}"):
        return JsonResponse({"detail": "Requests from another origin are refused."}, status=403)
    if request.path.startswith("/api/"):
        if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {TOKEN}"):
            return JsonResponse({"detail": "Send the token in server.json as `Authorization: Bearer …`."}, status=401)
    if int(request.META.get("CONTENT_LENGTH") or 0) > (limit := settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
        return JsonResponse({"detail": f"The body is larger than the limit of {limit:,} bytes."}, status=413)
    return None


def require_sign_in(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/"):
            response = get_response(request)
            if response.status_code in (400, 404, 405) and "json" not in response.get("Content-Type", ""):
                detail = f"{request.method} {request.path}: {response.reason_phrase}. See /api/v1/openapi.json."
                return JsonResponse({"detail": detail}, status=response.status_code)
            return response
        if request.path == "/sign-in/" or request.user.is_authenticated:
            return get_response(request)
        return signed_out(request)

    return middleware


def signed_out(request: HttpRequest) -> HttpResponse:
    if _is_bookmark(request):
        request.session[WANTED] = request.get_full_path()
        request.session.set_expiry(WANTED_SECONDS)
    return unsent.page(request, "signed_out.html", 401)


def _is_bookmark(request: HttpRequest) -> bool:
    """A page that the user opened, other than the one where signing in leads anyway."""
    is_opened = request.method == "GET" and request.headers.get("Sec-Fetch-Dest", "document") == "document"
    path = request.get_full_path()
    is_elsewhere = path != "/" and request.path != "/sign-in/"
    return is_opened and is_elsewhere and len(path) <= MAX_WANTED_CHARS and bool(is_valid_path(request.path))


def sign_in(request: HttpRequest) -> HttpResponse:
    wanted = request.session.get(WANTED)
    if not request.user.is_authenticated and constant_time_compare(request.GET.get("key", ""), _key(TOKEN)):
        _log_in(request)
    if not request.user.is_authenticated:
        return signed_out(request)
    project = request.GET.get("project", "")
    return redirect(wanted or reverse("memories", query={"project": project} if project else None))


def _log_in(request: HttpRequest) -> None:
    defaults = {"is_staff": True, "is_superuser": True, "password": "!"}
    secret = request.META.get("CSRF_COOKIE")
    login(request, User.objects.get_or_create(username="you", defaults=defaults)[0])
    if secret:  # Django has made a new one, which would void the forms that are open in other tabs
        request.META["CSRF_COOKIE"] = secret
    request.session.pop(WANTED, None)
    request.session.set_expiry(None)
