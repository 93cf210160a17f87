from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from capture.providers import calls
from memories import render
from memories.lib import files
from memories.management.base import PilotCommand, add_json_option
from memories.text.strings import plural
from pilot_site.server import control, idle
from pilot_site.status import overview, sync_report

MIB = 1 << 20
CONNECTIONS = {True: "connected", False: "not connected", None: "uses the API"}
EVIDENCE = (
    "{pending_evidence:,} pending, {set_aside_evidence:,} set aside, "
    "{lapsed_evidence:,} lapsed, {dropped_evidence:,} dropped"
)
SPEND = "{day} {provider}: {calls_made}, {tokens:,} tokens"

Row = tuple[str, str]  # a label and its text


class Command(PilotCommand):
    help = "Show the state at a glance"

    def add_arguments(self, parser: CommandParser) -> None:
        add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not control.server_address() and not files.is_disk_full():  # a server probes, with its sessions' keys
            calls.probe_default_accounts()
        report = overview.build_report()
        lines = [f"{label:14}{text}" for label, text in _status_rows(report)]
        self.answer(options, report, *lines)


def _format_time(moment: str | None) -> str:
    if not moment:
        return "never"
    return render.local_time(moment)


def _status_rows(report: overview.Report) -> Iterator[Row]:
    yield "Status", "{headline}. {explanation}".format(**report).strip()
    if report["server"]:
        yield "Server", f"running at {report['server']['url']}, {idle.describe_lifetime()}"
    else:
        yield "Server", "not running; it starts on demand"
    yield from _storage_rows(report)
    for agent in report["agents"]:
        yield "Agent", _describe_agent(agent)
    for provider in report["providers"] + report["accounts"]:
        yield "Provider", _describe_provider(provider)
    for folder in report["kept_out"]:
        yield "Kept out", folder
    for advice in report["moved_folders"]:
        yield "Moved", advice
    if report["sync"]:
        yield from _sync_rows(report["sync"])
    yield from _spend_rows(report)
    yield "Last backup", _format_time(report["last_backup"])
    yield from _fault_rows(report)


def _storage_rows(report: overview.Report) -> Iterator[Row]:
    projects = plural(report["projects"], "project")
    yield "Memories", f"{report['memories']:,} in {projects}"
    sessions = plural(report["sessions"], "session")
    size = report["history_bytes"] / MIB
    limit = report["history_limit_bytes"] // MIB
    yield "History", f"{sessions}, {size:,.1f} of {limit:,} MiB"
    yield "Evidence", EVIDENCE.format(**report)
    if report["transcripts_to_import"]:
        transcripts = plural(report["transcripts_to_import"], "transcript")
        yield "Import", f"{transcripts} to distil"
    if report["semantic_search"]:
        yield "Search", "by words and meaning; {done:,} of {total:,} vectors built".format(**report["vectors"])
    else:
        yield "Search", f"by words only. {report['semantic_search_reason']}"


def _describe_agent(agent: overview.AgentReport) -> str:
    connection = CONNECTIONS[agent["connected"]]
    heard = _format_time(agent["heard_at"])
    return f"{agent['title']}: {connection}; last heard from: {heard}"


def _describe_provider(provider: overview.ProviderReport) -> str:
    title = provider["title"]
    if provider["account"]:
        title += f" ({provider['account']})"
    condition = provider["label"].lower()
    sentences = [f"{title}: {condition}.", provider["reason"], provider["remedy"]]
    if provider["retry_at"]:
        sentences.append(f"Next try: {_format_time(provider['retry_at'])}.")
    if provider["cost_warning"]:
        sentences.append(provider["cost_warning"])
    elif provider["model"]:
        sentences.append(f"It distils with {provider['model']}.")
    return " ".join(filter(None, sentences))


def _sync_rows(sync: sync_report.SyncReport) -> Iterator[Row]:
    yield "Sync", f"through {sync['folder']}"
    for machine in sync["machines"]:
        yield "Machine", sync_report.describe_machine(machine)
    for notice in sync["notices"]:
        yield "Sync", notice


def _spend_rows(report: overview.Report) -> Iterator[Row]:
    yield "Tokens today", "{tokens_today:,} of {token_ceiling:,}".format(**report)
    given = report["given_this_week"]
    hints = plural(given["hints"], "hint")
    at_errors = f"{given['error_hints']:,} at an error"
    searches = plural(given["searches"], "search", "searches")
    opened = f"{given['opened']:,} opened"
    tokens = plural(report["tokens_this_week"], "token")
    yield "This week", f"{hints} ({at_errors}), {searches}, {opened}; {tokens}"
    for day in report["spend"]:
        calls = plural(day["calls"], "call")
        yield "Spend", SPEND.format(calls_made=calls, **day)


def _fault_rows(report: overview.Report) -> Iterator[Row]:
    if report["unreadable_transcript_lines"]:
        yield "Unreadable", plural(report["unreadable_transcript_lines"], "transcript line")
    for transcript in report["unreadable_transcripts"]:
        yield "Unreadable", "{path}: {lines:,} ({causes})".format(**transcript)
    if report["lost_notes"]:
        notes = plural(len(report["lost_notes"]), "hook's note", "hooks' notes")
        names = ", ".join(report["lost_notes"][: overview.MAX_NAMED_TRANSCRIPTS])
        yield "Lost", f"{notes}: {names}. `pilot-memory import_transcripts` reads a project's missed sessions."
    for line in report["unreadable_archive_lines"]:
        yield "Unreadable", "{checkout}/{file}:{line}: {message}".format(**line)
    for path in report["unrecognised_transcripts"]:
        yield "Unrecognised", path
    for message in report["needs_attention"]:
        yield "Attention", message
