"""Django's `dumpdata`, except that it refuses to write over a file in the data folder."""

from typing import Any

from django.core.management.commands import dumpdata

from memories.management import base


class Command(dumpdata.Command):
    def handle(self, *args: Any, **options: Any) -> str | None:
        if options["output"]:
            output = base.absolute_path(options["output"])
            with base.as_command_errors():
                base.refuse_own_file(output)
                base.refuse_own_file(output.parent / output.stem)  # Django drops an ending that it cannot compress to
        return super().handle(*args, **options)
