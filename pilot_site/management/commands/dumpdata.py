"""Django's command, which would write over the history if its output were named so."""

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
