"""The Team sharing switch."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from memories.archives import incoming
from memories.branches import tracker, visibility
from memories.git import repos
from memories.lib import bulk
from memories.lib.errors import Refused
from memories.models import Change, Checkout, Memory, Origin, Project, Retraction
from memories.sharing import outgoing, selection, target_checkouts, team_files
from memories.store import actions, drafts
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import plural
from memories.versions import duplicates, statuses


def make_personal(memory: Memory) -> Memory:
    """With its author's repeats and other versions. It stays current here. A retraction follows a committed line."""
    _refuse_if_not_own(memory, "make it personal")
    alike = dict.fromkeys([*drafts.all_versions(memory), *duplicates.copies_of(memory)])
    own = list(filter(is_own_memory, alike))
    Memory.objects.filter(pk__in=[one.pk for one in own]).update(personal=True)
    for one in own:
        one.refresh_from_db()
        is_written = one.held or one.settled
        if is_written and one.status == Memory.Status.ACTIVE:  # `retract_replaced_for_team` sees to the others
            selection.retract_for_team(one)
        _note_change(one)
    memory.refresh_from_db()
    return memory


def share_memory(memory: Memory) -> Memory:
    """Share it on purpose, although it is personal, imported, or from work that is not merged."""
    _refuse_if_not_own(memory, "share it")
    if memory.everywhere:
        raise Refused(f"Memory #{memory.pk} is valid in all your projects, and such a memory is never shared.")
    if memory.status != Memory.Status.ACTIVE:
        raise Refused(f"Memory #{memory.pk} is {memory.status}, so it is not shared.")
    retractions = selection.team_retractions(memory)
    unpublished_ids = [line.pk for line in retractions if not (line.held or line.settled)]
    is_retired = Memory.objects.filter(selection.RETIRED_ON_A_BRANCH, pk=memory.pk, settled=False).exists()
    if is_retired or len(unpublished_ids) < len(retractions):  # that stands for this line, so it takes a new one
        memory = actions.restore_memory(memory, anew=True)
    chosen = Memory.objects.filter(pk=memory.pk)
    with transaction.atomic():
        Retraction.objects.filter(pk__in=unpublished_ids).delete()
        chosen.update(personal=False, withheld=False, work=None, is_placed=True)
        if memory.carrier.get("ref"):
            chosen.update(carrier=memory.carrier | {"is_waived": True})
        statuses.bind_corrections(memory.project_id, chosen, Retraction.objects.none())
        _note_change(memory)
    return chosen.get()


def is_own_memory(memory: Memory) -> bool:
    if memory.origin == Origin.LOCAL or not memory.author:
        return True
    return memory.author.lower() == actions.own_email(memory).lower()


def _refuse_if_not_own(memory: Memory, action: str) -> None:
    if not is_own_memory(memory):
        raise Refused(f"Memory #{memory.pk} is by {memory.author}, and only they can {action}.")


def _note_change(memory: Memory) -> None:
    Change.record(memory.project_id, "memory", [memory.pk])
    statuses.memories_changed.send(Memory, project_id=memory.project_id)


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


def sharing_state(checkout: Checkout, outcome: outgoing.WriteResult | None = None) -> State:
    project = checkout.project
    email = repos.user_email_at(checkout.root)
    if not outcome:
        outcome = outgoing.WriteResult()
        if project.sharing:
            outcome.waiting = target_checkouts.waiting_reasons(project)
    shareable = outgoing.count_unwritten(project, email)
    on_their_way = selection.shareable_lines(project, email).filter(held=True)
    return {
        "enabled": project.sharing,
        "waiting": shareable if project.sharing else 0,
        "shareable": shareable,
        "on_their_way": on_their_way.total(),
        "team_shares": bool(team_files.team_shares(checkout.root)),
        "problem": team_files.sharing_problem(checkout.root) or None,
        "written": outcome.written,
        "waiting_because": dict(outcome.waiting),
        "notices": outcome.warnings,
    }


def unwritten_memories(checkout: Checkout) -> Unwritten:
    project = checkout.project
    target_checkouts.refresh_waiting_works(project)
    unmerged_ids = set(tracker.open_works(project.pk).filter(merged_in="").values_list("pk", flat=True))
    elsewhere = visibility.visibility_in(project.pk, checkout.root).lacking & unmerged_ids
    email = repos.user_email_at(checkout.root)
    memories = selection.unwritten_lines(project, email).memories.order_by(*NEWEST_FIRST)
    return Unwritten(going=memories.exclude(work__in=elsewhere), unmerged=memories.filter(work__in=elsewhere))


def memories_to_retract(checkout: Checkout) -> QuerySet[Memory]:
    """The shared memories that would be taken back from the team. It stores nothing."""
    project = checkout.project
    email = repos.user_email_at(checkout.root)
    retractions = selection.unwritten_lines(project, email).retractions
    replaced = selection.replaced_only_here(project, email)
    is_retracted = Q(uid__in=retractions.values("target"))
    is_replaced = Q(uid__in=bulk.in_list(memory.uid for memory in replaced))
    return Memory.objects.filter(is_retracted | is_replaced, project=project).order_by(*NEWEST_FIRST)


def withheld_imports(checkout: Checkout) -> QuerySet[Memory]:
    email = repos.user_email_at(checkout.root)
    return selection.withheld_memories(checkout.project, email).order_by(*NEWEST_FIRST)


def share_imported(checkout: Checkout) -> int:
    """Let all imported history be shared. Returns how many memories that is."""
    memories = withheld_imports(checkout)
    with transaction.atomic():
        Change.record_memories(checkout.project_id, memories)
        count = memories.update(withheld=False)
        statuses.memories_changed.send(Memory, project_id=checkout.project_id)
    return count


def describe_state(state: State) -> list[str]:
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


def set_sharing(checkout: Checkout, on: bool) -> State:
    if on:
        _announce(checkout)
    if Project.objects.filter(pk=checkout.project_id).update(sharing=on, invited=True):
        checkout.project.refresh_from_db()
    if on:
        return share_now(checkout)
    return sharing_state(checkout)


def _announce(checkout: Checkout) -> None:
    missing = team_files.missing_requirement(checkout.root)
    repository = repos.repository_at(checkout.root)
    if missing or not repository:
        raise Refused(missing)
    try:
        team_files.write_team_settings(repository)
    except repos.GitError as error:
        raise Refused(team_files.describe_git_failure(error)) from error
    except OSError as error:
        raise Refused(f"The files in {checkout.root}/.pilot cannot be written: {error.strerror}.") from error


def share_now(checkout: Checkout) -> State:
    incoming.read_archives(checkout)
    outcome = outgoing.write_due_lines(checkout.project, at_once=True, asking=checkout.root)
    return sharing_state(checkout, outcome)
