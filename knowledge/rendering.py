"""Markdown from models and coworkers, as HTML that can do nothing."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from urllib.parse import quote, unquote

import nh3
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown import Markdown
from markdown.preprocessors import Preprocessor

from knowledge import dialects, marks, strict_form

# Python-Markdown takes quadratic time on unbalanced marks, so the cost is estimated first.
MAX_CHARS = 200_000
MAX_COST = 3_000_000
MAX_FENCES = 1000
MAX_NESTING = strict_form.MAX_NESTING
CELL_COST = 200
TAGS = {
    *("a", "blockquote", "br", "code", "div", "em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "p", "pre"),
    *("strong", "sup", "table", "tbody", "td", "th", "thead", "tr", "ul", "del", "input"),
}
ATTRIBUTES = {"*": {"id"}, "a": {"href"}, "input": {"checked"}, "ol": {"start"}, "td": {"align"}, "th": {"align"}}
CLASSES = {"div": {"footnote"}, "li": {"task-list-item"}, "td": {"long"}}
FIXED_ATTRIBUTES = {
    "input": {"type": "checkbox", "disabled": "", "aria-label": "Done"},
    "pre": {"tabindex": "0"},  # these two can scroll
    "table": {"tabindex": "0"},
}
ID_PREFIX = "md-"  # keeps a text's ids apart from the page's

Linker = Callable[[str], str | None]


class TooSlow(Exception):
    pass


class CostCheck(Preprocessor):
    """Runs once fenced code has been set aside, so it sees exactly what will be parsed."""

    def run(self, lines: list[str]) -> list[str]:
        if not is_affordable("\n".join(lines)):
            raise TooSlow
        return lines


def is_affordable(text: str) -> bool:
    if re.search(rf"^(?: {{0,3}}(?:>|[*+-] |\d+[.)] )){{{MAX_NESTING}}}", text, re.MULTILINE):
        return False
    blocks = re.split(r"\n\s*\n", text)
    cost = text.count("[^") ** 2 + len(blocks) ** 2 // 4
    for block in blocks:
        lines = block.split("\n")
        parts = re.split(
            r"\n(?=[#|]| *(?:[-*+]|\d+[.)]) )", block
        )  # headings, rows and items are each parsed on their own
        cost += sum(len(part) * len(re.findall(r"[\[<`*\\~&@]|://|www\.|\b_", part)) for part in parts)
        cost += len(lines) ** 2 + len(lines) * max(line.count("|") for line in lines) * CELL_COST
    return cost <= MAX_COST


def render(text: str, link: Linker = lambda target: None) -> SafeString:
    """A concept's body. `link` gives the address for a link inside the bundle, or None to leave it as text."""
    return _render(text, dialects.for_concepts(), link)


def render_memory(text: str) -> SafeString:
    return _render(text, dialects.for_memories(), lambda target: None)


def fragment(target: str) -> str:
    """What leads to the heading or footnote that a link names, if it names one."""
    name = unquote(target.partition("#")[2]).removeprefix("user-content-")  # GitHub's own prefix
    return f"#{quote(_id(name), safe=':')}" if name else ""


def _id(name: str) -> str:
    return ID_PREFIX + name.lower()


def _render(text: str, converter: Markdown, link: Linker) -> SafeString:
    converter.preprocessors.register(CostCheck(converter), "cost", 0)
    if len(text) <= MAX_CHARS and text.count("```") + text.count("~~~") <= MAX_FENCES:
        with suppress(TooSlow, RecursionError):
            return _sanitised(converter.convert(strict_form.of(text)), cache(link))
    return format_html('<pre class="plain">{}</pre>', text)


def _sanitised(html: str, link: Linker) -> SafeString:
    def attribute(tag: str, name: str, value: str) -> str | None:
        if name == "id":
            return _id(value)
        if name != "href" or marks.WEB_ADDRESS.match(value):
            return value
        if value.startswith("#"):
            return fragment(value) or "#"
        address = link(value)
        return address and address + fragment(value)

    cleaned = nh3.clean(
        html,
        tags=TAGS,
        attributes=ATTRIBUTES,
        allowed_classes=CLASSES,
        set_tag_attribute_values=FIXED_ATTRIBUTES,
        attribute_filter=attribute,
        url_schemes={"http", "https", "mailto"},
    )
    return mark_safe(cleaned)
