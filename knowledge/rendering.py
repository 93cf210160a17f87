"""Markdown from models and coworkers, as HTML that can do nothing."""

import re
from collections.abc import Callable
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
BLOCK_TAGS = {"blockquote", "div", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "p", "pre", "ul"}
TABLE_TAGS = {"table", "tbody", "td", "th", "thead", "tr"}
INLINE_TAGS = {"a", "br", "code", "del", "em", "input", "strong", "sup"}
TAGS = BLOCK_TAGS | TABLE_TAGS | INLINE_TAGS
ATTRIBUTES = {"*": {"id"}, "a": {"href"}, "input": {"checked"}, "ol": {"start"}, "td": {"align"}, "th": {"align"}}
CLASSES = {"div": {"footnote"}, "li": {"task-list-item"}, "td": {"long"}}
FIXED_ATTRIBUTES = {
    "input": {"type": "checkbox", "disabled": "", "aria-label": "Done"},
    "pre": {"tabindex": "0"},  # these two can scroll
    "table": {"tabindex": "0"},
}
ID_PREFIX = "md-"  # keeps a text's ids apart from the page's

TOO_DEEP = re.compile(rf"^(?: {{0,3}}(?:>|[*+-] |\d+[.)] )){{{MAX_NESTING}}}", re.MULTILINE)
BLOCK_BOUNDARY = re.compile(r"\n\s*\n")
PART_BOUNDARY = re.compile(r"\n(?=[#|]| *(?:[-*+]|\d+[.)]) )")  # headings, rows and items are each parsed on their own
INLINE_MARK = re.compile(r"[\[<`*\\~&@]|://|www\.|\b_")

LinkResolver = Callable[[str], str | None]


class TooSlow(Exception):
    pass


class CostCheck(Preprocessor):
    """Runs once fenced code has been set aside, so it sees exactly what will be parsed."""

    def run(self, lines: list[str]) -> list[str]:
        if not is_affordable("\n".join(lines)):
            raise TooSlow
        return lines


def is_affordable(text: str) -> bool:
    if TOO_DEEP.search(text):
        return False
    blocks = BLOCK_BOUNDARY.split(text)
    footnote_count = text.count("[^")
    cost = footnote_count**2 + len(blocks) ** 2 // 4
    cost += sum(map(_block_cost, blocks))
    return cost <= MAX_COST


def _block_cost(block: str) -> int:
    lines = block.split("\n")
    columns = max(line.count("|") for line in lines)
    cost = len(lines) ** 2
    cost += len(lines) * columns * CELL_COST
    for part in PART_BOUNDARY.split(block):
        mark_count = len(INLINE_MARK.findall(part))
        cost += len(part) * mark_count  # each mark may be scanned for its partner to the end
    return cost


def _no_link(target: str) -> None:
    return None


def render_concept(text: str, link: LinkResolver = _no_link) -> SafeString:
    """A concept's body. `link` gives the address for a link inside the bundle, or None to leave it as text."""
    return _render(text, dialects._concept_converter(), link)


def render_memory(text: str) -> SafeString:
    return _render(text, dialects._memory_converter(), _no_link)


def as_plain_text(text: str) -> SafeString:
    return format_html('<pre class="plain">{}</pre>', text)


def url_fragment(target: str) -> str:
    """The `#` part of an address, for the heading or footnote that a link names. Empty if it names none."""
    _, _, name = target.partition("#")
    name = unquote(name).removeprefix("user-content-")  # GitHub's own prefix
    if not name:
        return ""
    return "#" + quote(_id(name), safe=":")


def _id(name: str) -> str:
    return ID_PREFIX + name.lower()


def _render(text: str, converter: Markdown, link: LinkResolver) -> SafeString:
    fence_count = text.count("```") + text.count("~~~")
    if len(text) > MAX_CHARS or fence_count > MAX_FENCES:
        return as_plain_text(text)
    converter.preprocessors.register(CostCheck(converter), "cost", 0)
    try:
        html = converter.convert(strict_form.normalize_blocks(text))
    except (TooSlow, RecursionError):
        return as_plain_text(text)
    return _sanitised(html, cache(link))  # for this text only, which may link to one file many times


def _sanitised(html: str, link: LinkResolver) -> SafeString:
    def attribute(tag: str, name: str, value: str) -> str | None:
        if name == "id":
            return _id(value)
        if name != "href" or marks.WEB_ADDRESS.match(value):
            return value
        if value.startswith("#"):
            return url_fragment(value) or "#"
        address = link(value)
        if address is None:
            return None
        return address + url_fragment(value)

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
