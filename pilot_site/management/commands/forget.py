from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories.archives import incoming
from memories.lib.errors import NotFound, Refused
from memories.management import base
from memories.models import Memory
from memories.projects.resolver import checkout_for
from memories.results import memory_details
from memories.sharing import withdrawal
from memories.store import actions, lookup
from pilot_site.erasure import deletion
from pilot_site.erasure.deletion import Erased


class Command(base.PilotCommand):
    help = "Retract a memory, or erase evidence, a session or a project"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("id", nargs="?", metavar="ID", help="a memory, evidence (e123) or a session (s12)")
        parser.add_argument("--reason", default="")
        parser.add_argument("--purge", action="store_true", help="also erase a memory's text from this machine")
        parser.add_argument("--all", action="store_true", help="erase all that Pilot holds of the --project")
        parser.add_argument("--yes", action="store_true", help="with --all: do not ask first")
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        is_one_id = options["id"] and not options["all"]
        is_whole_project = options["all"] and options["project"] and not options["id"]
        erased: Erased | None
        if is_one_id:
            erased = deletion.erase_by_id(options["id"], None)
        elif is_whole_project:
            erased = self.erase_project(options)
        else:
            raise Refused("Give either an id, or --project DIR --all.")
        if erased:
            data = {**erased, "copies": asdict(erased["copies"])}
            self.answer(options, data, *erased["summary"])
        else:
            self.forget_memory(options)

    def erase_project(self, options: dict[str, Any]) -> Erased:
        folder = str(options["project"])
        project = checkout_for(folder, must_exist=False, create=False, even_if_excluded=True).project
        if not project.pk:
            raise NotFound(f"Pilot holds nothing of {folder}.")
        if not options["yes"]:
            if not base.is_interactive():
                raise Refused(f"This erases all that Pilot holds of {project.name}, for good. Add --yes to go ahead.")
            self.confirm(f"Erase {project.name}'s sessions, memories and personal concepts, for good?", default=False)
        return deletion.erase_project(project)

    def forget_memory(self, options: dict[str, Any]) -> None:
        current = checkout_for(base.chosen_folder(options), create=False, even_if_excluded=True)
        if current.project.pk and current.is_present():
            current = checkout_for(current.path)  # it may have been moved, with lines in it that must go
            incoming.read_if_changed(current)
        memory = lookup.get_memory(options["id"])
        checkout = current if current.project_id == memory.project_id else None
        if not options["purge"]:
            actions.forget_memory(memory, options["reason"], checkout)
            detail = memory_details.detail_after_change(memory)
            done = f"Retracted #{memory.pk}. It can still be opened by its id."
            self.answer(options, detail, done, *detail["notices"])
            return
        actions.retract_memory(memory, checkout=checkout, erase=True)
        copies = deletion.purge_memory(memory)
        notices = withdrawal.leftover_warnings(withdrawal.withdraw_unwanted_lines(memory.project_id, [memory.uid]))
        memory.refresh_from_db()
        data = {**memory_details.memory_detail(memory), "copies": asdict(copies), "notices": notices}
        lines = [f"Purged #{memory.pk}.", *copies.describe(), *notices]
        if memory.is_published:
            lines.append(advice_for_team(memory))
        self.answer(options, data, *lines, deletion.TRANSCRIPTS_NOTICE)


def advice_for_team(memory: Memory) -> str:
    first = "Run `pilot-memory share now`"
    if not memory.project.sharing:
        first = "Team sharing is off: run `pilot-memory share on`"
    return f"{first} and commit the retraction. Once it is on the default branch, coworkers' Pilots erase their copy."
