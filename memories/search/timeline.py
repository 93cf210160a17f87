"""What happened in a project, in order."""

from django.db.models import QuerySet

from memories import kinds
from memories.archives import incoming
from memories.kinds import KINDS, OpenOptions
from memories.models import Checkout, Memory
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_details, memory_rows
from memories.schemas import AnyRow, EvidenceDetail, MemoryRow
from memories.search import retrieval
from memories.store import lookup
from memories.versions import duplicates


def with_neighbours(anchor: Memory, among: QuerySet[Memory], before: int, after: int) -> list[Memory]:
    """The anchor with its neighbours in time, oldest first. Those of the same moment go by id."""
    at = anchor.created_at
    earlier = among.filter(created_at__lte=at).exclude(created_at=at, pk__gte=anchor.pk)
    later = among.filter(created_at__gte=at).exclude(created_at=at, pk__lte=anchor.pk)
    nearest_earlier = list(earlier.order_by("-created_at", "-pk")[:before])
    nearest_later = list(later.order_by("created_at", "pk")[:after])
    return [*reversed(nearest_earlier), anchor, *nearest_later]


EVIDENCE_PREFIX = "e"


def timeline_rows(checkout: Checkout, anchor: str | None, before: int, after: int) -> list[AnyRow]:
    """Oldest first. With no anchor it is the latest work, which includes what is not distilled yet."""
    if not checkout.pk and not anchor:
        return []  # a folder that is no project
    incoming.read_if_changed(checkout)
    if not anchor:
        return _latest(checkout, before + after)

    view = OpenOptions(context=max(before, after))
    centre = memory_details.open_by_id(anchor, checkout, view=view)
    if centre["kind"] == "session":
        return list(centre["memories"])
    if centre["kind"] == "evidence":
        return _around_evidence(centre, before, after)
    memory = lookup.get_visible_memory(checkout, centre["id"])
    return list(_around_memory(memory, checkout, before, after))


def _latest(checkout: Checkout, count: int) -> list[AnyRow]:
    newest_first = memory_rows.current_memories(checkout).order_by("-created_at", "-pk")
    memories = list(duplicates.without_copies(newest_first[:count]))
    memories.reverse()
    pending = retrieval.best_rows(checkout, "", kinds.kind_names(secondary=True), count)
    pending.reverse()
    return [*memory_rows.short_rows(memories, checkout.root), *pending]


def _around_memory(anchor: Memory, checkout: Checkout, before: int, after: int) -> list[MemoryRow]:
    """The anchor may be another project's. What surrounds it is always the asking one's."""
    memories = with_neighbours(anchor, memory_rows.current_memories(checkout), before, after)
    if anchor.project_id == checkout.project_id:
        return memory_rows.short_rows(memories, checkout.root)
    place = memories.index(anchor)
    del memories[place]
    rows = memory_rows.short_rows(memories, checkout.root)
    rows.insert(place, _row_from_other_project(anchor))
    return rows


def _row_from_other_project(memory: Memory) -> MemoryRow:
    root = ProjectCheckouts(memory.project).root_of(memory)
    row = memory_rows.short_row(memory, root)
    row["from_project"] = memory.project.name
    row["from_project_id"] = memory.project_id
    return row


def _around_evidence(centre: EvidenceDetail, before: int, after: int) -> list[AnyRow]:
    first = max(len(centre["before"]) - before, 0)
    earlier = [piece["id"] for piece in centre["before"][first:]]
    later = [piece["id"] for piece in centre["after"][:after]]
    ids = [*earlier, centre["id"], *later]
    refs = [int(one.removeprefix(EVIDENCE_PREFIX)) for one in ids]
    rows = KINDS["evidence"].rows(refs, None)
    for row in rows.values():
        if not row["snippet"]:
            row["snippet"] = row["title"]
    return [rows[ref] for ref in refs if ref in rows]
