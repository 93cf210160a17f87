"""What every app's commands share: a ready data folder, plain output, common options, and one message on failure."""

import json
import os
import sqlite3
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError
from pydantic import ValidationError

from memories import signals
from memories.lib import files, jobs
from memories.lib.errors import NotFound, Refused
from memories.models import Checkout
from memories.projects.resolver import checkout_for, checkout_to_read
from memories.text.strings import describe_errors, printable

DJANGOS_OPTIONS = {"verbosity": 1, "settings": None, "pythonpath": None, "no_color": False, "force_color": False}


class PilotCommand(BaseCommand):
    """The base of Pilot's commands.

    A command takes only the options that its help lists, spelled in full, since a query can have any flag in it.
    """

    requires_system_checks: list[str] = []
    prepares_storage = True  # make or migrate the data folder first
    changes_history = False  # afterwards, update the hooks' files and tell a running server

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = CommandParser(
            prog=f"{prog_name} {subcommand}",
            description=self.help,
            allow_abbrev=False,
            called_from_command_line=getattr(self, "_called_from_command_line", None),
        )
        parser.add_argument("--traceback", action="store_true", help="show where an error came from")
        parser.set_defaults(**DJANGOS_OPTIONS)
        self.add_arguments(parser)
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        self._called_from_command_line = True
        parser = self.create_parser(argv[0], argv[1])
        options, unknown = parser.parse_known_args(argv[2:])
        if unknown and unknown[0].startswith("-") and "query" in options:
            parser.error(f"{unknown[0]} is not an option. To search for it, put -- before the query.")
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> str | None:
        with as_command_errors():
            if self.prepares_storage:
                signals.command_starting.send(self)
            result = super().execute(*args, **options)
            if self.changes_history:
                signals.command_changed_history.send(self)
        return result

    def say(self, *lines: object) -> None:
        for line in lines:
            self.stdout.write(printable(str(line)))

    def answer(self, options: dict[str, Any], data: object, *lines: object) -> None:
        """Print `data` as JSON if --json was given, and otherwise these lines."""
        if options.get("json"):
            self.stdout.write(json.dumps(data, indent=2, default=str))
        else:
            self.say(*lines)

    def agrees(self, question: str, default: bool = True) -> bool:
        """Ask a yes-or-no question in a terminal. Anywhere else, return the default without asking."""
        if not is_interactive():
            return default
        choices = "Y/n" if default else "y/N"
        try:
            answer = input(f"{question} [{choices}] ").strip().lower()
        except EOFError:
            return False
        if not answer:
            return default
        return answer in ("y", "yes")

    def confirm(self, question: str, default: bool = True) -> None:
        """Ask a yes-or-no question, and stop the command unless the answer is yes."""
        if not self.agrees(question, default):
            raise Refused("Nothing was changed.")

    @contextmanager
    def progress(self, label: str) -> Iterator[jobs.Progress]:
        """Report progress on stderr: as a bar in a terminal, and as a line for each quarter elsewhere."""
        if sys.stderr.isatty():
            with _progress_bar(label) as update:
                yield update
        else:
            yield self._progress_lines(label)

    def _progress_lines(self, label: str) -> jobs.Progress:
        reported_quarters = 0

        def update(done: int, total: int) -> None:
            nonlocal reported_quarters
            if not total:
                return
            quarters = min(done, total) * 4 // total
            if quarters > reported_quarters:
                reported_quarters = quarters
                self.stderr.write(f"{label}: {quarters / 4:.0%}", style_func=str)

        return update


@contextmanager
def _progress_bar(label: str) -> Iterator[jobs.Progress]:
    from rich.console import Console  # a tenth of a command's start, so not for scripts
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=max(done, total))


@contextmanager
def as_command_errors() -> Iterator[None]:
    """Turn any error that is not a bug into one message, in place of a traceback."""
    try:
        yield
    except ValidationError as error:
        raise CommandError(describe_errors(error.errors())) from error
    except Refused as error:
        raise CommandError(printable(str(error))) from error
    except OSError as error:
        names_one_file = error.filename and not error.filename2
        message = f"{error.filename}: {error.strerror}." if names_one_file else str(error)
        raise CommandError(printable(message)) from error
    except (DatabaseError, sqlite3.DatabaseError) as error:
        if files.is_disk_full():
            raise CommandError(files.full_disk_message()) from error
        raise CommandError(f"Pilot cannot use its storage: {error}. Run `pilot-memory doctor`.") from error


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def absolute_path(value: str) -> Path:
    return files.spelt_as_on_disk(os.path.abspath(os.path.expanduser(value)))


def refuse_own_file(output: Path) -> None:
    """Refuse to overwrite a file in the data folder. A mistyped name must not replace the database with an export."""
    is_in_data_folder = output.resolve().is_relative_to(settings.DATA_DIR.resolve())
    if is_in_data_folder and output.is_file():
        raise Refused(f"{output} is in Pilot's data folder, and is not overwritten. Choose another name.")


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", type=absolute_path, metavar="DIR", help="a folder in the project (default: this one)"
    )


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, as the API would")


def chosen_folder(options: dict[str, Any]) -> str:
    """Return the folder that --project names, or else the current one."""
    chosen = options.get("project") or Path.cwd()
    if not os.path.isdir(chosen):
        raise Refused(f"--project: there is no folder {chosen}.")
    return str(chosen)


def chosen_checkout(options: dict[str, Any], create: bool = True) -> Checkout:
    """Return the checkout of the chosen folder. Without `create`, one that Pilot does not know is left unsaved."""
    return checkout_for(chosen_folder(options), create=create)


def known_checkout(options: dict[str, Any]) -> Checkout:
    """Return the chosen checkout, for an action on what a project has. A folder that is no project is refused."""
    cwd = chosen_folder(options)
    checkout = checkout_to_read(cwd)
    if not checkout.pk:
        raise NotFound(f"Pilot holds nothing of {cwd}. Do this in a project's folder, or name one.")
    return checkout
