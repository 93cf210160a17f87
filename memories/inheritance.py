"""What a new version of a memory takes from the newest one, whether it comes of a correction, a restore or an undo."""

from collections.abc import Sequence
from typing import TypedDict

from memories import lookup
from memories.models import Memory, Origin, Replacement
from memories.versions import duplicates, statuses


class Traits(TypedDict):
    personal: bool
    everywhere: bool
    withheld: bool
    rule: bool
    errors: list[str]
    files: list[str]


def inherited_traits(replaced: Sequence[Memory]) -> Traits:
    """For a memory that replaces these. Its audience is the narrowest among them and their newest versions."""
    newest = []
    for memory in replaced:
        newest += newest_versions(memory)
    with_copies = list(newest)  # a row stands for them all, whichever of them it shows
    for version in newest:
        with_copies += [copy for copy in duplicates.copies_of(version) if copy.status == Memory.Status.ACTIVE]
    errors = []
    files = []
    for version in with_copies:
        errors += version.errors
        files += version.files
    return Traits(
        personal=any(version.personal for version in [*replaced, *newest]),
        everywhere=any(version.everywhere for version in newest),
        withheld=any(version.withheld and not version.is_published for version in newest),
        # Anyone who can commit can write a shared line, and only this person's own rules are told to agents.
        rule=any(version.rule and version.origin != Origin.SHARED for version in with_copies),
        errors=list(dict.fromkeys(errors)),
        files=list(dict.fromkeys(files)),
    )


def all_versions(memory: Memory) -> list[Memory]:
    """What the memory came of, and all that came of that, on any branch."""
    earlier = {memory.uid}
    replaced = set(memory.supersedes)
    while replaced:
        earlier |= replaced
        lists = lookup.memories_with_uids(memory.project, replaced).values_list("supersedes", flat=True)
        replaced = set().union(*lists) - earlier
    uids = statuses.reachable_uids(_chains(memory.project_id, earlier), earlier)
    return list(lookup.memories_with_uids(memory.project, uids))


def newest_versions(memory: Memory) -> list[Memory]:
    """As they are stored now, which may have changed since the caller loaded this one."""
    chains = _chains(memory.project_id, {memory.uid})
    ends = statuses.reachable_uids(chains, [memory.uid]) - chains.keys()
    newest = lookup.memories_with_uids(memory.project, ends).filter(purged=False)
    return list(newest.order_by("pk")) or [memory]


def _chains(project_id: int, uids: set[str]) -> statuses.Successors:
    on_branches = Replacement.objects.filter(is_binding=False).values_list("pk", flat=True)
    return statuses.load_successors(project_id, uids, list(on_branches))
