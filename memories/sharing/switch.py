"""The Team sharing switch."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from memories import bulk, git, statuses
from memories.archives import ARCHIVE_FOLDER
from memories.errors import Refused
from memories.merging import outlook, works
from memories.models import Change, Checkout, Memory, Project
from memories.sharing import agreement, due, incoming, outgoing, team, waiting
from memories.text import plural

NEWEST_FIRST = ("-created_at", "-pk")


class State(TypedDict):
    enabled: bool
    waiting: int  # as `shareable`, but 0 while the switch is off
    shareable: int  # the lines that are not written yet
    on_their_way: int  # written, and not on the default branch yet
    team_shares: bool
    problem: str | None
    written: int  # by this request
    waiting_because: dict[str, int]
    notices: list[str]  # of text that was taken back, and could yet be committed


class Unwritten(NamedTuple):
    going: QuerySet[Memory]  # would go from this checkout
    unmerged: QuerySet[Memory]  # stay local until their work is merged


def state(checkout: Checkout, outcome: outgoing.Outcome | None = None) -> State:
    project = checkout.project
    email = git.user_email_at(checkout.root)
    if not outcome:
        outcome = outgoing.Outcome()
        if project.sharing:
            outcome.waiting = waiting.reasons(project)
    shareable = outgoing.count_waiting(project, email)
    on_their_way = due.unsettled(project, email).filter(held=True)
    return {
        "enabled": project.sharing,
        "waiting": shareable if project.sharing else 0,
        "shareable": shareable,
        "on_their_way": on_their_way.total(),
        "team_shares": bool(team.shares(checkout.root)),
        "problem": team.problem(checkout.root) or None,
        "written": outcome.written,
        "waiting_because": dict(outcome.waiting),
        "notices": outcome.warnings,
    }


def unwritten(checkout: Checkout) -> Unwritten:
    project = checkout.project
    waiting.update_works(project)
    unmerged_ids = set(works.open_in(project.pk).filter(merged_in="").values_list("pk", flat=True))
    elsewhere = outlook.of(project.pk, checkout.root).lacking & unmerged_ids
    email = git.user_email_at(checkout.root)
    memories = due.unwritten(project, email).memories.order_by(*NEWEST_FIRST)
    return Unwritten(going=memories.exclude(work__in=elsewhere), unmerged=memories.filter(work__in=elsewhere))


def to_retract(checkout: Checkout) -> QuerySet[Memory]:
    """The shared memories that would be taken back from the team. It stores nothing."""
    project = checkout.project
    email = git.user_email_at(checkout.root)
    retractions = due.unwritten(project, email).retractions
    replaced = agreement.replaced_only_here(project, email)
    is_retracted = Q(uid__in=retractions.values("target"))
    is_replaced = Q(uid__in=bulk.in_list(memory.uid for memory in replaced))
    return Memory.objects.filter(is_retracted | is_replaced, project=project).order_by(*NEWEST_FIRST)


def withheld(checkout: Checkout) -> QuerySet[Memory]:
    email = git.user_email_at(checkout.root)
    return due.withheld(checkout.project, email).order_by(*NEWEST_FIRST)


def add_imported(checkout: Checkout) -> int:
    """Let all imported history be shared. Returns how many memories that is."""
    memories = withheld(checkout)
    with transaction.atomic():
        Change.record_memories(checkout.project_id, memories)
        count = memories.update(withheld=False)
        statuses.changed.send(Memory, project_id=checkout.project_id)
    return count


def in_words(state: State) -> list[str]:
    if not state["enabled"]:
        return ["Team sharing is off. Nothing was deleted, and coworkers' memories are still read.", *state["notices"]]
    written = state["written"]
    opening = "Team sharing is on."
    if written:
        opening += f" Wrote {plural(written, 'line')} under {ARCHIVE_FOLDER}/ for you to commit."
    sentences = [opening]
    for reason, count in state["waiting_because"].items():
        sentences.append(f"{count:,} waiting: {reason}")
    earlier = state["on_their_way"] - written
    if earlier > 0:
        sentences.append(f"{earlier:,} written earlier, and not on the default branch yet.")
    problem = state["problem"]
    if problem and problem not in state["waiting_because"]:
        sentences.append(problem)
    return sentences + state["notices"]


def turn(checkout: Checkout, on: bool) -> State:
    if on:
        _announce(checkout)
    if Project.objects.filter(pk=checkout.project_id).update(sharing=on, invited=True):
        checkout.project.refresh_from_db()
    if on:
        return share_now(checkout)
    return state(checkout)


def _announce(checkout: Checkout) -> None:
    missing = team.missing(checkout.root)
    repository = git.repository_at(checkout.root)
    if missing or not repository:
        raise Refused(missing)
    try:
        team.announce(repository)
    except git.GitError as error:
        raise Refused(team.git_failure(error)) from error
    except OSError as error:
        raise Refused(f"The files in {checkout.root}/.pilot cannot be written: {error.strerror}.") from error


def share_now(checkout: Checkout) -> State:
    incoming.read(checkout)
    outcome = outgoing.export(checkout.project, at_once=True, asking=checkout.root)
    return state(checkout, outcome)
