from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any, Literal

from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router, Schema, Status
from pydantic import Field

from capture import callers, context, events, intake, private_turns, synthesis, tasks
from capture.models import Evidence
from capture.providers import keyring
from capture.traps import hints as trap_hints
from memories import recalls, work
from memories import tasks as memory_tasks
from memories.api import FilePath, Here, Name, folder
from memories.errors import KeptOut, Refused
from memories.models import Checkout, Recall
from memories.projects import checkout_for, relative_path
from memories.recalls import Listener
from memories.sharing import incoming
from memories.text import clean, clip, parse_time, printable

MAX_EVENTS = 1000
MAX_VARIABLES = 10_000
MAX_TEXT_CHARS = 1_000_000
SCANNED_CHARS = 100_000  # of an output, as head and tail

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
    command: str = Field("", max_length=MAX_TEXT_CHARS, description="A shell command that has run")
    output: str = Field("", max_length=MAX_TEXT_CHARS, description="What it printed")
    subagent: str = Field("", max_length=100, description="The id of the subagent that is asking, if it is one")
    signs: bool = Field(False, description="For the hook: it signs the receipt itself, if the hint arrives in time")


class LoanIn(Here):
    agent: Name = ""
    session: str = Field("", max_length=4096)
    surroundings: dict[str, str] = Field(max_length=MAX_VARIABLES)


class CallerIn(Here):
    agent: Name = ""
    session: str = Field("", max_length=255)
    process: str = Field("", max_length=100)
    meta: dict[str, Annotated[str, Field(max_length=255)]] = Field({}, max_length=50)


class Accepted(Schema):
    accepted: int
    ignored: int


class Context(Schema):
    text: str
    ids: list[int | str]
    receipt: str = ""


@router.post("/evidence", response={202: Accepted})
def add_evidence(request: HttpRequest, body: EvidenceIn) -> Status[Any]:
    checkout = checkout_for(folder(request, body))
    found = [_event(body, position, checkout) for position in range(len(body.events))]
    session = intake.session_for(checkout, body.agent, body.session)
    public = []
    for one, event in zip(body.events, found, strict=True):
        if one.kind == "prompt" and not events.stays_private(one.text):
            private_turns.note(session, events.is_wholly_private(one.text), timezone.now())
        if event.text and not private_turns.is_open(session):
            public.append(event)
    rows = intake.as_evidence(session, public)
    with transaction.atomic():
        session.save(update_fields=["private_spans"])
        accepted = intake.store(session, rows)
    work.soon(tasks.learn_traps)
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
    key = ascii([body.agent, body.session, str(one.id)])
    return events.Event(key, kind, text, paths, one.failed, at, cwd=checkout.path)


@router.post("/wake", response={202: dict})
def wake(request: HttpRequest) -> Status[Any]:
    """Look at the spool."""
    work.soon(tasks.read_transcripts)
    return Status(202, {})


@router.post("/lend", response={202: dict}, include_in_schema=False)
def lend(request: HttpRequest, body: LoanIn) -> Status[Any]:
    """Keep an environment in memory, for the credentials in it. Then look at the spool."""
    keyring.lend(keyring.Loan(body.agent, body.session, printable(body.cwd), body.surroundings))
    if body.session:  # it may have left a branch, or made changes for waiting lines to ride with
        with suppress(Refused):
            if (project := checkout_for(body.cwd, create=False).project).sharing:
                work.soon(memory_tasks.export, project.pk)
    return wake(request)


@router.post("/whereabouts", include_in_schema=False)
def whereabouts(request: HttpRequest, body: CallerIn) -> dict[str, Any]:
    """For the bridge: the folder that a session's tool calls are about."""
    cwd = printable(folder(request, body))
    caller = callers.Caller(body.agent, printable(body.session), printable(body.process), cwd, body.meta)
    return asdict(callers.find(caller))


@router.post("/distil", include_in_schema=False)
def distil(request: HttpRequest) -> dict[str, Any]:
    """For `flush`, whose own process lacks the credentials that sessions have lent to this one."""
    return asdict(synthesis.run())


@router.post("/context", response=Context)
@work.urgent()
def get_context(request: HttpRequest, body: ContextIn) -> Context:
    """The hint for a shell command or a prompt or, with neither, the note for the start of a session."""
    try:
        checkout = checkout_for(folder(request, body))
    except KeptOut:
        return Context(text="", ids=[])
    listener = Listener(body.agent, printable(body.session), printable(body.subagent))
    if body.command or body.output:
        kind = Recall.Kind.ERROR
        if not body.signs:  # the hook has had this done at the prompt
            incoming.keep_up(checkout)
        hint = trap_hints.for_command(checkout, listener, body.command or "?", clip(body.output, SCANNED_CHARS))
    elif body.prompt:
        work.soon(tasks.read_transcripts)
        kind, hint = Recall.Kind.PROMPT, context.at_prompt(checkout, listener, body.prompt)
    elif body.subagent:
        kind, hint = Recall.Kind.OPENING, context.subagent_start(checkout.project)
    else:
        work.soon(tasks.read_transcripts)
        kind, hint = Recall.Kind.OPENING, context.start(checkout, listener.session)
    receipt = recalls.for_hint(checkout.project_id, kind, listener, hint)
    if hint.ids and not body.signs:
        recalls.sign(receipt)
    return Context(text=hint.text, ids=hint.ids, receipt=receipt.model_dump_json() if hint.ids and body.signs else "")
