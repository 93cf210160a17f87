"""The prompts in an observations database, as history. No provider is asked about them."""

from dataclasses import dataclass, replace
from functools import cache

from django.db import transaction

from capture import bounds, events, intake, placeholders, secondhand
from capture.models import Session
from memories import work
from memories.importers.observations import Store
from memories.importers.report import Report
from memories.models import Checkout
from memories.search import index
from memories.text import printable
from pilot_site.agents.registry import INTEGRATIONS
from pilot_site.agents.stored_prompts import StoredSession

MAX_PROMPT_CHARS = 1 << 20  # far more than is kept of one
SESSIONS_AT_ONCE = 25


@dataclass(frozen=True)
class Conversation:
    """Redacted and placed, so that storing it takes only a short transaction."""

    checkout: Checkout
    agent: str
    key: str
    said: list[events.Event]


def load(store: Store, progress: work.Progress) -> None:
    found = [stored for agent in INTEGRATIONS.values() for stored in agent.stored_sessions(store)]
    checkout_of = cache(placeholders.checkout_of)
    projects, done = set(), 0
    for batch in work.batched(reversed(found), SESSIONS_AT_ONCE):
        conversations = []
        for stored in batch:
            said = _events(stored, store.report)
            project = store.project_of(stored.row) if said else None
            if project:
                projects.add(project)
                agent, key = printable(stored.agent)[:100], printable(stored.key)[:255]
                conversations.append(Conversation(checkout_of(project), agent, key, said))
        with work.lock("reading"), transaction.atomic():  # a transcript of one may be being read
            store.report.prompts += sum(map(_keep, conversations))
        done += len(batch)
        progress(done, len(found))
    bounds.enforce_history_size()
    for project in projects:
        index.update_history(project)


def _events(stored: StoredSession, report: Report) -> list[events.Event]:
    said = []
    for prompt in stored.prompts:
        if len(prompt.text) > MAX_PROMPT_CHARS:
            report.problems.append(f"session {stored.key[:40]}: a prompt has over {MAX_PROMPT_CHARS:,} characters")
        elif not events.is_wholly_private(prompt.text):
            said += [replace(event, at=prompt.at) for event in events.said("", "prompt", prompt.text)]
    return said


def _keep(conversation: Conversation) -> int:
    """Returns how many prompts were new."""
    agent, key = conversation.agent, conversation.key
    # In any project: a transcript knows its folder, where a store has only a name.
    known = Session.objects.filter(agent=agent, key=key).order_by("-erased", "pk").first()
    if known and _has_transcript(known):
        return 0
    session = known or intake.session_for(conversation.checkout, agent, key, imported=True)
    rows = intake.as_evidence(session, conversation.said)
    secondhand.mark(session, rows)
    return intake.store(session, rows)


def _has_transcript(session: Session) -> bool:
    """That has every prompt, and knows which were private, taken back or erased."""
    return any(transcript.state.get("recognised") for transcript in session.transcripts.all())
