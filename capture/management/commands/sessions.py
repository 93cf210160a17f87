from typing import Any

from django.core.management.base import CommandParser

from capture.ingest import transcript_cursors
from capture.sessions import records
from memories import render
from memories.management import base


class Command(base.PilotCommand):
    help = "List this project's latest sessions"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--branch", default="", help="only those on this branch")
        parser.add_argument("--limit", type=int, default=records.DEFAULT_LIMIT, help="how many to list")
        parser.add_argument("--offset", type=int, default=0, help="how many to skip")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        transcript_cursors.read_new_evidence()
        project = base.chosen_checkout(options, create=False).project
        page = records.session_page(project, options["branch"], options["limit"], options["offset"])
        lines = [render.format_session_row(row) for row in page["results"]]
        if page["has_more"]:
            next_offset = options["offset"] + options["limit"]
            lines.append(f"There are more: add --offset {next_offset}.")
        if not lines:
            lines.append(_empty_message(options["branch"], options["offset"]))
        self.answer(options, page, *lines)


def _empty_message(branch: str, offset: int) -> str:
    if offset:
        return "No more sessions."
    if branch:
        return f"No sessions on the branch {branch}."
    return "No sessions. `pilot-memory import_transcripts` brings in past ones."
