from typing import Any

from django.core.management.base import CommandParser

from capture.ingest import transcript_cursors
from capture.sessions import records
from memories import render
from memories.management import base
from memories.search.parameters import ANY_DAY, Days, parse_days


class Command(base.PilotCommand):
    help = "List this project's latest sessions"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--branch", default="", help="only those on this branch")
        parser.add_argument("--since", default="", help="the first day, such as 2026-03-14")
        parser.add_argument("--until", default="", help="the last day")
        parser.add_argument("--limit", type=int, default=records.DEFAULT_LIMIT, help="how many to list")
        parser.add_argument("--offset", type=int, default=0, help="how many to skip")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        transcript_cursors.read_new_evidence()
        project = base.chosen_checkout(options, create=False).project
        days = parse_days(options["since"], options["until"])
        page = records.session_page(project, options["branch"], options["limit"], options["offset"], days)
        lines = render.format_session_list(page["results"])
        if page["has_more"]:
            next_offset = options["offset"] + options["limit"]
            lines.append(f"There are more: add --offset {next_offset}.")
        if not lines:
            lines.append(_empty_message(options["branch"], options["offset"], days))
        self.answer(options, page, *lines)


def _empty_message(branch: str, offset: int, days: Days) -> str:
    if offset:
        return "No more sessions."
    if days != ANY_DAY:
        return "No sessions in those days."
    if branch:
        return f"No sessions on the branch {branch}."
    return "No sessions. `pilot-memory import_transcripts` brings in past ones."
