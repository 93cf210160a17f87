from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories.lib.errors import Refused
from memories.management.base import PilotCommand, add_json_option
from memories.text.strings import plural
from pilot_site.status import doctor

LEVEL_WIDTH = 7


class Command(PilotCommand):
    help = "Check everything, with a remedy for each fault"
    prepares_storage = False  # that may be what is broken

    def add_arguments(self, parser: CommandParser) -> None:
        add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checks = list(doctor.run_checks())
        lines = []
        for check in checks:
            lines.append(f"{check.level:{LEVEL_WIDTH}}{check.name}: {check.finding}")
            if check.remedy:
                lines.append(" " * LEVEL_WIDTH + check.remedy)
        self.answer(options, {"checks": list(map(asdict, checks))}, *lines)
        faults = [check for check in checks if check.level == doctor.FAULT]
        if faults:
            raise Refused(f"Found {plural(len(faults), 'fault')}.")
