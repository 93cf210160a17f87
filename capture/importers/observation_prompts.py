"""The prompts in an observations database, as history. No provider is asked about them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.db import transaction

from capture.connections.integration import INTEGRATIONS
from capture.events import factory
from capture.evidence import bounds, intake
from capture.importers import placeholders
from capture.models import Session
from capture.transcripts.notes import StoredSession
from memories.importers.observations import SourceDatabase
from memories.importers.reports import ImportReport
from memories.index import indexer
from memories.lib import jobs
from memories.models import Checkout, Project
from memories.text.strings import printable

MAX_PROMPT_CHARS = 1 << 20  # far more than is kept of one
MAX_AGENT_CHARS = 100
MAX_KEY_CHARS = 255
QUOTED_KEY_CHARS = 40
SESSIONS_AT_ONCE = 25


@dataclass(frozen=True)
class Conversation:
    """Redacted and placed, so that storing it takes only a short transaction."""

    checkout: Checkout
    agent: str
    key: str
    said: list[factory.Event]


def import_prompts(store: SourceDatabase, progress: jobs.Progress) -> None:
    found: list[StoredSession] = []
    for agent in INTEGRATIONS.values():
        found += agent.stored_sessions(store)
    checkouts: dict[Project, Checkout] = {}
    done = 0
    for batch in jobs.batched(reversed(found), SESSIONS_AT_ONCE):
        conversations = list(_conversations(batch, store, checkouts))
        with jobs.hold_lock("reading"), transaction.atomic():  # a transcript of one of them may be being read
            for conversation in conversations:
                store.report.prompts += _keep(conversation)
        done += len(batch)
        progress(done, len(found))
    bounds.enforce_history_size()
    for project in checkouts:
        indexer.index_history(project)


def _conversations(
    sessions: list[StoredSession], store: SourceDatabase, checkouts: dict[Project, Checkout]
) -> Iterator[Conversation]:
    """Of those that have a prompt to keep. Their projects are added to `checkouts`."""
    for stored in sessions:
        said = _events(stored, store.report)
        if not said:
            continue
        project = store.project_of(stored.row)
        if not project:
            continue
        if project not in checkouts:
            checkouts[project] = placeholders.checkout_or_placeholder(project)
        yield Conversation(
            checkouts[project],
            agent=printable(stored.agent)[:MAX_AGENT_CHARS],
            key=printable(stored.key)[:MAX_KEY_CHARS],
            said=said,
        )


def _events(stored: StoredSession, report: ImportReport) -> list[factory.Event]:
    said = []
    for prompt in stored.prompts:
        if len(prompt.text) > MAX_PROMPT_CHARS:
            key = stored.key[:QUOTED_KEY_CHARS]
            report.problems.append(f"session {key}: a prompt has over {MAX_PROMPT_CHARS:,} characters")
        elif not factory.is_wholly_private(prompt.text):
            for event in factory.message_events("", "prompt", prompt.text):
                said.append(replace(event, at=prompt.at))
    return said


def _keep(conversation: Conversation) -> int:
    """Returns how many prompts were new."""
    # In any project: a transcript knows its folder, where a store has only a name.
    same = Session.objects.filter(agent=conversation.agent, key=conversation.key)
    session = same.order_by("-erased", "pk").first()
    if not session:
        session = intake.get_or_create_session(
            conversation.checkout, conversation.agent, conversation.key, imported=True
        )
    elif _has_transcript(session):
        return 0
    rows = intake.build_evidence(session, conversation.said)
    intake.mark_imported_prompts(session, rows)
    return intake.store_evidence(session, rows)


def _has_transcript(session: Session) -> bool:
    """A transcript has every prompt, and knows which were private, taken back or erased."""
    return any(transcript.state.get("recognised") for transcript in session.transcripts.all())
