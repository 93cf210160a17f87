from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser

from capture.providers import probing
from memories.text import plural
from pilot_site import serving, status
from pilot_site.management.base import PilotCommand, add_json


class Command(PilotCommand):
    help = "Show the state at a glance"

    def add_arguments(self, parser: CommandParser) -> None:
        add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not serving.address():  # or it does this, with the keys that sessions have lent it
            probing.run()
        report = status.report()
        self.answer(options, report, *(f"{label:14}{text}" for label, text in rows(report)))


def when(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else "never"


def rows(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Status", f"{report['headline']}. {report['explanation']}".strip()
    yield "Server", f"running at {report['server']['url']}" if report["server"] else "not running; it starts on demand"
    yield "Memories", f"{report['memories']:,} in {plural(report['projects'], 'project')}"
    size = f"{report['history_bytes'] / 2**20:,.1f} of {report['history_limit_bytes'] >> 20:,} MiB"
    yield "History", f"{plural(report['sessions'], 'session')}, {size}"
    states = ("pending", "set_aside", "lapsed", "dropped")
    yield "Evidence", ", ".join(f"{report[f'{state}_evidence']:,} {state.replace('_', ' ')}" for state in states)
    if report["transcripts_to_import"]:
        yield "Import", f"{plural(report['transcripts_to_import'], 'transcript')} to distil"
    if report["semantic_search"]:
        yield "Search", "by words and meaning; {done:,} of {total:,} vectors built".format(**report["vectors"])
    else:
        yield "Search", f"by words only. {report['semantic_search_reason']}"
    for agent in report["agents"]:
        state = {True: "connected", False: "not connected", None: "uses the API"}[agent["connected"]]
        yield "Agent", f"{agent['title']}: {state}; last heard from: {when(agent['heard_at'])}"
    for provider in [*report["providers"], *report["accounts"]]:
        title = f"{provider['title']} ({provider['account']})" if provider["account"] else provider["title"]
        model = provider["cost_warning"] or (provider["model"] and f"It distils with {provider['model']}.")
        retry = f"Next try: {when(provider['retry_at'])}." if provider["retry_at"] else ""
        sentences = [f"{title}: {provider['label'].lower()}.", provider["reason"], provider["remedy"], retry, model]
        yield "Provider", " ".join(filter(None, sentences))
    yield from (("Kept out", folder) for folder in report["kept_out"])
    yield "Tokens today", f"{report['tokens_today']:,} of {report['token_ceiling']:,}"
    given = report["given_this_week"]
    hints = f"{plural(given['hints'], 'hint')} ({given['error_hints']:,} at an error)"
    counts = f"{hints}, {plural(given['searches'], 'search', 'searches')}, {given['opened']:,} opened"
    yield "This week", f"{counts}; {plural(report['tokens_this_week'], 'token')}"
    for day in report["spend"]:
        yield "Spend", f"{day['day']} {day['provider']}: {plural(day['calls'], 'call')}, {day['tokens']:,} tokens"
    yield "Last backup", when(report["last_backup"])
    if report["unreadable_transcript_lines"]:
        yield "Unreadable", plural(report["unreadable_transcript_lines"], "transcript line")
    for line in report["unreadable_archive_lines"]:
        yield "Unreadable", "{checkout}/{file}:{line}: {message}".format(**line)
    yield from (("Unrecognised", path) for path in report["unrecognised_transcripts"])
    yield from (("Attention", message) for message in report["needs_attention"])
