"""What the commands share: a ready data folder, plain output, and one clear message on failure."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError
from pydantic import ValidationError

from capture import context
from memories import work
from memories.errors import Refused
from memories.models import Checkout
from memories.projects import checkout_for
from memories.text import describe_errors, printable
from pilot_site import __version__, storage
from pilot_site.client import server


class PilotCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--no-color",
        "--force-color",
    }
    prepares_storage = True
    changes_history = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.prepares_storage:
                storage.prepare()
                replace_older_server()
            result = super().execute(*args, **options)
            if self.changes_history:
                context.save_openings()
                with suppress(OSError):
                    server.send(str(settings.DATA_DIR), "POST", "/sweep", b"", 1).close()
        except ValidationError as error:
            raise CommandError(describe_errors(error.errors())) from error
        except (Refused, OSError) as error:
            raise CommandError(printable(str(error))) from error
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise CommandError(f"Pilot cannot use its storage: {error}. Run `pilot-memory doctor`.") from error
        return result

    def say(self, *lines: object) -> None:
        for line in lines:
            self.stdout.write(printable(str(line)))

    def answer(self, options: dict[str, Any], data: object, *lines: object) -> None:
        """The API's answer with --json, and otherwise these lines."""
        if options.get("json"):
            self.stdout.write(json.dumps(data, indent=2, default=str))
        else:
            self.say(*lines)

    def agrees(self, question: str, default: bool = True) -> bool:
        """Asks only in a terminal. Elsewhere the answer is the default."""
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            return default
        try:
            answer = input(f"{question} [{'Y/n' if default else 'y/N'}] ").strip().lower()
        except EOFError:
            return False
        return answer in ("y", "yes") if answer else default

    def confirm(self, question: str, default: bool = True) -> None:
        if not self.agrees(question, default):
            raise Refused("Nothing was changed.")

    @contextmanager
    def progress(self, label: str) -> Iterator[work.Progress]:
        """A bar in a terminal, and a line for each quarter elsewhere. Both go to stderr."""
        if sys.stderr.isatty():
            from rich.console import Console  # a tenth of a command's start, so not for scripts
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task(label, total=None)
                yield lambda done, total: bar.update(task, completed=done, total=max(done, total))
            return
        quarter = 0

        def update(done: int, total: int) -> None:
            nonlocal quarter
            if total and (reached := min(done, total) * 4 // total) > quarter:
                quarter = reached
                self.stderr.write(f"{label}: {quarter * 25}%", style_func=str)

        yield update


def replace_older_server() -> None:
    """One that runs from another installation does not notice an upgrade, and cannot write to a migrated history."""
    with suppress(OSError, ValueError):
        if server.address(str(settings.DATA_DIR)).get("version") != __version__:
            from pilot_site import serving  # it brings in the web server, which most commands do without

            serving.start()


def path(value: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(value)))


def add_project(parser: CommandParser) -> None:
    parser.add_argument("--project", type=path, metavar="DIR", help="a folder in the project (default: this one)")


def add_json(parser: CommandParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, as the API would")


def folder(options: dict[str, Any]) -> str:
    chosen = options.get("project") or Path.cwd()
    if not os.path.isdir(chosen):
        raise Refused(f"--project: there is no folder {chosen}.")
    return str(chosen)


def checkout(options: dict[str, Any], create: bool = True) -> Checkout:
    return checkout_for(folder(options), create=create)
