"""Keeping the team's view of a memory in step with its author's."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from memories import history, lessons, statuses
from memories.errors import Refused
from memories.merging import binding
from memories.models import Change, Memory, Origin, Project, Replacement, Retraction
from memories.sharing import due


def take_back_replaced(project: Project, email: str) -> None:
    """Retract, for the team, each shared memory whose replacement will never reach it."""
    is_correction = Exists(Replacement.objects.filter(memory=OuterRef("pk"), is_binding=True))
    stays_here = Q(personal=True) | Q(withheld=True) | ~Q(status=Memory.Status.ACTIVE)
    for correction in due.own(project, email)[0].filter(stays_here, is_correction, held=False):
        for original in history.with_uids(project, ancestors(project, correction.supersedes)):
            is_mine = original.origin != Origin.SHARED or original.author.lower() == email.lower()
            was_meant_for_all = not (correction.personal or correction.withheld)
            is_replaced = original.status == Memory.Status.SUPERSEDED
            if is_replaced and original.is_published and (is_mine or was_meant_for_all) and not _team_learns(original):
                take_back(original)


def ancestors(project: Project, uids: list[str]) -> list[str]:
    """Coworkers may never see a version that is not on the default branch, so name what that one replaced too."""
    found, latest = list(uids), uids
    while latest:
        uncertain = history.with_uids(project, latest).filter(settled=False)
        latest = [uid for some in uncertain.values_list("supersedes", flat=True) for uid in some if uid not in found]
        found += latest
    return list(dict.fromkeys(found))


def _team_learns(original: Memory) -> bool:
    """Whether a line that replaces it is written, or is going to be."""
    if _taking_back(original):
        return True
    later = statuses.reachable(statuses.successors(original.project_id, [original.uid]), [original.uid])
    will_go = Q(status=Memory.Status.ACTIVE, personal=False, withheld=False)
    replacing = history.with_uids(original.project, later - {original.uid})
    return replacing.filter(Q(held=True) | Q(settled=True) | will_go).exists()


def _taking_back(memory: Memory) -> list[Retraction]:
    lines = Retraction.objects.filter(target=memory.uid, for_others=True)
    return [line for line in lines if line.project_id == memory.project_id]


def take_back(memory: Memory) -> None:
    if not _taking_back(memory):
        history.store(memory.project, retractions=[history.retraction_for(memory, None, for_others=True)])


def make_personal(memory: Memory) -> Memory:
    """With its author's repeats of it. It stays current here. If its line has travelled, a retraction follows it."""
    _refuse_if_not_own(memory, "make it personal")
    for one in [memory, *filter(is_own, lessons.all_copies(memory))]:
        Memory.objects.filter(pk=one.pk).update(personal=True)
        one.refresh_from_db()
        if one.is_published:
            take_back(one)
        _changed(one)
    return memory


def share(memory: Memory) -> Memory:
    """On purpose: although it is personal, imported, or from work that is not merged."""
    _refuse_if_not_own(memory, "share it")
    if memory.everywhere:
        raise Refused(f"Memory #{memory.pk} is valid in all your projects, and such a memory is never shared.")
    if memory.status != Memory.Status.ACTIVE:
        raise Refused(f"Memory #{memory.pk} is {memory.status}, so it is not shared.")
    lines = _taking_back(memory)
    if any(line.is_published for line in lines):  # a line cannot be unsaid, so it takes a new one
        memory = history.restore(memory)
    with transaction.atomic():
        Retraction.objects.filter(pk__in=[line.pk for line in lines if not line.is_published]).delete()
        chosen = Memory.objects.filter(pk=memory.pk)
        chosen.update(personal=False, withheld=False, work=None, is_placed=True)
        if memory.carrier.get("ref"):
            chosen.update(carrier=memory.carrier | {"is_waived": True})
        binding.bind(memory.project_id, chosen, Retraction.objects.none())
        _changed(memory)
    return chosen.get()


def is_own(memory: Memory) -> bool:
    is_made_here = memory.origin == Origin.LOCAL or not memory.author
    return is_made_here or memory.author.lower() == history.author_here(memory).lower()


def _refuse_if_not_own(memory: Memory, action: str) -> None:
    if not is_own(memory):
        raise Refused(f"Memory #{memory.pk} is by {memory.author}, and only they can {action}.")


def _changed(memory: Memory) -> None:
    Change.record(memory.project_id, "memory", [memory.pk])
    history.changed.send(Memory, project_id=memory.project_id)
