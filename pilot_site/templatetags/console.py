import json
import re
from datetime import datetime

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from capture import agents
from knowledge import plain
from memories.text import parse_time

register = template.Library()


def _wrapped(text: str, pattern: re.Pattern[str] | None, tag: str) -> SafeString:
    pieces, done = [], 0
    for found in pattern.finditer(text) if pattern else ():
        pieces += [escape(text[done : found.start()]), format_html(f"<{tag}>{{}}</{tag}>", found[found.lastindex or 0])]
        done = found.end()
    return mark_safe("".join([*pieces, escape(text[done:])]))


@register.filter
def marked(text: str, marker: re.Pattern[str] | None) -> SafeString:
    return _wrapped(text, marker, "mark")


@register.filter
def with_code(text: object) -> SafeString:
    """Messages put commands in backticks."""
    return _wrapped(str(text), re.compile(r"`([^`\n]{1,200})`"), "code")


@register.filter
def memory_words(text: str) -> str:
    return plain.of_memory(text)


@register.filter
def concept_words(text: str) -> str:
    return plain.of_concept(text)


@register.filter
def moment(value: object) -> datetime | None:
    parsed = value if isinstance(value, datetime) else parse_time(value)
    return parsed and parsed.astimezone()


@register.filter
def agent_title(name: str) -> str:
    return agents.title(name)


@register.filter
def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
