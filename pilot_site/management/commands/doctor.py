from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from memories.errors import Refused
from memories.text import plural
from pilot_site import doctor
from pilot_site.management.base import PilotCommand, add_json


class Command(PilotCommand):
    help = "Check everything, with a remedy for each fault"
    prepares_storage = False  # that may be what is broken

    def add_arguments(self, parser: CommandParser) -> None:
        add_json(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        checks = list(doctor.examine())
        lines = [
            f"{one.level:7}{one.name}: {one.finding}" + (f"\n       {one.remedy}" if one.remedy else "")
            for one in checks
        ]
        self.answer(options, {"checks": list(map(asdict, checks))}, *lines)
        if faults := sum(one.level == doctor.FAULT for one in checks):
            raise Refused(f"Found {plural(faults, 'fault')}.")
