"""A form that could not be taken. What was typed into it is shown, and can be sent again."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

TYPED_FIELDS = ("id", "title", "description", "narrative", "facts", "paths", "tags", "body")


@dataclass(frozen=True)
class Field:
    name: str
    value: str


def fields(request: HttpRequest) -> list[Field]:
    found = []
    for name, value in request.POST.items():
        if name != "csrfmiddlewaretoken":
            found.append(Field(name, str(value)))
    return found


def typed(request: HttpRequest) -> list[Field]:
    return [field for field in fields(request) if field.name in TYPED_FIELDS and field.value.strip()]


def page(request: HttpRequest, template: str, status: int) -> HttpResponse:
    """Another site's form never gets here, since `access.guard` refuses it."""
    return render(request, template, {"typed": typed(request), "unsent": fields(request)}, status=status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return page(request, "403_csrf.html", 403)
