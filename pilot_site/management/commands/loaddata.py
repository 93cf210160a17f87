"""Django's `loaddata`, after a backup, since it overwrites any row that has the id of one in its file."""

from typing import Any

from django.core.management.commands import loaddata

from memories.management import base
from pilot_site.storage import backup_files, data_folder


class Command(loaddata.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        with base.as_command_errors():
            data_folder.prepare_data_folder()
            backup_files.create_automatic_backup("before-loaddata")
        super().handle(*args, **options)
