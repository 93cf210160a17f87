from typing import Any

from django.core.management.base import CommandParser

from memories import render
from memories.lib.errors import Refused
from memories.management import base
from memories.projects import freshness
from memories.search import engine, parameters
from memories.text.strings import printable

FILTERS = {
    "type": "such as decision or bugfix; for evidence, prompt, reply, command, edit or read",
    "author": "any part of an email address",
    "agent": "the name of an agent, as `sessions` prints it",
    "branch": "only what comes from this branch",
    "file": "a path, a folder or a file name",
    "since": "the first day, such as 2026-03-14",
    "until": "the last day",
}
SEARCH_OPTIONS = (*FILTERS, "limit", "offset", "scope", "include_inactive", "freshness", "rule")


class Command(base.PilotCommand):
    help = "Search this project's memories, knowledge and history"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("query", nargs="*", help="may be left out with a filter")
        parser.add_argument("--limit", type=int, default=parameters.DEFAULT_LIMIT, help="how many results to list")
        parser.add_argument("--offset", type=int, default=0, help="how many to skip")
        parser.add_argument("--scope", choices=["all", "memories", "knowledge", "history"], default="all")
        for name, meaning in FILTERS.items():
            parser.add_argument(f"--{name}", default="", help=meaning)
        parser.add_argument("--rule", action="store_true", help="only rules")
        parser.add_argument("--include-inactive", action="store_true", help="also superseded and retracted memories")
        parser.add_argument("--freshness", choices=freshness.STATES, default="", help="only memories in this state")
        parser.add_argument("--all-projects", action="store_true", help="search every project, not only this one")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["all_projects"] and options["project"]:
            raise Refused("Give either --all-projects or --project.")
        query = printable(" ".join(options["query"]))
        search_options = {name: options[name] for name in SEARCH_OPTIONS}
        params = parameters.SearchIn(cwd=base.chosen_folder(options), query=query, **search_options)
        search = engine.search_all_projects if options["all_projects"] else engine.search_project
        page = search(params)
        next_offset = params.offset + params.limit
        self.answer(options, page, render.format_search(page, next_offset))
