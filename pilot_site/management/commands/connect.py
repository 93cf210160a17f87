import argparse
from typing import Any

from django.core.management.base import CommandParser

from memories.errors import Refused
from pilot_site.agents import connecting
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Add Pilot's hooks and MCP server to each agent that is found"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent", nargs="?", choices=connecting.AGENTS)
        parser.add_argument("--offer", action="store_true", help=argparse.SUPPRESS)  # for scripts/start

    def handle(self, *args: Any, **options: Any) -> None:
        agents = [options["agent"]] if options["agent"] else connecting.found()
        if options["offer"]:
            if not (agents := [agent for agent in agents if connecting.is_new(agent)]):
                return
            self.confirm(f"Connect {' and '.join(agents)} to Pilot?")
        if not agents:
            raise Refused("Neither `claude` nor `codex` is on the PATH. Install one, or name it: `connect claude`.")
        self.say(*connecting.connect(agents))
        if "codex" in agents and not connecting.codex_hooks_are_approved():
            self.say(connecting.APPROVAL)
        self.say("New sessions are now remembered. To bring in past ones: `pilot-memory import_transcripts`.")
