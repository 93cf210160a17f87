"""The home page."""

import os
from datetime import datetime
from itertools import islice

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from capture import reminders
from memories import freshness, git, recall, recalls
from memories.homes import Homes
from memories.models import Checkout
from memories.search import find, folding
from memories.search.filters import Filters
from memories.sharing import incoming, switch
from pilot_site.agents import connecting
from pilot_site.console import pages, searching, summaries, week
from pilot_site.console.sharing_pages import sharing as sharing

PAGE = 40
SHOWN_RULES = 3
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
    asked = searching.box(request)
    is_search = bool(asked.query) or asked.is_across_projects
    if is_search:
        filters = Filters(type=chosen["type"], exact_author=chosen["author"], agent=chosen["agent"])
        found = searching.search(asked, checkout, "memories", PAGE, filters, chosen["freshness"])
    else:
        found = _newest(checkout, chosen, asked.page, summary["count"])
    recalls.take()
    recalled = recalls.counts(row["id"] for row in found.results.results)
    dated = []
    for row in found.results.results:
        at = datetime.fromisoformat(row["created_at"]).astimezone()
        folder = os.path.basename(str(row.get("compared_with", "")))
        day = None if asked.query else at.date()
        dated.append({**row, "at": at, "day": day, "folder": folder, "recalled": recalled.get(str(row["id"]), 0)})
    found.results.notices = list(dict.fromkeys(filter(None, [notice, *found.results.notices])))
    return pages.page(
        request,
        "memories.html",
        project,
        section="memories",
        projects=pages.choices(),
        summary=summary,
        week=week.of(project),
        progress=week.progress(project),
        rules=reminders.rules(project)[:SHOWN_RULES],
        traps=reminders.traps(project),
        filters=[{"name": name, "options": options[name], "chosen": chosen[name]} for name in options],
        is_filtered=any(chosen.values()),
        rows=dated,
        sharing=switch.state(checkout),
        can_share=bool(git.at(checkout.root)),
        **asked.context(),
        **found.context(),
    )


def _newest(checkout: Checkout, chosen: dict[str, str], page: int, count: int) -> searching.Found:
    """Straight from the history, so that the list goes back to its first memory."""
    start = (page - 1) * PAGE
    facets = {name: chosen[name] for name in summaries.FACETS if chosen[name]}
    root = checkout.root if checkout.pk else None
    newest = recall.active(checkout).filter(**facets).order_by("-created_at", "-pk")
    homes = Homes(checkout.project)
    notices = []
    if state := chosen["freshness"]:
        matching = (
            memory for memory in newest[:FRESHNESS_SCAN] if freshness.of(memory, homes.root_of(memory)) == state
        )
        some = list(islice(matching, start, start + PAGE + 1))
        if count > FRESHNESS_SCAN:
            notices.append(f"The freshness filter covers the newest {FRESHNESS_SCAN:,} memories.")
    else:
        some = list(newest[start : start + PAGE + 1])
    if page > 1 and not some:
        return _newest(checkout, chosen, 1, count)
    rows = recall.rows(some[:PAGE], root)
    for row, memory in zip(rows, some, strict=False):
        recall.compare_at_home(row, memory, homes)
    results = find.Results(folding.fold(rows), len(some) > PAGE, notices)
    return searching.Found(results, page, has_next=results.has_more)
