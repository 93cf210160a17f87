"""What Team sharing would send, the switch, and the choice for one memory."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from capture import context
from memories import git, history
from memories.errors import NotFound, Refused
from memories.models import Checkout, Memory
from memories.sharing import agreement, incoming, switch
from memories.text import plural
from pilot_site.console import pages

PAGE = 50


@require_http_methods(["GET", "HEAD", "POST"])
@pages.explaining
def sharing(request: HttpRequest) -> HttpResponse:
    if not (project := pages.chosen_project(request)):
        raise NotFound("That project is not known.")
    checkout = pages.checkout_of(project)
    if request.method != "POST":
        return _listing(request, checkout)
    action = request.POST.get("action")
    if action == "imported":
        count = switch.add_imported(checkout)
        messages.info(request, f"Added {plural(count, 'imported memory', 'imported memories')}.")
        return redirect(reverse("sharing", query={"project": project.pk}))
    state = switch.share_now(checkout) if action == "now" else switch.turn(checkout, action == "on")
    context.save_openings()
    messages.info(request, " ".join(switch.in_words(state)))
    return redirect(reverse("memories", query={"project": project.pk}))


def _listing(request: HttpRequest, checkout: Checkout) -> HttpResponse:
    incoming.keep_up(checkout)
    number = max(pages.number(request, "page"), 1)
    going, unmerged = switch.unwritten(checkout)
    lists = {"going": going, "unmerged": unmerged, "imported": switch.withheld(checkout)}
    lists["retracted"] = switch.to_retract(checkout)
    counts = {name: memories.count() for name, memories in lists.items()}
    return pages.page(
        request,
        "sharing.html",
        checkout.project,
        section="memories",
        sharing=switch.state(checkout),
        can_share=bool(git.at(checkout.root)),
        shown={name: memories[(number - 1) * PAGE : number * PAGE] for name, memories in lists.items()},
        counts=counts,
        previous=number - 1,
        next=number + 1 if max(counts.values()) > number * PAGE else 0,
    )


@require_POST
@pages.explaining
def choose(request: HttpRequest, id: int) -> HttpResponse:
    match request.POST.get("choice"):
        case "share":
            memory = agreement.share(_as_shared_already(history.get(id)))
            when = "" if memory.project.sharing else " once Team sharing is on"
            messages.info(request, f"#{memory.pk} is shared{when}.")
        case "personal":
            memory = agreement.make_personal(history.get(id))
            taken_back = " It is taken back from coworkers, but Git keeps what was committed."
            messages.info(request, f"#{memory.pk} is personal.{taken_back if memory.is_published else ''}")
        case _:
            raise Refused("Choose to share it, or to make it personal.")
    if request.POST.get("from") == "list":
        return redirect(reverse("sharing", query={"project": memory.project_id}))
    return redirect("memory", memory.pk)


def _as_shared_already(memory: Memory) -> Memory:
    """Sharing what was taken back makes a new memory of it, which a second click must find."""
    same = [one for one in history.later_versions(memory) if (one.title, one.body) == (memory.title, memory.body)]
    return same[-1] if same else memory
