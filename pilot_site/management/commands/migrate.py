"""Django's `migrate`, after a backup, and without the options that could lose what users stored."""

from typing import Any

from django.core.management.commands import migrate
from django.db.migrations import Migration
from django.db.models.signals import pre_migrate

from memories.lib.errors import Refused
from memories.management import base
from pilot_site.storage import data_folder

WITHOUT_RUNNING = ("fake", "fake_initial", "prune")  # options that only rewrite the record of migrations


class Command(migrate.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        with base.as_command_errors():
            if any(options[name] for name in WITHOUT_RUNNING):
                raise Refused("That would leave a history which Pilot cannot open. Nothing was changed.")
            pre_migrate.connect(refuse_going_back)
            try:
                with data_folder.opening_history(), data_folder.migrating_history():
                    super().handle(*args, **options)
            finally:
                pre_migrate.disconnect(refuse_going_back)


def refuse_going_back(plan: list[tuple[Migration, bool]], **signal: Any) -> None:
    for migration, is_backwards in plan:
        if is_backwards and migration.app_label in data_folder.IRREPLACEABLE_APPS:
            raise Refused(
                f"Undoing {migration} could erase memories or history, so nothing was changed. "
                "To go back to an earlier Pilot, restore a before-migration backup with it, in an empty data folder. "
                "To erase a project: `pilot-memory forget --project DIR --all`."
            )
