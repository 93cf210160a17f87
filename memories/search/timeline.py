"""What happened in a project, in order."""

from memories import kinds, lessons, lookup, recall
from memories.homes import Homes
from memories.kinds import KINDS, View
from memories.models import Checkout, Memory
from memories.rows import AnyRow, EvidenceDetail
from memories.search import find
from memories.sharing import incoming


def timeline(checkout: Checkout, anchor: str | None, before: int, after: int) -> list[AnyRow]:
    """Oldest first. With no anchor it is the latest work, which includes what is not distilled yet."""
    if not (checkout.pk or anchor):
        return []  # a folder that is no project
    incoming.keep_up(checkout)
    if not anchor:
        memories = list(recall.active(checkout).order_by("-created_at", "-pk")[: before + after])
        pending = find.ranked_rows(checkout, "", kinds.names(secondary=True), before + after)
        return [*recall.short_rows(lessons.distinct(memories)[::-1], checkout.root), *reversed(pending)]

    centre = recall.open_by_id(anchor, checkout, view=View(context=max(before, after)))
    if centre["kind"] == "session":
        return list(centre["memories"])
    if centre["kind"] == "evidence":
        return _in_its_session(centre, before, after)
    return _around_memory(lookup.seen_from(checkout, centre["id"]), checkout, before, after)


def _around_memory(anchor: Memory, checkout: Checkout, before: int, after: int) -> list[AnyRow]:
    """The anchor may be another project's. What surrounds it is always the asking one's."""
    memories = recall.around(anchor, recall.active(checkout), before, after)
    if anchor.project_id == checkout.project_id:
        return [*recall.short_rows(memories, checkout.root)]
    guest = recall.short_row(anchor, Homes(anchor.project).root_of(anchor))
    guest["from_project"], guest["from_project_id"] = anchor.project.name, anchor.project_id
    rows = recall.short_rows([one for one in memories if one != anchor], checkout.root)
    rows.insert(memories.index(anchor), guest)
    return [*rows]


def _in_its_session(centre: EvidenceDetail, before: int, after: int) -> list[AnyRow]:
    earlier = centre["before"][::-1][:before][::-1]
    later = centre["after"][:after]
    ids = [piece["id"] for piece in earlier] + [centre["id"]] + [piece["id"] for piece in later]
    refs = [int(one.removeprefix("e")) for one in ids]
    rows = KINDS[centre["kind"]].rows(refs, None)
    for row in rows.values():
        row["snippet"] = row["snippet"] or row["title"]
    return [rows[ref] for ref in refs if ref in rows]
