"""The user's choice to share memories or keep them personal. Each function takes memories of one project."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from memories.git import config
from memories.lib import bulk
from memories.lib.errors import Refused
from memories.models import Change, Machine, Memory, Origin, Retraction
from memories.sharing import selection
from memories.store import actions, drafts, lookup, restoring
from memories.text.strings import plural
from memories.versions import duplicates, statuses


def choose_audience(memory: Memory, is_shared: bool) -> Memory:
    """Share one memory or make it personal, and return its current version as it then is."""
    if is_shared:
        [memory] = share_memories([memory])
    else:
        make_personal([memory])
    memory.refresh_from_db()
    return memory


def make_personal(memories: Sequence[Memory]) -> list[Memory]:
    """Stop sharing memories, with their other versions and their author's copies. Return all that this changes.

    They stay current on this machine. If a line is committed, a retraction takes it back from the team.
    """
    _refuse_if_not_own(memories, "make it personal")
    related = own_memories([*drafts.all_versions(memories), *duplicates.copies_of(*memories)])
    _mark_personal(related, to_retract=related)
    return [memory for memory in dict.fromkeys(related) if not memory.personal]


def follow_personal_choice(memories: Sequence[Memory]) -> None:
    """Make personal what the user made so on another machine, with the later versions that were made here meanwhile."""
    changed = [memory for memory in memories if not memory.personal]
    if not changed:
        return
    uids = {memory.uid for memory in changed}
    chains = drafts.successors_on_any_branch(changed[0].project_id, uids)
    versions = lookup.memories_with_uids(changed[0].project, statuses.reachable_uids(chains, uids))
    made_here = list(versions.filter(machine="").exclude(origin=Origin.SHARED))
    _mark_personal(changed + made_here, to_retract=made_here)


def _mark_personal(memories: Sequence[Memory], to_retract: Sequence[Memory]) -> None:
    # `selection.replaced_only_here` finds the written versions that are not current.
    written = [memory for memory in to_retract if memory.is_written and memory.status == Memory.Status.ACTIVE]
    _rows(memories).update(personal=True)
    selection.retract_for_team(written)
    _note_change(memories)


def share_memories(memories: Sequence[Memory]) -> list[Memory]:
    """Share memories on purpose, although they are personal, imported, or from work that is not merged.

    Returns their current versions.
    """
    _refuse_if_not_own(memories, "share it")
    for memory in memories:
        if memory.everywhere:
            raise Refused(f"Memory #{memory.pk} is valid in all your projects, and such a memory is never shared.")
        if memory.status != Memory.Status.ACTIVE:
            raise Refused(f"Memory #{memory.pk} is {memory.status}, so it is not shared.")
    shared = make_shareable(memories)
    with transaction.atomic():
        _rows(shared).update(withheld=False, work=None, is_placed=True)
        for memory in shared:
            if memory.carrier.get("ref"):
                _rows([memory]).update(carrier=memory.carrier | {"is_waived": True})
        statuses.bind_corrections(shared[0].project_id, _rows(shared), Retraction.objects.none())
        _note_change(shared)
    return shared


def make_shareable(memories: Sequence[Memory]) -> list[Memory]:
    """Make current memories no longer personal, and return their current versions."""
    retractions = selection.team_retractions(*memories)
    # A line that cannot be undone retires these uids, so their text needs new ones.
    retired_uids = {line.target for line in retractions if line.is_written}
    retired_uids.update(
        _rows(memories).filter(selection.RETIRED_ON_A_BRANCH, settled=False).values_list("uid", flat=True)
    )
    if Machine.objects.exists():  # there, a personal line stays personal, and only its maker can write a line
        for memory in memories:
            if memory.personal or (memory.machine and not memory.is_written):
                retired_uids.add(memory.uid)
    current = [_new_shareable_line(memory) if memory.uid in retired_uids else memory for memory in memories]
    with transaction.atomic():
        Retraction.objects.filter(pk__in=bulk.in_list(line.pk for line in retractions if not line.is_written)).delete()
        _rows(current).update(personal=False)
        _note_change(current)
    return current


@transaction.atomic  # or an exchange could carry it off while it is still personal
def _new_shareable_line(memory: Memory) -> Memory:
    version = restoring.restore_memory(memory, as_new_line=True)
    _rows([version]).update(personal=False)
    return version


def own_memories(memories: Sequence[Memory]) -> list[Memory]:
    """Return those of the memories that this person wrote."""
    with_author = [memory for memory in memories if memory.origin != Origin.LOCAL and memory.author]
    checkout = actions.any_checkout(with_author[0]) if with_author else None
    email = config.user_email_at(checkout.root).lower() if checkout else ""
    by_others = {memory for memory in with_author if memory.author.lower() != email}
    return [memory for memory in memories if memory not in by_others]


def describe_taking_back(memories: Sequence[Memory]) -> str:
    """Say what the team loses if these memories are forgotten or made personal. Return "" if it has none of them."""
    written = [memory for memory in memories if memory.is_written or memory.origin == Origin.SHARED]
    if not written:
        return ""
    subject = "It is" if len(memories) == 1 else plural(len(written), "of them is", "of them are")
    when = "" if written[0].project.sharing else ", once Team sharing is on"
    return f"{subject} shared, and will be taken back from your whole team{when}. Git keeps what is committed."


def _refuse_if_not_own(memories: Sequence[Memory], action: str) -> None:
    for memory in set(memories).difference(own_memories(memories)):
        raise Refused(f"Memory #{memory.pk} is by {memory.author}, and only they can {action}.")


def _rows(memories: Sequence[Memory]) -> QuerySet[Memory]:
    return Memory.objects.filter(pk__in=bulk.in_list(memory.pk for memory in memories))


def _note_change(memories: Sequence[Memory]) -> None:
    project_id = memories[0].project_id
    Change.record(project_id, "memory", (memory.pk for memory in memories))
    statuses.memories_changed.send(Memory, project_id=project_id)
