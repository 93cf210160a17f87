"""The hint at a prompt: the memories that match it strongly. `memories.search.prompt_hints` finds and words them."""

from capture.models import Session
from memories.lib import bulk
from memories.models import Checkout, Memory, Origin, Recall
from memories.recalls import Hint, Recipient
from memories.search import prompt_hints


def hint_for_prompt(checkout: Checkout, recipient: Recipient, prompt: str) -> Hint:
    """Name the memories that match a prompt, except those that the recipient was given before or saved itself."""
    matches = prompt_hints.memories_to_hint(checkout, prompt, recipient.session)
    if not matches:
        return Hint()
    given = recipient.already_hinted(checkout.project_id, Recall.Kind.PROMPT, Recall.Kind.FILE, Recall.Kind.OPENING)
    new = [memory for memory in matches if str(memory.pk) not in given]
    condition = "key = %s AND agent = %s AND project_id = %s"  # the agent is waiting, so this bypasses the ORM
    for session in bulk.select_rows(Session, (), condition, recipient.session, recipient.agent, checkout.project_id):
        new = [memory for memory in new if not _was_saved_in(session, memory)]
    return Hint(prompt_hints.hint_text(new, checkout.root), [memory.pk for memory in new])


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
