from typing import Any

from django.core.management.base import CommandParser

from memories.errors import Refused
from memories.sharing import switch, team
from memories.text import plural
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Turn Team sharing on or off, or read and write the archives now"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["on", "off", "now"])
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checkout, action = base.checkout(options), options["action"]
        if action == "on" and not (checkout.project.sharing or options["json"]):
            if missing := team.missing(checkout.root):
                raise Refused(missing)
            count = plural(switch.state(checkout)["shareable"], "existing memory", "existing memories")
            self.say(f"This shares {count}, and all new ones that are not personal, through the repository.")
            self.confirm("Turn Team sharing on?")
        state = switch.share_now(checkout) if action == "now" else switch.turn(checkout, action == "on")
        advice = ["Commit .pilot/ soon, so that it is not in the way of a coworker's."] if action == "on" else []
        self.answer(options, state, *switch.in_words(state), *([] if state["problem"] else advice))
