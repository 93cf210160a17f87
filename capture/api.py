from typing import Any, Literal

from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router, Schema, Status
from pydantic import Field

from capture import context, events, intake, private_turns, tasks
from capture.models import Evidence
from memories import work
from memories.api import FilePath, Here, Name, folder
from memories.errors import Refused
from memories.models import Checkout
from memories.projects import checkout_for, relative_path
from memories.text import clean, parse_time

MAX_EVENTS = 1000
MAX_TEXT_CHARS = 1_000_000

router = Router(tags=["capture"])


class EventIn(Schema):
    id: str | int
    kind: Literal["prompt", "reply", "command", "edit"]
    text: str = Field(max_length=MAX_TEXT_CHARS)
    files: list[FilePath] = Field([], max_length=events.MAX_FILES)
    at: str | float | None = None
    failed: bool = False


class Speaker(Here):
    agent: Name = Field(min_length=1)
    session: str = Field(min_length=1, max_length=255)


class EvidenceIn(Speaker):
    events: list[EventIn] = Field(max_length=MAX_EVENTS)


class ContextIn(Speaker):
    prompt: str = Field("", max_length=50_000)


class Accepted(Schema):
    accepted: int
    ignored: int


class Context(Schema):
    text: str


@router.post("/evidence", response={202: Accepted})
def add_evidence(request: HttpRequest, body: EvidenceIn) -> Status[Any]:
    checkout = checkout_for(folder(request, body))
    found = [_event(body, position, checkout) for position in range(len(body.events))]
    session = intake.session_for(checkout, body.agent, body.session)
    public = []
    for one, event in zip(body.events, found, strict=True):
        if one.kind == "prompt":
            private_turns.note(session, events.is_wholly_private(one.text), timezone.now())
        if event.text and not private_turns.is_open(session):
            public.append(event)
    rows = intake.as_evidence(session, public)
    with transaction.atomic():
        session.save(update_fields=["private_spans"])
        accepted = intake.store(session, rows)
    work.soon(tasks.synthesize)
    return Status(202, {"accepted": accepted, "ignored": len(body.events) - accepted})


def _event(body: EvidenceIn, position: int, checkout: Checkout) -> events.Event:
    """Its text is empty if nothing is kept of it."""
    one = body.events[position]
    if (at := parse_time(one.at)) is None and one.at is not None:
        raise Refused(f"events.{position}.at: not a time such as 2026-03-14T09:30:00Z.")
    paths = [relative_path(path, checkout.root) for path in map(clean, one.files) if path]
    if one.kind in Evidence.SAID:
        kind, text = str(one.kind), "".join(event.text for event in events.said("", one.kind, one.text))
    else:
        kind, text = events.posted_tool(one.kind, one.text, paths, one.failed)
    return events.Event(ascii([body.agent, body.session, str(one.id)]), kind, text, paths, one.failed, at)


@router.post("/wake", response={202: dict})
def wake(request: HttpRequest) -> Status[Any]:
    """Look at the spool."""
    work.soon(tasks.read_transcripts)
    return Status(202, {})


@router.post("/context", response=Context)
def get_context(request: HttpRequest, body: ContextIn) -> dict[str, str]:
    """Hints for a prompt or, without one, the note for the start of a session."""
    work.soon(tasks.read_transcripts)
    checkout = checkout_for(folder(request, body))
    if body.prompt:
        return {"text": context.hint(checkout, body.agent, body.session, body.prompt)}
    return {"text": context.start(checkout, body.session)}
