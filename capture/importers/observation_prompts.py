"""Importing the prompts in an observations database as history. No provider is asked about them."""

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
    """A session's prompts, already redacted and given a checkout, so that storing them takes a short transaction."""

    checkout: Checkout
    agent: str
    key: str
    prompts: list[factory.Event]


def import_prompts(store: SourceDatabase, progress: jobs.Progress) -> None:
    sessions: list[StoredSession] = []
    for integration in INTEGRATIONS.values():
        sessions += integration.stored_sessions(store)
    checkouts: dict[Project, Checkout] = {}
    done = 0
    for batch in jobs.batched(reversed(sessions), SESSIONS_AT_ONCE):
        conversations = []
        for stored in batch:
            prompts = _prompt_events(stored, store.report)
            project = store.project_of(stored.row) if prompts else None
            if not project:
                continue
            if project not in checkouts:
                checkouts[project] = placeholders.checkout_or_placeholder(project)
            agent = printable(stored.agent)[:MAX_AGENT_CHARS]
            key = printable(stored.key)[:MAX_KEY_CHARS]
            conversations.append(Conversation(checkouts[project], agent, key, prompts))
        with jobs.hold_lock("reading"), transaction.atomic():  # a transcript of one of them may be being read
            for conversation in conversations:
                store.report.prompts += _store_conversation(conversation)
        done += len(batch)
        progress(done, len(sessions))
    bounds.enforce_history_size()
    for project in checkouts:
        indexer.index_history(project)


def _prompt_events(stored: StoredSession, report: ImportReport) -> list[factory.Event]:
    events = []
    for prompt in stored.prompts:
        if len(prompt.text) > MAX_PROMPT_CHARS:
            key = stored.key[:QUOTED_KEY_CHARS]
            report.problems.append(f"session {key}: a prompt has over {MAX_PROMPT_CHARS:,} characters")
        elif not factory.is_wholly_private(prompt.text):
            for event in factory.message_events("", "prompt", prompt.text):
                events.append(replace(event, at=prompt.at))
    return events


def _store_conversation(conversation: Conversation) -> int:
    """Store a session's prompts, unless its transcript has been read, and return how many were new."""
    agent = conversation.agent
    # It may be in any project: a transcript knows its folder, where the database has only a name.
    session = Session.objects.filter(agent=agent, key=conversation.key).order_by("-erased", "pk").first()
    if not session:
        session = intake.get_or_create_session(conversation.checkout, agent, conversation.key, imported=True)
    elif any(transcript.state.get("recognised") for transcript in session.transcripts.all()):
        return 0  # a transcript has every prompt, and knows which were private, taken back or erased
    rows = intake.build_evidence(session, conversation.prompts)
    intake.mark_imported_prompts(session, rows)
    return intake.store_evidence(session, rows)
