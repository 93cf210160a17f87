import json
import time
from http import HTTPStatus
from typing import Any

from django.conf import settings

from capture.client import server
from capture.models import Session
from capture.synthesis import backlog, pipeline
from memories.management.base import PilotCommand
from memories.text.strings import plural

WAIT_SECONDS = 24 * 3600


class Command(PilotCommand):
    help = "Read new evidence and distil it now"
    changes_history = True

    def handle(self, *args: Any, **options: Any) -> None:
        outcome = pipeline.capture_and_distil()
        if Session.objects.exclude(waits_because="").exists():
            _continue_in_server(outcome)
        stored = plural(outcome.memories, "memory", "memories")
        self.say(f"Stored {stored} from {plural(outcome.batches, 'batch', 'batches')}.")
        pending = pipeline.pending_evidence().count()
        to_import = backlog.transcripts_remaining()
        if pending:
            self.say(f"{plural(pending, 'piece')} of evidence pending. {outcome.stopped_because}")
        elif to_import:
            self.say(f"{plural(to_import, 'imported transcript')} still to distil. {outcome.stopped_because}")


def _continue_in_server(outcome: pipeline.SynthesisOutcome) -> None:
    """Have the server distil the sessions that need credentials, which only it holds, and add that to the outcome."""
    data = str(settings.DATA_DIR)
    if not server.is_running_or_starting(data):
        return
    server.start_and_wait(data)
    time.sleep(server.POLL_SECONDS * 4)  # for the hooks that were waiting for it
    status, reply = server.call_api(data, "POST", "/distil", timeout=WAIT_SECONDS)
    if status == HTTPStatus.OK:
        more = pipeline.SynthesisOutcome(**json.loads(reply))
        outcome.batches += more.batches
        outcome.memories += more.memories
        outcome.stopped_because = more.stopped_because
