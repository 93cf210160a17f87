from django.utils import timezone
from huey.contrib.djhuey import db_task

from capture import handoff, reading, synthesis
from capture.models import Provider
from capture.providers import probing
from capture.traps import learning
from memories import work

LOOK_AGAIN_SECONDS = 1.5  # Claude writes its final answer shortly after Stop


@db_task()
def read_transcripts() -> None:
    had_notes = reading.catch_up()
    handoff.save()
    work.soon(learn_traps)
    if had_notes:
        work.soon(read_transcripts, delay=LOOK_AGAIN_SECONDS)
    else:
        work.soon(synthesize)


@db_task()
def learn_traps() -> None:
    learning.catch_up(timeout=0)


@db_task()
def probe_providers(even_if_fresh: bool = False) -> None:
    if probing.run(even_if_fresh):
        work.soon(synthesize)


@db_task()
def synthesize() -> None:
    if synthesis.run(timeout=0).stopped_because:
        rests = [one.retry_at - timezone.now() for one in Provider.objects.all() if one.retry_at and one.is_resting]
        if rests and (seconds := min(rests).total_seconds()) < 60:  # the sweep comes only once a minute
            work.soon(synthesize, delay=seconds + 0.1)
