from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories import history, recall
from pilot_site import retention
from pilot_site.management import base

PLACES = {
    "backups": "Backups that still hold it",
    "commits": "Git commits that still hold it",
    "files": "Files that still hold it",
    "memories": "Memories that replace it, precede it or cite the same evidence",
}


class Command(base.PilotCommand):
    help = "Retract a memory"
    changes_history = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("id", metavar="ID")
        parser.add_argument("--reason", default="")
        parser.add_argument("--purge", action="store_true", help="also erase its text from this machine")
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        memory = history.get(options["id"])
        here = base.checkout(options, create=False)
        history.retract(memory, options["reason"], here if here.project_id == memory.project_id else None)
        if not options["purge"]:
            self.answer(options, recall.detail(memory), f"Retracted #{memory.pk}. It can still be opened by its id.")
            return
        copies = asdict(retention.purge(memory))
        lines = [f"{PLACES[name]}: {', '.join(map(str, found))}" for name, found in copies.items() if found]
        data = recall.detail(history.get(memory.pk)) | {"copies": copies}
        self.answer(options, data, f"Purged #{memory.pk}.", *(lines or ["No backup or Git commit holds it."]))
