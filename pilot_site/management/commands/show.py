from typing import Any

from django.core.management.base import CommandParser

from memories import recall
from memories.api import MAX_POSITION
from memories.errors import Refused
from memories.search.kinds import View
from memories.sharing import incoming
from pilot_site.client import render
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Show memories, evidence (e123) or sessions (s12) by id"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID")
        parser.add_argument("--context", type=int, default=0, metavar="N", help="evidence's neighbours on each side")
        parser.add_argument("--offset", type=int, metavar="N", help="list a session's evidence from here")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checkout = base.checkout(options, create=False)
        if not checkout.pk:  # a fresh clone, in which a coworker's uid should open too
            checkout = incoming.notice_around(checkout.root) or checkout
        view = View(options["context"], options["offset"] or 0)
        if not (0 <= view.context <= recall.MAX_DEPTH and 0 <= view.offset <= MAX_POSITION):
            raise Refused(f"--context must be from 0 to {recall.MAX_DEPTH}, and --offset from 0 to {MAX_POSITION:,}.")
        found = [recall.open_by_id(one, checkout, anywhere=True, view=view) for one in options["ids"]]
        texts = [render.opened(one, paging=options["offset"] is not None) for one in found]
        self.answer(options, found if len(found) > 1 else found[0], "\n\n".join(texts))
