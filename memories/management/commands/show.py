from typing import Any

from django.core.management.base import CommandParser

from memories import render
from memories.archives import incoming
from memories.kinds import OpenOptions
from memories.lib.errors import Refused
from memories.management import base
from memories.results import memory_details
from memories.schemas import MAX_POSITION


class Command(base.PilotCommand):
    help = "Show memories, evidence (e123) or sessions (s12) by id"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID")
        parser.add_argument("--context", type=int, default=0, metavar="N", help="evidence's neighbours on each side")
        parser.add_argument("--offset", type=int, metavar="N", help="list a session's evidence from here")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checkout = base.chosen_checkout(options, create=False)
        if not checkout.pk:  # a fresh clone, in which a coworker's uid should open too
            checkout = incoming.register_shared_repositories(checkout.root) or checkout
        open_options = OpenOptions(options["context"], options["offset"] or 0)
        is_context_valid = 0 <= open_options.context <= memory_details.MAX_DEPTH
        is_offset_valid = 0 <= open_options.offset <= MAX_POSITION
        if not (is_context_valid and is_offset_valid):
            raise Refused(
                f"--context must be from 0 to {memory_details.MAX_DEPTH}, and --offset from 0 to {MAX_POSITION:,}."
            )
        is_paging = options["offset"] is not None
        items = [memory_details.open_by_id(id, checkout, anywhere=True, options=open_options) for id in options["ids"]]
        texts = [render.format_item(item, paging=is_paging) for item in items]
        data = items if len(items) > 1 else items[0]
        self.answer(options, data, "\n\n".join(texts))
