from django import template

from capture import sessions
from capture.models import Session
from memories.models import Memory

register = template.Library()


@register.simple_tag
def session_of(memory: Memory) -> Session | None:
    """The session that a memory was learned in, if the history still has it."""
    return sessions.project_sessions(memory.project_id).filter(key=memory.session).first()
