import argparse
import os
import signal
import sys
import tempfile
import webbrowser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from capture.client import server
from capture.registry import AGENTS
from memories.management.base import PilotCommand
from memories.system import directories, process_control
from pilot_site import demo
from pilot_site.server import main
from pilot_site.storage import data_folder


class Command(PilotCommand):
    help = "Open a Console over sample data, in a temporary data folder"
    prepares_storage = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--print", action="store_true", help="only print the link")
        parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        self.opens_browser = not options["print"] and sys.stdout.isatty()
        if options["inside"]:
            data_folder.prepare_data_folder()
            demo.create_sample_project(options["inside"])
            main.run_server(0, self.announce, stays=True)
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with tempfile.TemporaryDirectory(prefix="pilot-demo-") as folder:
            run_in_child(folder, only_print=options["print"])

    def announce(self, link: str) -> None:
        self.say(f"Sample data, gone when you press Ctrl-C. Console: {link}")
        self.stdout.flush()
        if self.opens_browser:
            webbrowser.open(link)


def run_in_child(folder: str, only_print: bool) -> None:
    """Run the demo in a process of its own, since settings name the data folder as they load."""
    environment = dict(os.environ)
    variables = [agent.home_variable for agent in AGENTS.values()]
    for name in [directories.DATA_DIR_VARIABLE, *variables]:
        environment[name] = f"{folder}/{name.lower()}"
    command = server.pilot_command("demo", "--inside", f"{folder}/shop")
    if only_print:
        command.append("--print")
    with process_control.start_in_group(command, env=environment) as child:
        try:
            child.wait()
        except KeyboardInterrupt:
            child.terminate()
            child.wait()
