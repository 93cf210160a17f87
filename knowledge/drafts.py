"""A concept as the text of a form's fields, and what becomes of two people's changes to it."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from knowledge import lines, okf
from knowledge.frontmatter import Document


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


def of(document: Document) -> Draft:
    return Draft(
        type=_on_one_line(okf.text(document, "type")),
        title=_on_one_line(okf.text(document, "title")),
        description=_on_one_line(okf.text(document, "description")),
        tags=_on_one_line(", ".join(okf.tags(document))),
        status=_on_one_line(okf.status(document)),
        stale_after=_on_one_line(str(document.data.get("stale_after") or "")),
        body="".join(line + "\n" for line in lines.of(document.body)),
    )


def _on_one_line(text: str) -> str:
    """A browser drops the line ends from a field, which would look like a change."""
    return re.sub(r"[\r\n]+", " ", text).strip()


def changed_values(document: Document, draft: Draft) -> dict[str, Any]:
    """The frontmatter values in which the draft differs from the document."""
    before = asdict(of(document))
    values: dict[str, Any] = {key: text for key, text in asdict(draft).items() if key != "body" and text != before[key]}
    if "tags" in values:
        values["tags"] = _tags(draft.tags, okf.tags(document))
    return values


def _tags(text: str, present: list[str]) -> list[str]:
    """Commas part them, except in a tag that was there with its comma."""
    whole = [re.escape(tag) for tag in present if "," in tag]
    tags = re.findall(rf"\s*({'|'.join([*whole, '[^,]*'])})\s*(?:,|\Z)", text)
    return [tag.strip() for tag in tags if tag.strip()]


def merge(base: Draft | None, mine: Draft, theirs: Draft) -> tuple[Draft, list[Clash]]:
    """Both people's changes, and mine where they clash. Without the base, every difference is a clash."""
    merged, clashes = {}, []
    for key, my_text in asdict(mine).items():
        if key == "body":
            continue
        base_text, their_text = getattr(base, key, None), getattr(theirs, key)
        merged[key] = their_text if my_text == base_text else my_text
        if their_text not in (base_text, merged[key]):
            clashes.append(Clash(key, [my_text], [their_text]))
    if base is None:
        return mine, clashes + differences("body", mine.body, theirs.body)
    body, in_body = _merge_bodies(base.body, mine.body, theirs.body)
    return Draft(**merged, body=body), clashes + in_body


def differences(field: str, mine: str, theirs: str) -> list[Clash]:
    their_lines = _inner_lines(theirs)
    found = lines.hunks(their_lines, _inner_lines(mine))
    return [Clash(field, hunk.lines, their_lines[hunk.start : hunk.end]) for hunk in found]


def _merge_bodies(base: str, mine: str, theirs: str) -> tuple[str, list[Clash]]:
    merged, overlaps = lines.merge(_inner_lines(base), _inner_lines(mine), _inner_lines(theirs))
    clashes = [Clash("body", overlap.mine, overlap.theirs) for overlap in overlaps]
    if merged == _inner_lines(mine):
        return mine, clashes
    leading = theirs[: len(theirs) - len(theirs.lstrip("\n"))]
    trailing = theirs[len(theirs.rstrip("\n")) :]
    return leading + "\n".join(merged) + trailing, clashes


def _inner_lines(text: str) -> list[str]:
    """Blank lines at either end are nobody's change."""
    return lines.of(text.strip("\r\n"))
