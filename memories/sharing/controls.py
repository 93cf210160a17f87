"""What a user can do about sharing: the Team sharing switch, and its previews."""

from collections import Counter
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from typing_extensions import TypedDict

from memories.archives import incoming
from memories.branches import tracker, visibility
from memories.git import config, repos
from memories.lib import bulk
from memories.lib.errors import Refused
from memories.models import Change, Checkout, Memory, Project
from memories.sharing import outgoing, selection, target_checkouts, team_files
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import plural
from memories.versions import statuses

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
    notices: list[str]  # about text that was taken back, and could yet be committed


class Unwritten(NamedTuple):
    going: QuerySet[Memory]  # would be shared from this checkout
    unmerged: QuerySet[Memory]  # stay local until their work is merged


def set_sharing(checkout: Checkout, on: bool) -> State:
    """Turn a project's switch on or off. Turning it on invites the team, and writes the waiting lines at once."""
    if on:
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
    if Project.objects.filter(pk=checkout.project_id).update(sharing=on, invited=True):
        checkout.project.refresh_from_db()
    return share_now(checkout) if on else sharing_state(checkout)


def share_now(checkout: Checkout) -> State:
    incoming.read_archives(checkout)
    result = outgoing.write_due_lines(checkout.project, at_once=True, asking=checkout.root)
    return sharing_state(checkout, result)


def sharing_state(checkout: Checkout, result: outgoing.WriteResult | None = None) -> State:
    """Return the switch and the counts of lines. `result` is from a `write_due_lines` that has just run."""
    project = checkout.project
    email = config.user_email_at(checkout.root)
    if not result:
        result = outgoing.WriteResult()
        if project.sharing:
            result.waiting = target_checkouts.waiting_reasons(project)
    by_written = Counter[bool]()
    for lines in selection.shareable_lines(project, email):
        by_written.update(dict(lines.values_list("held").annotate(count=Count("pk"))))
    unwritten = by_written[False]
    return {
        "enabled": project.sharing,
        "waiting": unwritten if project.sharing else 0,
        "shareable": unwritten,
        "on_their_way": by_written[True],
        "team_shares": bool(team_files.team_shares(checkout.root)),
        "problem": team_files.sharing_problem(checkout.root) or None,
        "written": result.written,
        "waiting_because": dict(result.waiting),
        "notices": result.warnings,
    }


def describe_state(state: State) -> list[str]:
    if not state["enabled"]:
        return ["Team sharing is off. Nothing was deleted, and coworkers' memories are still read.", *state["notices"]]
    sentences = ["Team sharing is on."]
    if state["written"]:
        sentences[0] += f" Wrote {plural(state['written'], 'line')} under {ARCHIVE_FOLDER}/ for you to commit."
    sentences += [f"{count:,} waiting: {reason}" for reason, count in state["waiting_because"].items()]
    earlier = state["on_their_way"] - state["written"]
    if earlier > 0:
        sentences.append(f"{earlier:,} written earlier, and not on the default branch yet.")
    if state["problem"] and state["problem"] not in state["waiting_because"]:
        sentences.append(state["problem"])
    return sentences + state["notices"]


def unwritten_memories(checkout: Checkout) -> Unwritten:
    """Return the memories that sharing has yet to write, for a preview."""
    project = checkout.project
    target_checkouts.refresh_waiting_works(project)
    unmerged_ids = set(tracker.open_works(project.pk).filter(merged_in="").values_list("pk", flat=True))
    elsewhere = visibility.visibility_in(project.pk, checkout.root).missing_work_ids & unmerged_ids
    memories = selection.unwritten_lines(project, config.user_email_at(checkout.root)).memories.order_by(*NEWEST_FIRST)
    return Unwritten(going=memories.exclude(work__in=elsewhere), unmerged=memories.filter(work__in=elsewhere))


def written_memories(checkout: Checkout) -> QuerySet[Memory]:
    """Return the memories that are in a day file, and reach the team once that is committed and merged."""
    lines = selection.shareable_lines(checkout.project, config.user_email_at(checkout.root))
    return lines.written().memories.order_by(*NEWEST_FIRST)


def memories_to_retract(checkout: Checkout) -> QuerySet[Memory]:
    """Return the shared memories that would be taken back from the team, for a preview. It stores nothing."""
    project = checkout.project
    email = config.user_email_at(checkout.root)
    is_retracted = Q(uid__in=selection.shareable_lines(project, email).retractions.values("target"))
    is_replaced = Q(uid__in=bulk.in_list(memory.uid for memory in selection.replaced_only_here(project, email)))
    return Memory.objects.filter(is_retracted | is_replaced, project=project).order_by(*NEWEST_FIRST)


def withheld_imports(checkout: Checkout) -> QuerySet[Memory]:
    """Return this person's imported memories, which are shared only on request."""
    memories = selection.own_lines(checkout.project, config.user_email_at(checkout.root)).memories
    return memories.filter(withheld=True, personal=False, status=Memory.Status.ACTIVE).order_by(*NEWEST_FIRST)


def share_imported(checkout: Checkout) -> int:
    """Let all imported memories be shared, and return how many that is."""
    memories = withheld_imports(checkout)
    with transaction.atomic():
        Change.record_memories(checkout.project_id, memories)
        Change.record_memories(checkout.project_id, memories)
        count = memories.update(withheld=False)
        statuses.memories_changed.send(Memory, project_id=checkout.project_id)
    return count
