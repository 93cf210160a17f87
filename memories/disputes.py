"""Different corrections of one memory. They disagree until one is forgotten, or another replaces both."""

from memories import lessons, statuses
from memories.merging.outlook import Outlook
from memories.models import Memory

MAX_ANCESTORS = 500


def rivals(memory: Memory, seen_from: Outlook) -> list[Memory]:
    """For one from work that the checkout lacks, these include what it would replace."""
    if not memory.supersedes or seen_from.status(memory) != Memory.Status.ACTIVE:
        return []
    ancestors = _ancestors(memory)
    chains = statuses.successors(memory.project_id, ancestors, seen_from.replacements)
    relatives = statuses.reachable(chains, ancestors) - {memory.uid}
    ends = sorted(relatives - chains.keys())[:MAX_ANCESTORS]
    current = seen_from.current(Memory.objects.filter(project=memory.project_id, uid__in=ends).order_by("pk"))
    return [one for one in current if not (seen_from.lacks(one) or lessons.is_same_in_detail(memory, one))]


def _ancestors(memory: Memory) -> set[str]:
    found, latest = set(memory.supersedes), set(memory.supersedes)
    while latest and len(found) < MAX_ANCESTORS:
        earlier = Memory.objects.filter(project=memory.project_id, uid__in=latest).values_list("supersedes", flat=True)
        latest = {uid for uids in earlier for uid in uids} - found
        found |= latest
    return found
