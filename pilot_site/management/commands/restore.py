from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories.management import base
from memories.text.strings import plural
from pilot_site.backups import record_merge, restore


class Command(base.PilotCommand):
    help = "Verify a backup, then merge it in; nothing that is here is lost"
    prepares_storage = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=base.absolute_path, metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="verify, and say what would change")
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.changes_history = not options["dry_run"]
        with self.progress("Restoring") as progress:
            report = restore.restore_backup(options["file"], options["dry_run"], progress)
        self.answer(options, asdict(report), *describe_report(report, options["dry_run"]))


def describe_report(report: record_merge.RestoreReport, dry_run: bool) -> Iterator[str]:
    restored = "Would restore" if dry_run else "Restored"
    put_aside = "would be put aside" if dry_run else "is put aside"
    memories = plural(report.memories, "memory", "memories")
    concepts = plural(report.concepts, "concept")
    pieces = plural(report.evidence, "piece")
    yield f"{restored} {memories}, {concepts} and {pieces} of pending evidence."
    if report.history:
        yield f"Also {plural(report.history, 'other piece')} of history."
    if report.already_here:
        yield f"Already here: {plural(report.already_here, 'memory', 'memories')}."
    for old, new in report.collisions.items():
        yield f"Id {old} was taken; that memory is now #{new}."
    for path in report.put_aside:
        yield f"A concept differs. Yours stays, and the backup's {put_aside}: {path}"
