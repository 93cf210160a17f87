import argparse
import os
from typing import Any

from django.core.management.base import CommandParser

from capture.connections import checks, installer
from capture.connections.integration import INTEGRATIONS, Integration
from memories.lib.errors import Refused
from memories.management import base
from pilot_site.erasure import excluded_folders
from pilot_site.status import fault_file


class Command(base.PilotCommand):
    help = "Add Pilot's hooks and MCP server to each agent that is found"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent", nargs="?", choices=list(INTEGRATIONS))
        parser.add_argument("--project", type=base.absolute_path, metavar="DIR", help="undo `disconnect --project`")
        parser.add_argument("--offer", action="store_true", help=argparse.SUPPRESS)  # for scripts/start

    def handle(self, *args: Any, **options: Any) -> None:
        if options["project"] and options["agent"]:
            raise Refused("--project is for every agent, so give no agent with it.")
        if options["project"]:
            folder = excluded_folders.include_folder(options["project"])
            self.say(f"{folder} is no longer kept out. New sessions are remembered.")
            return
        agents = [options["agent"]] if options["agent"] else checks.installed_agents()
        if options["offer"]:
            self.offer(agents)
        elif agents:
            self.connect(agents)
        else:
            names = list(INTEGRATIONS)
            raise Refused(f"Found no {' or '.join(names)}. Install one, or name it: `connect {names[0]}`.")

    def offer(self, agents: list[str]) -> None:
        new = list(filter(checks.needs_connecting, agents))
        if new:
            self.confirm(f"Connect {' and '.join(new)} to Pilot?")
            self.connect(new)

    def connect(self, agents: list[str]) -> None:
        self.say(*installer.connect_agents(agents))
        when = "are remembered once that is done"
        for name in agents:
            is_captured = self.report_obstacles(INTEGRATIONS[name])
            if is_captured:
                when = "are now remembered"
        fault_file.note_faults()  # or the next session would tell of one that is now over
        self.say(f"New sessions {when}. To bring in past ones: `pilot-memory import_transcripts`.")

    def report_obstacles(self, agent: Integration) -> bool:
        """Print what keeps an agent's sessions from being captured or distilled. Return whether they are captured."""
        obstacles = list(checks.capture_obstacles(agent, os.environ))
        for obstacle in obstacles:
            self.say(f"{agent.title}: {obstacle.finding} {obstacle.remedy}")
        synthesis_obstacle = agent.provider and checks.synthesis_obstacle(agent, agent.home(os.environ), os.environ)
        if synthesis_obstacle:
            self.say(f"Pilot can capture {agent.title}'s sessions, but cannot distil with it yet.")
            self.say(f"  {synthesis_obstacle.finding} {synthesis_obstacle.remedy}")
        return not any(obstacle.is_fatal for obstacle in obstacles)
