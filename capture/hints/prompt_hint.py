"""The hint at a prompt: the memories that match it strongly, and a session that bears on it.

`memories.search.prompt_hints` finds the memories, and `session_hint` the session.
"""

import math

from capture.hints import session_hint
from capture.models import Session
from capture.sessions import turn_words
from memories.lib import bulk
from memories.models import Checkout, Memory, Origin, Recall
from memories.recalls import Hint, Recipient
from memories.search import prompt_hints

MAX_BYTES = 600  # about 150 tokens
READING_SECONDS = 0.03  # for sessions that have changed, when a hook is waiting


def hint_for_prompt(checkout: Checkout, recipient: Recipient, prompt: str, is_from_hook: bool) -> Hint:
    """Name what bears on a prompt, except what the recipient was given before or saved itself."""
    project_id = checkout.project_id
    sessions = turn_words.latest_sessions(project_id, recipient.session, READING_SECONDS if is_from_hook else math.inf)
    turns = session_hint.matching_turns(sessions, prompt)
    memories = prompt_hints.memories_to_hint(checkout, prompt, recipient.session)
    if not turns and not memories:
        return Hint()

    given = recipient.already_hinted(project_id, Recall.Kind.PROMPT, Recall.Kind.FILE, Recall.Kind.OPENING)
    about_session = session_hint.hint_for_turns(turns, given)
    memories = [memory for memory in memories if str(memory.pk) not in given]
    condition = "key = %s AND agent = %s AND project_id = %s"  # the agent is waiting, so this bypasses the ORM
    for session in bulk.select_rows(Session, (), condition, recipient.session, recipient.agent, project_id):
        memories = [memory for memory in memories if not _was_saved_in(session, memory)]
    text = prompt_hints.hint_text(memories, checkout.root)
    while memories and len(text.encode()) + about_session.size >= MAX_BYTES:
        memories.pop()
        text = prompt_hints.hint_text(memories, checkout.root)
    return Hint(f"{text}\n{about_session.text}".strip(), [*(memory.pk for memory in memories), *about_session.ids])


def _was_saved_in(session: Session, memory: Memory) -> bool:
    """Guess by time whether a session saved a memory.

    The MCP bridge does not always know its session, so it may save with no id, or with that of one that has ended.
    """
    if memory.origin != Origin.LOCAL or memory.agent != session.agent:
        return False
    began = min(session.created_at, session.started_at or session.created_at)
    if memory.created_at < began:
        return False
    if not memory.session:
        return True
    named = Session.objects.filter(agent=memory.agent, key=memory.session)
    return named.filter(exited=True, heard_at__lt=memory.created_at).exists()
