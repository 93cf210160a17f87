from typing import Any

from django.core.management.base import CommandParser

from capture.hints import brief
from capture.ingest import transcript_cursors
from capture.traps import learner
from memories.archives import incoming
from memories.management import base


class Command(base.PilotCommand):
    help = "Say what a newcomer to this project should know"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project_option(parser)
        base.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        transcript_cursors.read_new_evidence()
        learner.learn_from_new_evidence()
        checkout = base.chosen_checkout(options, create=False)
        if not checkout.pk:  # a fresh clone, as a newcomer has
            checkout = incoming.register_shared_repositories(checkout.root) or checkout
        answer = brief.project_brief(checkout)
        self.answer(options, answer, answer["text"])
