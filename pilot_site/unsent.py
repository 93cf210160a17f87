"""A form that could not be taken. What was typed into it is shown, and can be sent again."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

TYPED_FIELDS = ("id", "title", "description", "narrative", "facts", "paths", "tags", "body")


@dataclass(frozen=True)
class PostedField:
    name: str
    value: str


def posted_fields(request: HttpRequest) -> list[PostedField]:
    found = []
    for name, value in request.POST.items():
        if name != "csrfmiddlewaretoken":
            found.append(PostedField(name, str(value)))
    return found


def typed_fields(request: HttpRequest) -> list[PostedField]:
    return [field for field in posted_fields(request) if field.name in TYPED_FIELDS and field.value.strip()]


def render_unsent_form(request: HttpRequest, template: str, status: int) -> HttpResponse:
    """Another site's form never gets here, since `access.guard_requests` refuses it."""
    return render(request, template, {"typed": typed_fields(request), "unsent": posted_fields(request)}, status=status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return render_unsent_form(request, "403_csrf.html", 403)
