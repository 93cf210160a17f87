"""Different corrections of one memory. They disagree until one is forgotten, or another replaces both."""

from memories.branches.visibility import Visibility
from memories.models import Memory
from memories.versions import duplicates, statuses

MAX_ANCESTORS = 500


def disagreeing_memories(memory: Memory, seen_from: Visibility) -> list[Memory]:
    """The current memories that disagree with this one. If it is unmerged, they include what it would replace."""
    if not memory.supersedes or seen_from.status(memory) != Memory.Status.ACTIVE:
        return []
    ancestors = _ancestors(memory)
    chains = statuses.load_successors(memory.project_id, ancestors, seen_from.replacements)
    relatives = statuses.reachable_uids(chains, ancestors) - {memory.uid}
    ends = sorted(relatives - chains.keys())[:MAX_ANCESTORS]
    candidates = Memory.objects.filter(project=memory.project_id, uid__in=ends).order_by("pk")
    found = []
    for candidate in seen_from.current(candidates):
        if not seen_from.lacks(candidate) and not duplicates.is_copy(memory, candidate):
            found.append(candidate)
    return found


def _ancestors(memory: Memory) -> set[str]:
    found = set(memory.supersedes)
    latest = set(memory.supersedes)
    while latest and len(found) < MAX_ANCESTORS:
        earlier = Memory.objects.filter(project=memory.project_id, uid__in=latest)
        replaced = set()
        for uids in earlier.values_list("supersedes", flat=True):
            replaced.update(uids)
        latest = replaced - found
        found |= latest
    return found
