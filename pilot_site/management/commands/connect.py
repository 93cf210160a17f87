import argparse
import os
from typing import Any

from django.core.management.base import CommandParser

from memories.errors import Refused
from pilot_site import keeping_out
from pilot_site.agents import checks, connecting
from pilot_site.agents.base import Integration
from pilot_site.agents.registry import INTEGRATIONS
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Add Pilot's hooks and MCP server to each agent that is found"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent", nargs="?", choices=list(INTEGRATIONS))
        parser.add_argument("--project", type=base.path, metavar="DIR", help="undo `disconnect --project`")
        parser.add_argument("--offer", action="store_true", help=argparse.SUPPRESS)  # for scripts/start

    def handle(self, *args: Any, **options: Any) -> None:
        if options["project"]:
            if options["agent"]:
                raise Refused("--project is for every agent, so give no agent with it.")
            self.say(f"{keeping_out.let_in(options['project'])} is no longer kept out. New sessions are remembered.")
            return
        agents = [options["agent"]] if options["agent"] else connecting.found()
        if options["offer"]:
            if not (agents := [agent for agent in agents if connecting.is_new(agent)]):
                return
            self.confirm(f"Connect {' and '.join(agents)} to Pilot?")
        if not agents:
            names = list(INTEGRATIONS)
            raise Refused(f"Found no {' or '.join(names)}. Install one, or name it: `connect {names[0]}`.")
        self.say(*connecting.connect(agents))
        can_capture = [self.tell_of_obstacles(INTEGRATIONS[agent]) for agent in agents]
        when = "are now remembered" if any(can_capture) else "are remembered once that is done"
        self.say(f"New sessions {when}. To bring in past ones: `pilot-memory import_transcripts`.")

    def tell_of_obstacles(self, agent: Integration) -> bool:
        """Returns whether its sessions are captured."""
        obstacles = list(checks.to_capture(agent, os.environ))
        self.say(*(f"{agent.title}: {obstacle.finding} {obstacle.remedy}" for obstacle in obstacles))
        if agent.provider and (obstacle := checks.to_distil(agent, agent.home(os.environ), os.environ)):
            self.say(f"Pilot can capture {agent.title}'s sessions, but cannot distil with it yet.")
            self.say(f"  {obstacle.finding} {obstacle.remedy}")
        return not any(obstacle.is_fatal for obstacle in obstacles)
