import sys
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories import history, recall
from memories.errors import NotFound, Refused
from memories.models import Memory
from memories.projects import checkout_for
from memories.sharing import incoming
from pilot_site.erasing import forgetting
from pilot_site.erasing.copies import PLACES as PLACES
from pilot_site.erasing.forgetting import Erased
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Retract a memory, or erase evidence, a session or a project"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("id", nargs="?", metavar="ID", help="a memory, evidence (e123) or a session (s12)")
        parser.add_argument("--reason", default="")
        parser.add_argument("--purge", action="store_true", help="also erase a memory's text from this machine")
        parser.add_argument("--all", action="store_true", help="erase all that Pilot holds of the --project")
        parser.add_argument("--yes", action="store_true", help="with --all: do not ask first")
        base.add_project(parser)
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if bool(options["id"]) == options["all"] or (options["all"] and not options["project"]):
            raise Refused("Give either an id, or --project DIR --all.")
        erased = self.erase_project(options) if options["all"] else forgetting.erase_by_id(options["id"], None)
        if erased:
            self.answer(options, {**erased, "copies": asdict(erased["copies"])}, *erased["summary"])
        else:
            self.forget_memory(options)

    def erase_project(self, options: dict[str, Any]) -> Erased:
        project = checkout_for(str(options["project"]), must_exist=False, create=False, even_kept_out=True).project
        if not project.pk:
            raise NotFound(f"Pilot holds nothing of {options['project']}.")
        if not options["yes"]:
            if not (sys.stdin.isatty() and sys.stdout.isatty()):
                raise Refused(f"This erases all that Pilot holds of {project.name}, for good. Add --yes to go ahead.")
            self.confirm(f"Erase {project.name}'s sessions, memories and personal concepts, for good?", default=False)
        return forgetting.erase_project(project)

    def forget_memory(self, options: dict[str, Any]) -> None:
        here = checkout_for(base.folder(options), create=False, even_kept_out=True)
        if here.pk and here.is_present():
            incoming.keep_up(here)
        memory = history.get(options["id"])
        checkout = here if here.project_id == memory.project_id else None
        if not options["purge"]:
            history.forget(memory, options["reason"], checkout)
            self.answer(options, recall.detail(memory), f"Retracted #{memory.pk}. It can still be opened by its id.")
            return
        history.retract(memory, checkout=checkout, erase=True)
        copies = forgetting.purge(memory)
        data = {**recall.detail(history.get(memory.pk)), "copies": asdict(copies)}
        for_team = [for_coworkers(memory)] if memory.is_published else []
        self.answer(options, data, f"Purged #{memory.pk}.", *copies.in_words(), *for_team, forgetting.UNTOUCHED)


def for_coworkers(memory: Memory) -> str:
    first = (
        "Run `pilot-memory share now`" if memory.project.sharing else "Team sharing is off: run `pilot-memory share on`"
    )
    return f"{first} and commit the retraction. Once it is on the default branch, coworkers' Pilots erase their copy."
