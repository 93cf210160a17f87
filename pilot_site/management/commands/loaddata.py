"""Django's command, after a backup: it overwrites any row that has the id of one in its file."""

from typing import Any

from django.core.management.commands import loaddata

from memories.management import base
from pilot_site import backup_files, storage


class Command(loaddata.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        with base.as_command_errors():
            storage.prepare_data_folder()
            backup_files.create_automatic_backup("before-loaddata")
        super().handle(*args, **options)
