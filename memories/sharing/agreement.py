"""Keeping the team's view of a memory in step with its author's."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from memories.lib.errors import Refused
from memories.models import Change, Memory, Origin, Project, Replacement, Retraction
from memories.sharing import due
from memories.store import actions, drafts, lookup, writer
from memories.versions import duplicates, statuses


def retract_replaced_for_team(project: Project, email: str) -> None:
    for original in replaced_only_here(project, email):
        retract_for_team(original)


def replaced_only_here(project: Project, email: str) -> list[Memory]:
    """The shared memories whose replacement will never reach the team, so that they must be retracted for it."""
    replacements = Replacement.objects.filter(memory=OuterRef("pk"), is_binding=True)
    stays_here = Q(personal=True) | Q(withheld=True) | ~Q(status=Memory.Status.ACTIVE)
    corrections = due.own_lines(project, email).memories.filter(stays_here, Exists(replacements), held=False)
    found = {}
    for correction in corrections:
        replaced_uids = due.with_unsettled_ancestors(project, correction.supersedes)
        for original in lookup.memories_with_uids(project, replaced_uids):
            if _needs_taking_back(original, correction, email):
                found[original.pk] = original
    return list(found.values())


def _needs_taking_back(original: Memory, correction: Memory, email: str) -> bool:
    if original.status != Memory.Status.SUPERSEDED or not original.is_published:
        return False
    is_a_coworkers = original.origin == Origin.SHARED and original.author.lower() != email.lower()
    is_private_correction = correction.personal or correction.withheld
    if is_a_coworkers and is_private_correction:
        return False
    return not _team_learns(original)


def _team_learns(original: Memory) -> bool:
    """Whether a line that replaces it or takes it back is written, or is going to be."""
    if team_retractions(original):
        return True
    chains = statuses.load_successors(original.project_id, [original.uid])
    later_uids = statuses.reachable_uids(chains, [original.uid]) - {original.uid}
    has_gone = Q(held=True) | Q(settled=True)
    will_go = Q(status=Memory.Status.ACTIVE, personal=False, withheld=False)
    later_versions = lookup.memories_with_uids(original.project, later_uids)
    return later_versions.filter(has_gone | will_go).exists()


def team_retractions(memory: Memory) -> list[Retraction]:
    lines = Retraction.objects.filter(target=memory.uid, for_others=True)
    return [line for line in lines if line.project_id == memory.project_id]


def retract_for_team(memory: Memory) -> None:
    """Retract it for the team, and leave it as it is here."""
    if not team_retractions(memory):
        retraction = actions.draft_retraction(memory, None, for_others=True)
        writer.store_lines(memory.project, retractions=[retraction])


def make_personal(memory: Memory) -> Memory:
    """With its author's repeats and other versions. It stays current here. A retraction follows a committed line."""
    _refuse_if_not_own(memory, "make it personal")
    alike = dict.fromkeys([*drafts.all_versions(memory), *duplicates.copies_of(memory)])
    own = list(filter(is_own, alike))
    Memory.objects.filter(pk__in=[one.pk for one in own]).update(personal=True)
    for one in own:
        one.refresh_from_db()
        is_written = one.held or one.settled
        if is_written and one.status == Memory.Status.ACTIVE:  # `retract_replaced_for_team` sees to the others
            retract_for_team(one)
        _note_change(one)
    memory.refresh_from_db()
    return memory


def share(memory: Memory) -> Memory:
    """Share it on purpose, although it is personal, imported, or from work that is not merged."""
    _refuse_if_not_own(memory, "share it")
    if memory.everywhere:
        raise Refused(f"Memory #{memory.pk} is valid in all your projects, and such a memory is never shared.")
    if memory.status != Memory.Status.ACTIVE:
        raise Refused(f"Memory #{memory.pk} is {memory.status}, so it is not shared.")
    retractions = team_retractions(memory)
    unpublished_ids = [line.pk for line in retractions if not (line.held or line.settled)]
    is_retired = Memory.objects.filter(due.RETIRED_ON_A_BRANCH, pk=memory.pk, settled=False).exists()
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


def is_own(memory: Memory) -> bool:
    if memory.origin == Origin.LOCAL or not memory.author:
        return True
    return memory.author.lower() == actions.own_email(memory).lower()


def _refuse_if_not_own(memory: Memory, action: str) -> None:
    if not is_own(memory):
        raise Refused(f"Memory #{memory.pk} is by {memory.author}, and only they can {action}.")


def _note_change(memory: Memory) -> None:
    Change.record(memory.project_id, "memory", [memory.pk])
    statuses.memories_changed.send(Memory, project_id=memory.project_id)
