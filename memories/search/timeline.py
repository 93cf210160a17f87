"""What happened in a project, in order."""

from memories import history, lessons, recall
from memories.models import Checkout
from memories.search import find, kinds
from memories.search.kinds import KINDS, View
from memories.search.rows import AnyRow, EvidenceDetail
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
    memories = recall.around(history.get(centre["id"], checkout.project), recall.active(checkout), before, after)
    return [*recall.short_rows(memories, checkout.root)]


def _in_its_session(centre: EvidenceDetail, before: int, after: int) -> list[AnyRow]:
    earlier = centre["before"][::-1][:before][::-1]
    later = centre["after"][:after]
    ids = [piece["id"] for piece in earlier] + [centre["id"]] + [piece["id"] for piece in later]
    refs = [int(one.removeprefix("e")) for one in ids]
    rows = KINDS[centre["kind"]].rows(refs, None)
    for row in rows.values():
        row["snippet"] = row["snippet"] or row["title"]
    return [rows[ref] for ref in refs if ref in rows]
