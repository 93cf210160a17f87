from django import template

from capture.models import Session
from capture.sessions import records
from memories.models import Memory

register = template.Library()


@register.simple_tag
def session_of(memory: Memory) -> Session | None:
    """The session that a memory was learned in, if the history still has it."""
    return records.project_sessions(memory.project_id).filter(key=memory.session).first()
