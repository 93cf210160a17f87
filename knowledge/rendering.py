"""Markdown from models and coworkers, as HTML that can do nothing."""

import re
from collections.abc import Callable

import markdown
import nh3
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

# Python-Markdown takes quadratic time on unbalanced marks, so the cost is estimated first.
MAX_CHARS = 200_000
MAX_COST = 3_000_000
MAX_INDENT = 60
TAGS = {
    *("a", "blockquote", "br", "code", "div", "em", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "p", "pre"),
    *("strong", "sup", "table", "tbody", "td", "th", "thead", "tr", "ul"),
}


def is_affordable(text: str) -> bool:
    if len(text) > MAX_CHARS or re.search(rf"^(?:[>*+ \t-]|\d+\.){{{MAX_INDENT}}}.*\w", text, re.MULTILINE):
        return False
    cost = text.count("```") ** 2 * 10 + text.count("[^") ** 2
    for block in re.split(r"\n\s*\n", text):
        lines = block.split("\n")
        is_rows = all(line.lstrip().startswith(("|", "- ", "* ")) for line in lines)  # each is parsed on its own
        cost += sum(len(part) * len(re.findall(r"[\[<`*\\]|\b_", part)) for part in (lines if is_rows else [block]))
        cost += len(lines) ** 2
    return cost <= MAX_COST


def render(text: str, link: Callable[[str], str | None] = lambda target: None) -> SafeString:
    """`link` gives the address for a link inside the bundle, or None to leave it as text."""
    if not is_affordable(text):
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
        html = converter.convert(text)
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
