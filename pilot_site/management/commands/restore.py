from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories.text import plural
from pilot_site.backups import restoring
from pilot_site.management import base


class Command(base.PilotCommand):
    help = "Verify a backup, then merge it in; nothing that is here is lost"
    prepares_storage = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=base.path, metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="verify, and say what would change")
        base.add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.changes_history = not options["dry_run"]
        with self.progress("Restoring") as progress:
            report = restoring.restore(options["file"], options["dry_run"], progress)
        verb, tense = ("Would restore", "would be") if options["dry_run"] else ("Restored", "is")
        counts = [plural(report.memories, "memory", "memories"), plural(report.concepts, "concept")]
        self.answer(
            options,
            asdict(report),
            f"{verb} {', '.join(counts)} and {plural(report.evidence, 'piece')} of pending evidence.",
            *([f"Also {plural(report.history, 'other piece')} of history."] if report.history else []),
            *([f"Already here: {plural(report.already_here, 'memory', 'memories')}."] if report.already_here else []),
            *(f"Id {old} was taken; that memory is now #{new}." for old, new in report.collisions.items()),
            *(
                f"A concept differs. Yours stays, and the backup's {tense} put aside: {path}"
                for path in report.put_aside
            ),
        )
