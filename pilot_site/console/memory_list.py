"""The home page."""

from datetime import datetime
from itertools import islice

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from memories import freshness, git, recall
from memories.models import Checkout
from memories.search import find, folding, words
from memories.search.ranking import Filters
from memories.search.rows import AnyRow
from memories.sharing import incoming, switch
from memories.text import printable
from pilot_site.agents import connecting
from pilot_site.console import pages, summaries
from pilot_site.console.sharing_pages import sharing as sharing

PAGE = 40
FRESHNESS_SCAN = 2000  # freshness is not stored, so its filter looks at this many of the newest memories


@require_safe
@pages.explaining
def memories(request: HttpRequest) -> HttpResponse:
    if not (project := pages.chosen_project(request)):
        connected = [agent for agent in connecting.AGENTS if connecting.is_connected(agent)]
        return pages.page(request, "welcome.html", None, section="memories", connected=connected)
    checkout = pages.checkout_of(project)
    notice = max([incoming.keep_up(one) for one in project.present_checkouts()], default="")
    summary = summaries.of(project)
    options = summary["options"] | {"freshness": list(freshness.STATES)}
    chosen = {name: value if (value := request.GET.get(name, "")) in options[name] else "" for name in options}
    query = printable(request.GET.get("q", "")).strip()
    number = max(pages.number(request, "page"), 1)
    rows = _rows(checkout, query, chosen, number)
    if not rows and number > 1:
        rows, number = _rows(checkout, query, chosen, 1), 1
    dated = []
    for row in rows[:PAGE] if query else folding.fold(rows[:PAGE]):
        at = datetime.fromisoformat(row["created_at"]).astimezone()
        dated.append({**row, "at": at, "day": None if query else at.date()})
    return pages.page(
        request,
        "memories.html",
        project,
        section="memories",
        projects=pages.choices(),
        summary=summary,
        filters=[{"name": name, "options": options[name], "chosen": chosen[name]} for name in options],
        is_filtered=any(chosen.values()),
        is_partial=chosen["freshness"] and summary["count"] > FRESHNESS_SCAN and FRESHNESS_SCAN,
        query=query,
        marker=words.marker(words.parse(query)),
        rows=dated,
        previous=number - 1,
        next=number + 1 if len(rows) > PAGE else 0,
        notice=notice,
        sharing=switch.state(checkout),
        can_share=bool(git.at(checkout.root)),
    )


def _rows(checkout: Checkout, query: str, chosen: dict[str, str], number: int) -> list[AnyRow]:
    """A page, and one row more if there is another page."""
    start, state = (number - 1) * PAGE, chosen["freshness"]
    facets = {name: chosen[name] for name in summaries.FACETS if chosen[name]}
    root = checkout.root if checkout.pk else None
    if query:
        offset, limit = (0, find.MAX_LIMIT) if state else (min(start, find.MAX_OFFSET), PAGE + 1)
        filters = Filters(type=chosen["type"], author=chosen["author"], agent=chosen["agent"])
        rows = find.search(checkout, query, scope="memories", limit=limit, offset=offset, filters=filters).results
        return [row for row in rows if row["freshness"] == state][start:][: PAGE + 1] if state else rows
    newest = recall.active(checkout).filter(**facets).order_by("-created_at", "-pk")
    if state:
        matching = (memory for memory in newest[:FRESHNESS_SCAN] if freshness.of(memory, root) == state)
        return [*recall.rows(list(islice(matching, start, start + PAGE + 1)), root)]
    return [*recall.rows(list(newest[start : start + PAGE + 1]), root)]
