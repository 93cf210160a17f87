from capture.models import Session
from memories import recalls
from memories.lib import bulk
from memories.models import Checkout, Memory, Origin, Recall
from memories.recalls import Hint, Recipient
from memories.search import prompt_hints


def hint_for_prompt(checkout: Checkout, listener: Recipient, prompt: str) -> Hint:
    """The memories that match a prompt strongly, without those that the listener was given or saved itself."""
    matches = prompt_hints.memories_to_hint(checkout, prompt, listener.session)
    if not matches:
        return Hint()
    given = listener.given(checkout.project_id, Recall.Kind.PROMPT, Recall.Kind.OPENING)
    for session in _sessions_of(listener, checkout.project_id):
        given.update(map(str, session.hinted))
        matches = [memory for memory in matches if not _was_saved_in(session, memory)]
    new = [memory for memory in matches if str(memory.pk) not in given]
    text = prompt_hints.hint_text(new, checkout.root)
    return Hint(text, [memory.pk for memory in new])


def _sessions_of(listener: Recipient, project_id: int) -> list[Session]:
    condition = "key = %s AND agent = %s AND project_id = %s"
    return bulk.select_rows(Session, (), condition, listener.session, listener.agent, project_id)


def _was_saved_in(session: Session, memory: Memory) -> bool:
    """A guess by time, for a memory that the bridge saved with no session, or with the id of one that had ended."""
    if memory.origin != Origin.LOCAL or memory.agent != session.agent:
        return False
    began = min(session.created_at, session.started_at or session.created_at)
    if memory.created_at < began:
        return False
    if not memory.session:
        return True
    named = Session.objects.filter(agent=memory.agent, key=memory.session)
    return named.filter(exited=True, heard_at__lt=memory.created_at).exists()


def give_prompt_hint(checkout: Checkout, agent: str, key: str, prompt: str) -> str:
    """The hint for a prompt, counted as given."""
    listener = Recipient(agent, key)
    found = hint_for_prompt(checkout, listener, prompt)
    if found.ids:
        receipt = recalls.hint_entry(checkout.project_id, Recall.Kind.PROMPT, listener, found)
        recalls.append_entry(receipt)
    return found.text
