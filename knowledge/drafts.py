"""A concept as the text of a form's fields, and merging two people's changes to it."""

import re
from dataclasses import dataclass
from typing import Any

from knowledge.okf import spec
from memories.text import diffs
from memories.text.frontmatter import Document

FRONTMATTER_FIELDS = ("type", "title", "description", "tags", "status", "stale_after")


@dataclass(frozen=True)
class Draft:
    type: str = ""
    title: str = ""
    description: str = ""
    tags: str = ""
    status: str = "stable"
    stale_after: str = ""
    body: str = ""


@dataclass(frozen=True)
class Clash:
    """A place that both people changed, each in their own way."""

    field: str
    mine: list[str]
    theirs: list[str]


def to_draft(document: Document) -> Draft:
    tags = ", ".join(spec.read_tags(document))
    stale_after = str(document.data.get("stale_after") or "")
    return Draft(
        type=_on_one_line(spec.read_text(document, "type")),
        title=_on_one_line(spec.read_text(document, "title")),
        description=_on_one_line(spec.read_text(document, "description")),
        tags=_on_one_line(tags),
        status=_on_one_line(spec.read_status(document)),
        stale_after=_on_one_line(stale_after),
        body=diffs.join_lines(diffs.split_as_browser(document.body), "\n"),
    )


def _on_one_line(text: str) -> str:
    """A browser drops the line ends from a field, which would look like a change."""
    return re.sub(r"[\r\n]+", " ", text).strip()


def changed_values(document: Document, draft: Draft) -> dict[str, Any]:
    """The frontmatter values in which the draft differs from the document."""
    before = to_draft(document)
    values: dict[str, Any] = {}
    for key in FRONTMATTER_FIELDS:
        typed = getattr(draft, key)
        if typed != getattr(before, key):
            values[key] = typed
    if "tags" in values:
        values["tags"] = _split_tags(draft.tags, spec.read_tags(document))
    return values


def _split_tags(text: str, present: list[str]) -> list[str]:
    """Split at commas, except inside a tag that the concept already has."""
    patterns = [re.escape(tag) for tag in present if "," in tag]
    patterns.append("[^,]*")
    any_tag = "|".join(patterns)
    tags = re.findall(rf"\s*({any_tag})\s*(?:,|\Z)", text)
    return [tag.strip() for tag in tags if tag.strip()]


def merge_drafts(base: Draft | None, mine: Draft, theirs: Draft) -> tuple[Draft, list[Clash]]:
    """Both people's changes, and mine where they clash. Without the base, every difference is a clash."""
    merged = {}
    clashes = []
    for key in FRONTMATTER_FIELDS:
        base_text = getattr(base, key, None)
        my_text = getattr(mine, key)
        their_text = getattr(theirs, key)
        if my_text == base_text:
            merged[key] = their_text
            continue
        merged[key] = my_text
        if their_text not in (base_text, my_text):
            clashes.append(Clash(key, [my_text], [their_text]))
    if base is None:
        clashes += _differences_as_clashes("body", mine.body, theirs.body)
        return mine, clashes
    body, body_clashes = _merge_bodies(base.body, mine.body, theirs.body)
    return Draft(**merged, body=body), clashes + body_clashes


def _differences_as_clashes(field: str, mine: str, theirs: str) -> list[Clash]:
    my_lines = _inner_lines(mine)
    their_lines = _inner_lines(theirs)
    clashes = []
    for hunk in diffs.diff_lines(their_lines, my_lines):
        replaced = their_lines[hunk.start : hunk.end]
        clashes.append(Clash(field, hunk.lines, replaced))
    return clashes


def _merge_bodies(base: str, mine: str, theirs: str) -> tuple[str, list[Clash]]:
    my_lines = _inner_lines(mine)
    merged, overlaps = diffs.merge_lines(_inner_lines(base), my_lines, _inner_lines(theirs))
    clashes = [Clash("body", overlap.mine, overlap.theirs) for overlap in overlaps]
    if merged == my_lines:
        return mine, clashes
    leading_newlines = theirs.removesuffix(theirs.lstrip("\n"))
    trailing_newlines = theirs.removeprefix(theirs.rstrip("\n"))
    return leading_newlines + "\n".join(merged) + trailing_newlines, clashes


def _inner_lines(text: str) -> list[str]:
    """Blank lines at either end do not count as a change."""
    return diffs.split_as_browser(text.strip("\r\n"))
