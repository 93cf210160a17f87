"""Making a concept's next version. What was not changed keeps its bytes, and only what was changed is redacted."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from knowledge import frontmatter, lines, okf, verifying
from knowledge.frontmatter import Document
from knowledge.lines import Hunk
from memories.errors import Refused
from memories.redaction import MARK
from memories.text import clean, one_line, printable, scrub

EXCERPT_CHARS = 300


@dataclass(frozen=True)
class Redaction:
    field: str
    line: int | None  # in the body that is saved
    text: str  # what is saved there

    @property
    def place(self) -> str:
        return f"line {self.line} of the body" if self.line else self.field


@dataclass(frozen=True)
class Revised:
    document: Document
    event: str  # for the bundle's log
    redactions: list[Redaction]

    @property
    def content(self) -> bytes:
        return self.document.text.encode()


def revise(
    old: Document | None, actor: str, values: dict[str, Any], body: str | None = None, verify: bool = False
) -> Revised:
    """Set these frontmatter values and the body. An empty value removes its key; what is left out stays."""
    document = frontmatter.with_values(old or Document(), {})
    changes, redactions = _changes(document, values)
    revised, in_body = _with_body(document, body)
    stamp = {"by": actor, "at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    if verify:
        entry = stamp | {verifying.DIGEST_KEY: verifying.digest(revised.body)}
        changes["verified"] = [*okf.mappings(document, "verified"), entry]
    if old is None or revised.body != document.body:
        changes["generated"] = stamp
    revised = frontmatter.with_values(revised, changes)
    if not okf.text(revised, "type"):
        raise Refused("type: a concept needs one, such as Decision, Playbook or Reference.")
    if len(revised.text.encode()) > okf.MAX_FILE_BYTES:
        raise Refused(f"A concept may be at most {okf.MAX_FILE_BYTES:,} bytes.")
    return Revised(revised, _event(old, revised, verify), redactions + in_body)


def _event(old: Document | None, new: Document, verify: bool) -> str:
    if verify:
        return "Verification"
    if old is None:
        return "Creation"
    return "Deprecation" if okf.status(new) == "deprecated" != okf.status(old) else "Update"


def _changes(document: Document, values: dict[str, Any]) -> tuple[dict[str, Any], list[Redaction]]:
    changes, redactions = {}, []
    for key, value in values.items():
        present = _as_read(document, key)
        if value in (present, document.data.get(key)):
            continue
        saved, is_redacted = _cleaned(value, present)
        if saved != present:
            changes[key] = saved or None
        if is_redacted:
            redactions.append(Redaction(key, None, one_line(str(saved), EXCERPT_CHARS)))
    return changes, redactions


def _as_read(document: Document, key: str) -> Any:
    """A value as it is given to a caller, who may send it back."""
    if key == "tags":
        return okf.tags(document)
    if key == "status":
        return okf.text(document, key).lower()
    if key == "stale_after" and (moment := okf.stale_after(document)):
        return okf.spelled(moment)
    if key == "sources" and key in document.data:
        return okf.sources(document)
    return okf.text(document, key)


def _cleaned(value: Any, present: Any, key: str = "", depth: int = 0) -> tuple[Any, bool]:
    """What may be stored of a value, and whether any of it was redacted. Items that are there already stay."""
    if depth > frontmatter.MAX_DEPTH:
        raise Refused(f"Values may be nested at most {frontmatter.MAX_DEPTH} deep.")
    if isinstance(value, dict):
        pairs = {clean(name): _cleaned(item, None, name, depth + 1) for name, item in value.items()}
        return {name: item for name, (item, _) in pairs.items()}, any(redacted for _, redacted in pairs.values())
    if isinstance(value, list):
        known = present if isinstance(present, list) else []
        items = [(item, False) if item in known else _cleaned(item, None, key, depth + 1) for item in value]
        return [item for item, _ in items], any(redacted for _, redacted in items)
    if isinstance(value, float):
        return str(value), False
    if not isinstance(value, str):
        return value, False
    is_secret = key and clean(f'{key}: "{value}"').endswith(f'"{MARK}"')  # one that only its key gives away
    saved = MARK if is_secret else clean(value)
    return saved, saved != printable(value).strip()


def _with_body(document: Document, body: str | None) -> tuple[Document, list[Redaction]]:
    if body is None:
        return document, []
    before, typed = lines.of(document.body), lines.of(body)
    if "\n".join(typed).strip("\n") == "\n".join(before).strip("\n"):
        return document, []
    if before[:1] == [""] and typed[:1] != [""]:
        typed.insert(0, "")
    kept = _untouched(document.body, typed)
    typed = [line if place in kept else printable(line) for place, line in enumerate(typed)]
    replacements = _replacements(typed, kept)
    written: list[str] = []
    redactions = []
    for place, line in enumerate(typed):
        if place in kept:
            is_unended = not kept[place].endswith(("\n", "\r")) and place < len(typed) - 1
            written.append(kept[place] + document.newline if is_unended else kept[place])
            continue
        saved = replacements.get(place, [line])
        if place in replacements and (saved or place - 1 not in replacements):
            redactions.append(Redaction("body", len(written) + 1, one_line(" ".join(saved), EXCERPT_CHARS)))
        written += [one + document.newline for one in saved]
    closing = document.closing if document.closing.endswith("\n") else document.closing + document.newline
    return replace(document, closing=closing, body="".join(written)), redactions


def _untouched(old_body: str, typed: list[str]) -> dict[int, str]:
    """The old text, with its line end, of each typed line that was there before."""
    old = lines.with_ends(old_body)
    origins: list[str | None] = []
    done = 0
    for hunk in lines.hunks(lines.of(old_body), typed):
        origins += old[done : hunk.start]
        origins += [None] * len(hunk.lines)
        done = hunk.end
    origins += old[done:]
    return {place: line for place, line in enumerate(origins) if line is not None}


def _replacements(typed: list[str], kept: dict[int, str]) -> dict[int, list[str]]:
    """What is saved for each new line that holds a secret. The whole text is read, since one may span lines."""
    scrubbed = scrub("\n".join(typed)).split("\n")
    if len(scrubbed) == len(typed):
        found = [Hunk(place, place + 1, [line]) for place, line in enumerate(scrubbed) if line != typed[place]]
    else:
        found = lines.hunks(typed, scrubbed)
    replacements: dict[int, list[str]] = {}
    for hunk in found:
        new = [place for place in range(hunk.start, hunk.end) if place not in kept]
        if len(hunk.lines) == hunk.end - hunk.start:
            replacements |= {place: [hunk.lines[place - hunk.start]] for place in new}
        elif new:
            is_all_new = len(new) == hunk.end - hunk.start
            replacements |= {place: [] for place in new}
            replacements[new[0]] = hunk.lines if is_all_new else [MARK]
    return replacements
