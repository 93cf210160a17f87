"""The API for sessions: posting evidence, asking for hints and reading the history, and the hook's own calls."""

from typing import Annotated, Literal

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Query, Router, Schema, Status
from pydantic import Field
from typing_extensions import TypedDict

from capture import tasks
from capture.events import factory
from capture.evidence import intake
from capture.hints import brief, dispatch, file_marks
from capture.ingest import agent_process, callers, privacy
from capture.models import Evidence, Session
from capture.providers import keyring
from capture.sessions import records, turn_words
from capture.sessions.records import SessionPage
from capture.synthesis import pipeline
from memories import recalls
from memories import tasks as memory_tasks
from memories.api import FilePath, Here, Name, Neighbours, Offset, request_folder
from memories.lib import jobs
from memories.lib.errors import Excluded, Refused
from memories.models import Checkout, Recall
from memories.projects.resolver import checkout_for, checkout_to_read
from memories.projects.worktree_paths import relative_path
from memories.recalls import Recipient
from memories.results import memory_details
from memories.schemas import AnyRow, SessionDetail, SessionRow
from memories.search import timeline
from memories.search.parameters import ANY_DAY, parse_days
from memories.system import processes
from memories.text.strings import printable, redact_and_strip
from memories.text.timestamps import parse_time

MAX_EVENTS = 1000
MAX_VARIABLES = 10_000
MAX_TEXT_CHARS = 1_000_000
MORE_SESSIONS = "Those days have more sessions. For the earlier ones, ask with until at the time of the last row."

router = Router(tags=["capture"])


class EventIn(Schema):
    id: str | int
    kind: Literal["prompt", "reply", "command", "edit"]
    text: str = Field(max_length=MAX_TEXT_CHARS)
    files: list[FilePath] = Field([], max_length=factory.MAX_FILES)
    at: str | float | None = None
    failed: bool = False


class FromSession(Here):
    agent: Name = Field(min_length=1)
    session: str = Field(min_length=1, max_length=255)


class EvidenceIn(FromSession):
    events: list[EventIn] = Field(max_length=MAX_EVENTS)


class ContextIn(FromSession):
    prompt: str = Field("", max_length=50_000)
    command: str = Field("", max_length=MAX_TEXT_CHARS, description="A shell command that has run")
    output: str = Field("", max_length=MAX_TEXT_CHARS, description="What it printed")
    files: list[FilePath] = Field([], max_length=factory.MAX_FILES, description="Files that have just been read")
    subagent: str = Field("", max_length=100, description="The id of the subagent that is asking, if it is one")
    signs: bool = Field(False, description="For the hook: it signs the receipt itself, if the hint arrives in time")
    given: str | None = Field(None, max_length=10_000, description="For the hook: what a saved start hint has named")


class SessionsIn(Schema):
    cwd: str
    branch: str = Field(default="", max_length=255)
    since: str = Field(default="", description="A day or a time, in this machine's zone unless it names one")
    until: str = Field(default="", description="A day is included whole")
    limit: int = Field(default=records.DEFAULT_LIMIT, ge=1, le=records.MAX_LIMIT)
    offset: Offset = 0


class CredentialsIn(Here):
    agent: Name = ""
    session: str = Field("", max_length=4096)
    surroundings: dict[str, str] = Field(max_length=MAX_VARIABLES)  # the whole environment


class AgentProcessIn(Schema):
    agent: Name
    pid: int = Field(ge=1, lt=1 << 31)
    pid_namespace: str = Field("", max_length=100)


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
    notice: str = ""  # a line for the user alone
    receipt: str = ""  # the hint's entry for the recall log, which the hook appends once the hint has arrived


class Timeline(TypedDict):
    results: list[AnyRow]
    sessions: list[SessionRow]
    notices: list[str]


class Acknowledged(Schema):
    """The work happens in the background, so there is nothing to report."""


class CallerFolderOut(Schema):
    cwd: str
    session: str
    is_hooked: bool
    is_known: bool


class OutcomeOut(Schema):
    batches: int
    memories: int
    stopped_because: str


@router.post("/evidence", response={202: Accepted}, operation_id="capture_api_add_evidence")
def add_evidence(request: HttpRequest, body: EvidenceIn) -> Status[Accepted]:
    checkout = checkout_for(request_folder(request, body))
    converted = [_to_event(body, number, checkout) for number in range(len(body.events))]
    session = intake.get_or_create_session(checkout, body.agent, body.session)
    kept = _events_to_keep(session, request_folder(request, body), body.events, converted)
    rows = intake.build_evidence(session, kept)
    with transaction.atomic():
        session.save(update_fields=["private_spans"])
        accepted = intake.store_evidence(session, rows)
    if any(row.kind == Evidence.Kind.EDIT for row in rows):
        file_marks.mark_edited_files()
    jobs.queue_task(tasks.learn_traps)
    jobs.queue_task(tasks.synthesize)
    ignored = len(body.events) - accepted
    return Status(202, Accepted(accepted=accepted, ignored=ignored))


def _to_event(body: EvidenceIn, number: int, checkout: Checkout) -> factory.Event:
    """Return a posted event redacted and shortened. Its text is empty if nothing is kept of it."""
    posted = body.events[number]
    at = parse_time(posted.at)
    if at is None and posted.at is not None:
        raise Refused(f"events.{number}.at: not a time such as 2026-03-14T09:30:00Z.")
    redacted_paths = map(redact_and_strip, posted.files)
    paths = [relative_path(path, checkout.root) for path in redacted_paths if path]
    kind: str = posted.kind
    if kind in Evidence.MESSAGES:
        message = next(factory.message_events("", kind, posted.text), None)
        text = message.text if message else ""
    else:
        kind, text = factory.condense_posted_tool(kind, posted.text, paths, posted.failed)
    key = ascii([body.agent, body.session, str(posted.id)])
    return factory.Event(key, kind, text, paths, posted.failed, at, cwd=checkout.path)


def _events_to_keep(
    session: Session, cwd: str, posted: list[EventIn], converted: list[factory.Event]
) -> list[factory.Event]:
    """Drop empty events, and turns that are private or touch an excluded folder. The caller saves the session."""
    kept = []
    for original, event in zip(posted, converted, strict=True):
        if original.kind == "prompt" and not factory.is_continuation_prompt(original.text):
            is_private = factory.is_wholly_private(original.text)
            privacy.set_turn_privacy(session, is_private, timezone.now())
        scope = privacy.event_path_scope(_raw_event(original), cwd, privacy.PathScope())
        if scope.is_excluded:
            privacy.set_turn_privacy(session, True, timezone.now())
        if scope.is_search:
            event = privacy.without_output(event)
        if event.text and not privacy.is_in_private_turn(session):
            kept.append(event)
    return kept


def _raw_event(posted: EventIn) -> factory.RawEvent:
    raw = factory.RawEvent(requests=list(posted.files))
    if posted.kind == "prompt":
        raw.add_message(posted.text, typed=posted.text)
    elif posted.kind != "reply":
        first_line, _, rest = posted.text.strip().partition("\n")
        raw.requests.append(first_line)
        raw.outputs.append(rest)
    return raw


@router.post("/context", response=Context, operation_id="capture_api_get_context")
@jobs.agent_waiting()
def get_context(request: HttpRequest, body: ContextIn) -> Context:
    """The hint for a shell command, files or a prompt or, with none of them, the note for the start of a session."""
    is_from_hook = body.signs
    try:
        cwd = request_folder(request, body)
        # A hook's session may be the project's first, so only a hook creates the project.
        checkout = checkout_for(cwd) if is_from_hook else checkout_to_read(cwd)
    except Excluded:
        return Context(text="", ids=[])
    recipient = Recipient(body.agent, printable(body.session), printable(body.subagent))
    given = None if body.given is None else set(body.given.split())
    hint_request = dispatch.HintRequest(
        checkout, cwd, recipient, body.prompt, body.command, body.output, body.files, is_from_hook, given
    )
    if hint_request.moment in (dispatch.Moment.SESSION_START, dispatch.Moment.PROMPT):
        if body.prompt or not is_from_hook:  # a start hook leaves its note afterwards, and then wakes the server
            jobs.queue_task(tasks.read_transcripts)
        if checkout.pk and not turn_words.is_loaded(checkout.project_id):
            jobs.queue_task(tasks.load_turn_words, checkout.project_id)
    kind, hint = dispatch.choose_hint(hint_request)
    answer = Context(text=hint.text, ids=hint.ids, notice=hint.notice)
    if hint.ids and checkout.pk:
        log_entry = recalls.hint_entry(checkout.project_id, kind, recipient, hint)
        if is_from_hook:
            answer.receipt = log_entry.model_dump_json()
        else:
            recalls.append_entry(log_entry)
    return answer


@router.get("/sessions", response=SessionPage, tags=["history"], operation_id="pilot_site_history_api_list_sessions")
def list_sessions(request: HttpRequest, params: Query[SessionsIn]) -> SessionPage:
    checkout = checkout_for(params.cwd, create=False)
    days = parse_days(params.since, params.until)
    return records.session_page(checkout.project, params.branch, params.limit, params.offset, days)


@router.get("/brief", response=brief.Brief, tags=["history"], operation_id="capture_api_get_brief")
def get_brief(request: HttpRequest, cwd: str) -> brief.Brief:
    """What a newcomer to the project should know."""
    return brief.project_brief(checkout_to_read(cwd))


@router.get(
    "/sessions/{id}", response=SessionDetail, tags=["history"], operation_id="pilot_site_history_api_get_session"
)
def get_session(request: HttpRequest, id: str, cwd: str = "", offset: Offset = 0) -> SessionDetail:
    session = records.get_session(id, memory_details.asking_checkout(cwd))
    recalls.log_recall(session.project_id, Recall.Kind.OPEN, [session.label])
    return records.session_detail(session, offset)


@router.get("/timeline", response=Timeline, tags=["history"], operation_id="pilot_site_history_api_get_timeline")
def get_timeline(
    request: HttpRequest,
    cwd: str,
    anchor: str | None = None,
    depth_before: Neighbours = memory_details.DEFAULT_DEPTH,
    depth_after: Neighbours = memory_details.DEFAULT_DEPTH,
    since: str = "",
    until: str = "",
) -> Timeline:
    checkout = checkout_to_read(cwd)
    days = parse_days(since, until)
    if days != ANY_DAY:
        if anchor:
            raise Refused("Give either an anchor, or since and until.")
        page = records.session_page(checkout.project, days=days)
        notices = [MORE_SESSIONS] if page["has_more"] else []
        memories = timeline.memory_rows_of(checkout, days, depth_before + depth_after)
        return Timeline(results=memories, sessions=page["results"], notices=notices)
    results = timeline.timeline_rows(checkout, anchor, depth_before, depth_after)
    sessions = []  # there are none around a memory or a piece of evidence
    if not anchor:
        sessions = records.latest_sessions(checkout, depth_before + depth_after)
    elif records.SESSION_ID.fullmatch(anchor):
        sessions = records.sessions_around(records.get_session(anchor, checkout), depth_before, depth_after)
    return Timeline(results=results, sessions=[records.session_row(session) for session in sessions], notices=[])


@router.post("/wake", response={202: Acknowledged}, operation_id="capture_api_wake")
def wake(request: HttpRequest) -> Status[dict[str, object]]:
    """Look at the spool."""
    jobs.queue_task(tasks.read_transcripts)
    return Status(202, {})


@router.get("/ping", response=Acknowledged, include_in_schema=False)
def ping(request: HttpRequest) -> dict[str, object]:
    """Answer at once. A server that does not answer even this is replaced."""
    return {}


@router.post("/lend", response={202: Acknowledged}, include_in_schema=False)
def receive_credentials(request: HttpRequest, body: CredentialsIn) -> Status[dict[str, object]]:
    """Keep a session's environment in memory, for the credentials in it. Then look at the spool."""
    credentials = keyring.Credentials(body.agent, body.session, printable(body.cwd), body.surroundings)
    keyring.add_credentials(credentials)
    if body.session:
        _share_soon(body.cwd)
    jobs.queue_task(tasks.read_transcripts)
    return Status(202, {})


def _share_soon(cwd: str) -> None:
    """Queue the project's waiting shared lines: the session may have changed branch, or made changes to commit."""
    try:
        project = checkout_for(cwd, create=False).project
    except Refused:
        return
    if project.sharing:
        jobs.queue_task(memory_tasks.write_shared_lines, project.pk)


@router.post("/agent-process", response=dict[str, str], include_in_schema=False)
def describe_agent(request: HttpRequest, body: AgentProcessIn) -> dict[str, str]:
    """Tell a hook or a bridge about the agent that ran it."""
    if body.pid_namespace != processes.pid_namespace():
        raise Refused("That process is in another container.")
    return agent_process.describe_agent(str(settings.DATA_DIR), body.agent, body.pid)


@router.post("/whereabouts", response=CallerFolderOut, include_in_schema=False)
def find_caller(request: HttpRequest, body: CallerIn) -> callers.CallerFolder:
    """Tell the MCP bridge which folder a session's tool calls are about."""
    caller = callers.Caller(
        agent=body.agent,
        session=printable(body.session),
        process=printable(body.process),
        cwd=printable(request_folder(request, body)),
        meta=body.meta,
    )
    return callers.find_caller_folder(caller)


@router.post("/distil", response=OutcomeOut, include_in_schema=False)
def distil(request: HttpRequest) -> pipeline.SynthesisOutcome:
    """Distil what is due on behalf of `flush`, whose own process lacks the credentials that sessions have sent here."""
    return pipeline.distil_due_batches()
