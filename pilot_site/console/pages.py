"""What the pages share."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from memories import git, history, work
from memories.errors import NotFound, Refused
from memories.models import Change, Checkout, Project
from memories.projects import checkout_for
from pilot_site import demo, health, unsent

View = Callable[..., HttpResponse]
MAX_PAGE = 100_000


def page(request: HttpRequest, template: str, project: Project | None, code: int = 200, **context: Any) -> HttpResponse:
    health.look_again()
    shared = {"project": project, "verdict": health.assess(), "is_demo": demo.is_running()}
    return render(request, template, shared | context, status=code)


def explaining(view: View) -> View:
    """A refusal becomes a page that gives its reason. Forms take turns, so one that comes twice sees its own effect."""

    @wraps(view)
    def wrapper(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            with work.lock("console-forms") if request.method == "POST" else nullcontext():
                return view(request, **kwargs)
        except Refused as refusal:
            return page(request, "refused.html", None, refusal.status, reason=str(refusal), typed=unsent.typed(request))

    return wrapper


def number(request: HttpRequest, name: str, highest: int = MAX_PAGE) -> int:
    """A positive number from the URL or the form, or 0."""
    value = request.POST.get(name) or request.GET.get(name, "")
    return min(int(value), highest) if value.isascii() and value.isdigit() and len(value) < 18 else 0


def chosen_project(request: HttpRequest) -> Project | None:
    """The one in the URL or else, when only looking, the one that changed last."""
    if project := Project.objects.filter(pk=number(request, "project", 1 << 60)).first():
        return project
    if request.method == "POST":
        raise NotFound("That project is not known.")
    latest = Change.objects.select_related("project").order_by("-pk").first()
    return latest.project if latest else Project.objects.order_by("pk").first()


def checkout_of(project: Project) -> Checkout:
    """Unsaved if the project has no folder on this machine."""
    for known in sorted(project.present_checkouts(), key=_is_worktree):
        if (current := checkout_for(known.path)).project_id == project.pk:
            return current
    return history.nowhere(project)


def _is_worktree(checkout: Checkout) -> bool:
    repository = git.at(checkout.root)
    return bool(repository and repository.is_linked())


def choices() -> list[tuple[int, str]]:
    """Projects for the picker. Where two have the same name, their folders tell them apart."""
    rows = list(Project.objects.order_by("name", "pk").values_list("pk", "name", "checkouts__path"))
    names = Counter({pk: name for pk, name, _ in rows}.values())
    return list({pk: f"{name} ({path})" if names[name] > 1 and path else name for pk, name, path in rows}.items())


def bars(values: list[tuple[str, int]], top: int) -> list[dict[str, Any]]:
    """The rectangles of a chart that is 100 high, and 10 wide for each value."""
    heights = [max(round(100 * min(value / max(top, 1), 1)), 3) for _, value in values]
    return [
        {"x": place * 10 + 1, "y": 100 - height, "height": height, "label": label, "value": value}
        for place, ((label, value), height) in enumerate(zip(values, heights, strict=True))
    ]
