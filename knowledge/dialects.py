"""Python-Markdown, set up to read a concept as GitHub does, and a memory as it was written."""

import re
import string
import unicodedata
from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element

from markdown import Markdown
from markdown.blockprocessors import BlockProcessor, BlockQuoteProcessor
from markdown.inlinepatterns import (
    LINK_RE,
    InlineProcessor,
    LinkInlineProcessor,
    SimpleTagInlineProcessor,
    SimpleTextInlineProcessor,
    SubstituteTagInlineProcessor,
)
from markdown.treeprocessors import Treeprocessor
from markdown.util import AtomicString

from knowledge import marks

LONG_CELL_CHARS = 40
SLUG_CATEGORIES = ("L", "M", "N")  # in Unicode: letters, combining marks and numbers
SHARED_EXTENSIONS: dict[str, dict[str, Any]] = {
    "tables": {"use_align_attribute": True},  # the Console's policy forbids inline styles
    "pymdownx.fancylists": {"additional_ordered_styles": []},
    "pymdownx.highlight": {"use_pygments": False},
    "pymdownx.magiclink": {},
    "pymdownx.saneheaders": {},
    "pymdownx.superfences": {},
    "pymdownx.tasklist": {},
}
CONCEPT_EXTENSIONS: dict[str, dict[str, Any]] = {
    "footnotes": {},
    "pymdownx.betterem": {},
    "pymdownx.tilde": {"subscript": False},
}
# Each of these takes characters out of text that was not meant as Markdown.
LOSSY_PATTERNS = ("escape", "em_strong", "autolink", "automail", "image_link")

# Below, the number in each `register` is a priority among Python-Markdown's own processors. Higher runs earlier.


def _concept_converter() -> Markdown:
    converter = _converter(SHARED_EXTENSIONS | CONCEPT_EXTENSIONS)
    converter.ESCAPED_CHARS = list(string.punctuation)
    patterns = converter.inlinePatterns
    patterns.register(SimpleTextInlineProcessor(f"({marks.WINDOWS_PATH})"), "windows_path", 185)
    patterns.register(SimpleTextInlineProcessor(f"(){marks.COMMENT}"), "comment", 175)
    patterns.register(SubstituteTagInlineProcessor(r"\\\n", "br"), "backslash_break", 181)
    patterns.register(SubstituteTagInlineProcessor(marks.BREAK, "br"), "break", 90)
    patterns.register(SimpleTextInlineProcessor(f"({marks.CODE_LIKE})"), "code_like", 70)
    converter.treeprocessors.register(PicturesAsLinks(converter), "pictures", 15)
    converter.treeprocessors.register(UnusedFootnoteArrows(converter), "arrows", 10)
    return converter


def _memory_converter() -> Markdown:
    """Only what cannot be mistaken for code, a path or a pattern is taken as Markdown."""
    converter = _converter(SHARED_EXTENSIONS)
    blocks = converter.parser.blockprocessors
    blocks.deregister("reference")
    blocks.register(SpacedQuote(converter.parser), "quote", 20)
    patterns = converter.inlinePatterns
    for name in (*LOSSY_PATTERNS, "magic-mail"):
        patterns.deregister(name)
    patterns.register(WebLink(LINK_RE, converter), "link", 160)
    patterns.register(BreakInCell(marks.BREAK, "br"), "break", 90)
    patterns.register(Ampersand("&", converter), "entity", 80)
    patterns.register(SimpleTagInlineProcessor(marks.emphasis_pattern("**"), "strong"), "strong", 60)
    patterns.register(SimpleTagInlineProcessor(marks.emphasis_pattern("~~"), "del"), "del", 59)
    return converter


def _converter(extensions: dict[str, dict[str, Any]]) -> Markdown:
    extensions = extensions | {"toc": {"baselevel": 2, "marker": "", "slugify": Slugs()}}
    converter = Markdown(extensions=list(extensions), extension_configs=extensions)
    # Without these, `List<String>` stays text.
    converter.preprocessors.deregister("html_block")
    converter.inlinePatterns.deregister("html")
    blocks = converter.parser.blockprocessors
    blocks.deregister("blocks")  # the `///` syntax that comes with fancylists
    blocks.register(TableUnderText(converter.parser), "table_under_text", 12)
    converter.treeprocessors.register(Cells(converter), "cells", 15)
    return converter


class Slugs:
    """GitHub's ids for one text's headings. The extensions' own drop combining marks, and number repeats otherwise."""

    def __init__(self) -> None:
        self.seen: Counter[str] = Counter()

    def __call__(self, heading: str, separator: str) -> str:
        kept = filter(_is_kept_in_slug, heading.lower())
        stem = "".join(kept).replace(" ", separator)
        slug = stem
        while slug in self.seen:
            self.seen[stem] += 1
            slug = f"{stem}{separator}{self.seen[stem]}"
        self.seen[slug] = 0
        return slug


def _is_kept_in_slug(character: str) -> bool:
    return character in " -_" or unicodedata.category(character).startswith(SLUG_CATEGORIES)


class TableUnderText(BlockProcessor):
    """Ends a paragraph where a table starts."""

    HEAD = re.compile(r"\n(?=([^\n]*+\n[ |:]*+-[ |:-]*+)$)", re.MULTILINE)

    def test(self, parent: Element, block: str) -> bool:
        return self._start(parent, block) is not None

    def run(self, parent: Element, blocks: list[str]) -> None:
        block = blocks.pop(0)
        start = self._start(parent, block)
        paragraph = block[:start].rstrip()
        table = block[start:].lstrip()
        blocks[:0] = [paragraph, table]

    def _start(self, parent: Element, block: str) -> int | None:
        tables = self.parser.blockprocessors["table"]
        for head in self.HEAD.finditer(block):
            if tables.test(parent, head[1]):
                return head.end()
        return None


class Cells(Treeprocessor):
    def run(self, root: Element) -> None:
        for cell in root.iter("td"):
            text = "".join(cell.itertext())
            if len(text) > LONG_CELL_CHARS:  # a phone would squeeze it to a word on each line
                cell.set("class", "long")
            for code in cell.iter("code"):  # GitHub needs the backslash there, and does not show it
                written = code.text or ""
                code.text = AtomicString(written.replace("\\|", "|"))


class UnusedFootnoteArrows(Treeprocessor):
    """A footnote that nothing refers to is shown without the arrow that leads back."""

    def run(self, root: Element) -> None:
        references = {f"#{mark.get('id')}" for mark in root.iter("sup")}
        for paragraph in root.iterfind("div/ol/li/p"):
            for arrow in paragraph.findall("a[@class='footnote-backref']"):
                if arrow.get("href") not in references:
                    paragraph.remove(arrow)


class PicturesAsLinks(Treeprocessor):
    """Loading a picture would tell its host who is reading."""

    def run(self, root: Element) -> None:
        linked = set(root.iterfind(".//a//img"))
        for picture in list(root.iter("img")):
            address = picture.get("src", "")
            picture.text = f"Image: {picture.get('alt') or address}"
            picture.tag = "span" if picture in linked else "a"
            picture.attrib = {"href": address}


class SpacedQuote(BlockQuoteProcessor):
    """Leaves `>= 3.11` and `>>> f()` alone."""

    RE = re.compile(r"(^|\n) {0,3}>(?: |$)(.*)", re.MULTILINE)


class WebLink(LinkInlineProcessor):
    """Leaves `handlers[name](event)` alone."""

    def getLink(self, data: str, index: int) -> tuple[str, str | None, int, bool]:
        address, title, end, is_link = super().getLink(data, index)
        if not marks.WEB_ADDRESS.match(address):
            is_link = False
        return address, title, end, is_link


class BreakInCell(SubstituteTagInlineProcessor):
    ANCESTOR_EXCLUDES = ("p", "li", "h1", "h2", "h3", "h4", "h5", "h6")


class Ampersand(InlineProcessor):
    """Shows `&amp;` as those five characters."""

    def handleMatch(self, m: re.Match[str], data: str) -> tuple[str, int, int]:  # type: ignore[override]
        assert self.md
        return self.md.htmlStash.store("&amp;"), m.start(), m.end()
