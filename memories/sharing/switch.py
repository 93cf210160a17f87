"""The Team sharing switch."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from memories import git, history
from memories.errors import Refused
from memories.merging import outlook, works
from memories.models import Change, Checkout, Memory, Project
from memories.sharing import agreement, due, incoming, outgoing, team, waiting
from memories.sharing.lines import FOLDER
from memories.text import plural


def state(checkout: Checkout, outcome: outgoing.Outcome | None = None) -> dict[str, Any]:
    """`shareable` is how many lines the switch would share; while it is on, those are `waiting`."""
    project, repository, email = checkout.project, git.at(checkout.root), _email(checkout)
    because = outcome.waiting if outcome else waiting.reasons(project) if project.sharing else {}
    unwritten = outgoing.count_waiting(project, email)
    return {
        "enabled": project.sharing,
        "waiting": unwritten if project.sharing else 0,
        "shareable": unwritten,
        "on_their_way": sum(some.filter(held=True).count() for some in due.unsettled(project, email)),
        "team_shares": bool(team.shares(checkout.root)),
        "problem": team.missing(checkout.root) or (repository and team.obstacle(repository)) or None,
        "written": outcome.written if outcome else 0,
        "waiting_because": dict(because),
    }


def unwritten(checkout: Checkout) -> tuple[QuerySet[Memory], QuerySet[Memory]]:
    """The memories that would go from this checkout, and those that stay local until their work is merged."""
    project = checkout.project
    waiting.sites_by_clone(project)  # which brings their work up to date
    unmerged = list(works.open_in(project.pk).filter(merged_in=""))
    elsewhere = outlook.of(project.pk, checkout.root).lacking & {work.pk for work in unmerged}
    memories = due.unwritten(project, _email(checkout))[0].order_by("-created_at", "-pk")
    return memories.exclude(work__in=elsewhere), memories.filter(work__in=elsewhere)


def to_retract(checkout: Checkout) -> QuerySet[Memory]:
    """The shared memories that would be taken back from the team."""
    email = _email(checkout)
    agreement.take_back_replaced(checkout.project, email)
    targets = due.unwritten(checkout.project, email)[1].values("target")
    return Memory.objects.filter(project=checkout.project, uid__in=targets).order_by("-created_at", "-pk")


def withheld(checkout: Checkout) -> QuerySet[Memory]:
    return due.withheld(checkout.project, _email(checkout)).order_by("-created_at", "-pk")


def add_imported(checkout: Checkout) -> int:
    """Returns how many."""
    pks = list(withheld(checkout).values_list("pk", flat=True))
    with transaction.atomic():
        withheld(checkout).update(withheld=False)
        Change.record(checkout.project_id, "memory", pks)
        history.changed.send(Memory, project_id=checkout.project_id)
    return len(pks)


def _email(checkout: Checkout) -> str:
    repository = git.at(checkout.root)
    return repository.email() if repository else ""


def in_words(state: dict[str, Any]) -> list[str]:
    if not state["enabled"]:
        return ["Team sharing is off. Nothing was deleted, and coworkers' memories are still read."]
    written = (
        f" Wrote {plural(state['written'], 'line')} under {FOLDER}/ for you to commit." if state["written"] else ""
    )
    reasons = [f"{count:,} waiting: {why}" for why, count in state["waiting_because"].items()]
    problem = [state["problem"]] if state["problem"] and state["problem"] not in state["waiting_because"] else []
    if earlier := max(state.get("on_their_way", 0) - state["written"], 0):
        reasons.append(f"{earlier:,} written earlier, and not on the default branch yet.")
    return [f"Team sharing is on.{written}", *reasons, *problem]


def turn(checkout: Checkout, on: bool) -> dict[str, Any]:
    if on:
        if (missing := team.missing(checkout.root)) or not (repository := git.at(checkout.root)):
            raise Refused(missing)
        try:
            team.announce(repository)
        except git.GitError as error:
            raise Refused(team.git_failure(error)) from error
        except OSError as error:
            raise Refused(f"The files in {checkout.root}/.pilot cannot be written: {error.strerror}.") from error
    Project.objects.filter(pk=checkout.project_id).update(sharing=on, invited=True)
    checkout.project.refresh_from_db()
    return share_now(checkout) if on else state(checkout)


def share_now(checkout: Checkout) -> dict[str, Any]:
    incoming.read(checkout)
    return state(checkout, outgoing.export(checkout.project, at_once=True, asking=checkout.root))
