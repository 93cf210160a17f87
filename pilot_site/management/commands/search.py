from typing import Any

from django.core.management.base import CommandParser

from memories import api
from memories.text import printable
from pilot_site.client import render
from pilot_site.management import base

FILTERS = ("type", "author", "agent", "branch", "file", "since", "until")


class Command(base.PilotCommand):
    help = "Search this project's memories, knowledge and history"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("query", nargs="*", help="may be left out with a filter")
        parser.add_argument("--limit", type=int, default=10)
        parser.add_argument("--offset", type=int, default=0)
        parser.add_argument("--scope", choices=["all", "memories", "knowledge", "history"], default="all")
        for name in FILTERS:
            parser.add_argument(f"--{name}", default="")
        parser.add_argument("--include-inactive", action="store_true", help="also superseded and retracted memories")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        given = {name: options[name] for name in (*FILTERS, "limit", "offset", "scope", "include_inactive")}
        found = api.run_search(
            api.SearchIn(cwd=base.folder(options), query=printable(" ".join(options["query"])), **given)
        )
        self.answer(options, found, render.rows(found, options["offset"] + options["limit"]))
