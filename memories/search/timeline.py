"""Lists a project's memories and evidence in order of time: the latest, or those around one of them."""

from itertools import islice

from django.db.models import QuerySet

from memories.archives import incoming
from memories.index import analyzer, index_file
from memories.kinds import KINDS, OpenOptions
from memories.models import Checkout, Memory
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_details, memory_rows
from memories.schemas import AnyRow, EvidenceDetail, MemoryRow
from memories.search import pagination, passages, scopes
from memories.search.history_ranking import RankedHistory
from memories.search.parameters import ANY_DAY, NO_FILTERS, Days
from memories.store import lookup
from memories.versions import duplicates

EVIDENCE_PREFIX = "e"


def timeline_rows(checkout: Checkout, anchor: str | None, before: int, after: int) -> list[AnyRow]:
    """Return the rows around the id `anchor`, oldest first.

    With no anchor, return the latest memories, and then the latest evidence that is not distilled yet.
    """
    if not checkout.pk and not anchor:
        return []  # a folder that is no project
    if not anchor:
        count = before + after
        return [*memory_rows_of(checkout, ANY_DAY, count), *reversed(_newest_pending_rows(checkout, count))]

    incoming.read_if_changed(checkout)
    opened = memory_details.open_by_id(anchor, checkout, options=OpenOptions(context=max(before, after)))
    if opened["kind"] == "session":
        return list(opened["memories"])
    if opened["kind"] == "evidence":
        return _rows_around_evidence(opened, before, after)
    memory = lookup.get_visible_memory(checkout, opened["id"])
    return list(_rows_around_memory(memory, checkout, before, after))


def memory_rows_of(checkout: Checkout, days: Days, count: int) -> list[AnyRow]:
    """Return the latest memories of those days, oldest first."""
    if not checkout.pk:
        return []
    incoming.read_if_changed(checkout)
    memories = memory_rows.current_memories(checkout)
    if days.since:
        memories = memories.filter(created_at__gte=days.since)
    if days.until:
        memories = memories.filter(created_at__lte=days.until)
    newest = list(duplicates.without_copies(memories.order_by("-created_at", "-pk")[:count]))
    return list(memory_rows.short_rows(newest[::-1], checkout.root))


@index_file.retry_if_damaged
def _newest_pending_rows(checkout: Checkout, count: int) -> list[AnyRow]:
    no_query = analyzer.parse_query("")
    areas = scopes.project_scope(checkout).updated_pending_areas(NO_FILTERS)
    hits = islice(RankedHistory(areas, no_query).remaining_hits(), count)
    matches = pagination.page_matches(list(hits), checkout)
    passages.cut_short_snippets(matches, no_query)
    return [match.row for match in matches]


def _rows_around_evidence(anchor: EvidenceDetail, before: int, after: int) -> list[AnyRow]:
    first = max(len(anchor["before"]) - before, 0)
    earlier_ids = [piece["id"] for piece in anchor["before"][first:]]
    later_ids = [piece["id"] for piece in anchor["after"][:after]]
    refs = [int(id.removeprefix(EVIDENCE_PREFIX)) for id in (*earlier_ids, anchor["id"], *later_ids)]
    rows = KINDS["evidence"].rows(refs, None)
    for row in rows.values():
        row["snippet"] = row["snippet"] or row["title"]
    return [rows[ref] for ref in refs if ref in rows]


def _rows_around_memory(anchor: Memory, checkout: Checkout, before: int, after: int) -> list[MemoryRow]:
    """Return the anchor's row among its neighbours from the asking project, even if it belongs to another."""
    memories = with_neighbours(anchor, memory_rows.current_memories(checkout), before, after)
    if anchor.project_id == checkout.project_id:
        return memory_rows.short_rows(memories, checkout.root)
    rows = memory_rows.short_rows([memory for memory in memories if memory != anchor], checkout.root)
    anchor_row = memory_rows.short_row(anchor, ProjectCheckouts(anchor.project).root_for(anchor))
    anchor_row["from_project"] = anchor.project.name
    anchor_row["from_project_id"] = anchor.project_id
    rows.insert(memories.index(anchor), anchor_row)
    return rows


def with_neighbours(anchor: Memory, among: QuerySet[Memory], before: int, after: int) -> list[Memory]:
    """Return the anchor with its neighbours in time, oldest first. Memories of the same moment go by id."""
    at = anchor.created_at
    earlier = among.filter(created_at__lte=at).exclude(created_at=at, pk__gte=anchor.pk)
    later = among.filter(created_at__gte=at).exclude(created_at=at, pk__lte=anchor.pk)
    nearest_earlier = list(earlier.order_by("-created_at", "-pk")[:before])
    nearest_later = list(later.order_by("created_at", "pk")[:after])
    return [*reversed(nearest_earlier), anchor, *nearest_later]
