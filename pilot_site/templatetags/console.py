"""The template filters that all of the Console's pages share."""

import json
import re
from datetime import datetime

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from capture import registry
from memories.text import markdown_plain
from memories.text.timestamps import parse_time

register = template.Library()
register.filter("agent_title", registry.agent_title)
register.filter("memory_words", markdown_plain.plain_memory)
register.filter("concept_words", markdown_plain.plain_concept)
IN_BACKTICKS = re.compile(r"`([^`\n]{1,200})`")


def _wrapped(text: str, pattern: re.Pattern[str], tag: str) -> SafeString:
    """Return the text as HTML, with each match inside the tag. Of a pattern with a group, only the group is kept."""
    pieces = []
    done = 0
    for match in pattern.finditer(text):
        inside = match[match.lastindex or 0]
        pieces.append(escape(text[done : match.start()]))
        pieces.append(format_html("<{0}>{1}</{0}>", tag, inside))
        done = match.end()
    pieces.append(escape(text[done:]))
    return mark_safe("".join(pieces))


@register.filter
def marked(text: str, marker: re.Pattern[str] | None) -> SafeString:
    """Highlight the words that a search matched."""
    if not marker:
        return escape(text)
    return _wrapped(text, marker, "mark")


@register.filter
def with_code(text: object) -> SafeString:
    """Show what a message has in backticks as code."""
    return _wrapped(str(text), IN_BACKTICKS, "code")


@register.filter
def moment(value: object) -> datetime | None:
    """Return a datetime or an ISO string as a time in this machine's zone."""
    if isinstance(value, datetime):
        return value.astimezone()
    parsed = parse_time(value)
    if parsed is None:
        return None
    return parsed.astimezone()


@register.filter
def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
