"""Markdown from models and coworkers, as HTML that can do nothing."""

import re
from collections.abc import Callable

import markdown
import nh3
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from knowledge import okf

# Python-Markdown takes quadratic time on unbalanced marks, so the cost is estimated first.
MAX_CHARS = 200_000
MAX_COST = 3_000_000
MAX_NESTING = 12
CELL_COST = 200
TAGS = {
    *("a", "blockquote", "br", "code", "div", "em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "p", "pre"),
    *("strong", "sup", "table", "tbody", "td", "th", "thead", "tr", "ul"),
}


def is_affordable(text: str) -> bool:
    prose = okf.FENCE.sub(lambda block: "\n" if block[0].rstrip().endswith(block[1]) and block[3] else block[0], text)
    if re.search(rf"^(?: {{0,3}}(?:>|[*+-] |\d+\. )){{{MAX_NESTING}}}", prose, re.MULTILINE):
        return False
    blocks = re.split(r"\n\s*\n", prose)
    cost = (text.count("```") + text.count("~~~")) ** 2 * 10 + prose.count("[^") ** 2 + len(blocks) ** 2 // 4
    for block in blocks:
        lines = block.split("\n")
        parts = re.split(r"\n(?=[#|]| *[-*] )", block)  # headings, rows and items are each parsed on their own
        cost += sum(len(part) * len(re.findall(r"[\[<`*\\]|\b_", part)) for part in parts)
        cost += len(lines) ** 2 + len(lines) * max(line.count("|") for line in lines) * CELL_COST
    return cost <= MAX_COST


def _in_strict_form(text: str) -> str:
    """People and models write lists as GitHub reads them. Python-Markdown wants a blank line and four spaces."""
    lines: list[str] = []
    indents: list[int] = []  # of the open lists
    fence, fence_indent = "", 0
    for line in text.replace("\r\n", "\n").split("\n"):
        content = line.lstrip(" ")
        indent = len(line) - len(content)
        if fence:
            line, fence = line[min(indent, fence_indent) :], "" if content.rstrip() == fence else fence
        elif (opening := re.match(r"```+(?=[^`]*$)|~~~+", content)) and (indents or indent < 4):
            line, fence, fence_indent = content, opening[0], indent
        elif re.match(r"(?:[-*+]|\d{1,9}\.) +\S", content) and (indents or indent < 4):
            lines += [] if indents else [""]
            indents = [*(one for one in indents if one < indent), indent][:MAX_NESTING]
            line = "    " * (len(indents) - 1) + content
        elif content and indent and indents:
            line = "    " * len(indents) + content
        elif content and not (lines and lines[-1].strip()):
            indents = []
        lines.append(line)
    return "\n".join(lines)


def render(text: str, link: Callable[[str], str | None] = lambda target: None) -> SafeString:
    """`link` gives the address for a link inside the bundle, or None to leave it as text."""
    if len(text) > MAX_CHARS or not is_affordable(strict := _in_strict_form(text)):
        return format_html('<pre class="plain">{}</pre>', text)
    converter = markdown.Markdown(
        extensions=["tables", "fenced_code", "footnotes", "sane_lists", "toc"],
        extension_configs={"toc": {"baselevel": 2, "marker": ""}},
    )
    # Without these, `List<String>` stays text, and a picture is only a link to it.
    converter.preprocessors.deregister("html_block")
    for name in ("html", "image_link", "image_reference", "short_image_ref"):
        converter.inlinePatterns.deregister(name)

    def attribute(tag: str, name: str, value: str) -> str | None:
        if name == "id":
            return f"md-{value}"
        if name == "href" and value.startswith("#"):
            return f"#md-{value[1:]}"
        return link(value) if name == "href" and not re.match(r"(?i)https?://|mailto:", value) else value

    try:
        html = converter.convert(strict)
    except RecursionError:
        return format_html('<pre class="plain">{}</pre>', text)
    return mark_safe(
        nh3.clean(
            html,
            tags=TAGS,
            attributes={"*": {"id"}, "a": {"href"}, "ol": {"start"}},
            allowed_classes={"div": {"footnote"}},
            set_tag_attribute_values={tag: {"tabindex": "0"} for tag in ("pre", "table")},  # they can scroll
            attribute_filter=attribute,
            url_schemes={"http", "https", "mailto"},
        )
    )
