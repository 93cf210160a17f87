"""What happened in a project, in order."""

from datetime import datetime, timedelta

from memories import history, recall
from memories.models import Checkout
from memories.search import find
from memories.search.kinds import KINDS, Row
from memories.search.ranking import Filters
from memories.sharing import incoming


def timeline(checkout: Checkout, anchor: str | None, before: int, after: int) -> list[Row]:
    """Oldest first. With no anchor it is the latest work, which includes what is not distilled yet."""
    incoming.keep_up(checkout)
    if anchor and not anchor.startswith("e"):
        memories = recall.around(history.get(anchor, checkout.project), recall.active(checkout), before, after)
        return [recall.short_row(memory, checkout.root) for memory in memories]

    pending = [kind.name for kind in KINDS.values() if kind.secondary]
    if not anchor:
        memories = list(recall.active(checkout).order_by("-created_at", "-pk")[: before + after])
        rows = [recall.short_row(memory, checkout.root) for memory in reversed(memories)]
        return rows + find.ranked_rows(checkout, "", pending, before + after)[::-1]

    centre = recall.open_by_id(anchor, checkout)
    at = datetime.fromisoformat(centre["created_at"])
    rows = find.ranked_rows(checkout, "", pending, find.MAX_OFFSET, Filters(since=at))[::-1]
    later = [row for row in rows if row["id"] != centre["id"]][:after]
    earlier = find.ranked_rows(checkout, "", pending, before, Filters(until=at - timedelta(milliseconds=1)))[::-1]
    return [*earlier, *([row for row in rows if row["id"] == centre["id"]] or [centre]), *later]
