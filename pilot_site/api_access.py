"""Who may use the API: a program with the server's token."""

import secrets
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from ninja.security import HttpBearer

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
