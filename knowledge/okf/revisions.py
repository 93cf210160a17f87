"""Makes a concept's next version. What was not changed keeps its bytes, and only what was changed is redacted."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from knowledge.okf import spec
from memories.lib.errors import Refused
from memories.lib.files import encode_like
from memories.redaction.values import MARK
from memories.text import diffs, frontmatter
from memories.text.diffs import Hunk
from memories.text.frontmatter import Document
from memories.text.strings import one_line, printable, redact_and_strip, redact_text

EXCERPT_CHARS = 300


@dataclass(frozen=True)
class Redaction:
    """A place in a new version where secret or private text was taken out."""

    field: str
    line: int | None  # in the body that is saved
    text: str  # what is saved there

    @property
    def place(self) -> str:
        if self.line:
            return f"line {self.line} of the body"
        return self.field


@dataclass(frozen=True)
class NewVersion:
    document: Document
    content: bytes  # the document, in the encoding that its file had
    event: str  # for the bundle's log
    redactions: list[Redaction]


def revise_concept(
    old: Document | None, actor: str, values: dict[str, Any], body: str | None = None, verify: bool = False
) -> NewVersion:
    """Return `old` with these frontmatter values and this body, stamped with the actor. Nothing is written.

    An empty value removes its key, and whatever is not given stays. `old` is None for a new concept.
    """
    start = old or Document()
    document = frontmatter.with_values(start, {})  # adds the frontmatter, if there is none
    changes, value_redactions = _changed_values(document, values)
    revised, body_redactions = _with_body(document, body)

    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    stamp = {"by": actor, "at": now}
    if verify:
        entry = stamp | {spec.DIGEST_KEY: spec.body_digest(revised.body)}
        changes["verified"] = [*spec.read_mappings(document, "verified"), entry]
    if old is None or revised.body != document.body:
        changes["generated"] = stamp
    revised = frontmatter.with_values(revised, changes)

    if not spec.read_text(revised, "type"):
        raise Refused("type: a concept needs one, such as Decision, Playbook or Reference.")
    content = encode_like(revised.text, like=start.original)
    if len(content) > spec.MAX_FILE_BYTES:
        raise Refused(f"A concept may be at most {spec.MAX_FILE_BYTES:,} bytes.")

    if verify:
        event = "Verification"
    elif old is None:
        event = "Creation"
    elif spec.read_status(revised) == "deprecated" and spec.read_status(old) != "deprecated":
        event = "Deprecation"
    else:
        event = "Update"
    return NewVersion(revised, content, event, value_redactions + body_redactions)


def _changed_values(document: Document, values: dict[str, Any]) -> tuple[dict[str, Any], list[Redaction]]:
    """Return the values that differ from the document's, redacted, and where they were redacted."""
    changes = {}
    redactions = []
    for key, value in values.items():
        current = _value_as_served(document, key)
        if value in (current, document.data.get(key)):
            continue
        saved, is_redacted = _redact_value(value, current)
        if saved != current:
            changes[key] = saved or None
        if is_redacted:
            redactions.append(Redaction(key, None, one_line(str(saved), EXCERPT_CHARS)))
    return changes, redactions


def _value_as_served(document: Document, key: str) -> Any:
    """Return a value in the form that the API gives out. A caller who sends that back has changed nothing."""
    if key == "tags":
        return spec.read_tags(document)
    if key == "status":
        return spec.read_text(document, key).lower()
    if key == "sources" and key in document.data:
        return spec.read_sources(document)
    if key == "stale_after":
        moment = spec.read_stale_after(document)
        if moment:
            return spec.format_moment(moment)
    return spec.read_text(document, key)


def _redact_value(value: Any, current: Any = None, key: str = "", depth: int = 0) -> tuple[Any, bool]:
    """Return a frontmatter value without its secrets, and whether it had any.

    `current` is the file's value, whose list items are left alone. `key` is the value's name in a nested mapping.
    """
    if depth > frontmatter.MAX_DEPTH:
        raise Refused(f"Values may be nested at most {frontmatter.MAX_DEPTH} deep.")
    if isinstance(value, str):
        text = redact_and_strip(value)
        # Some secrets are known only by their key, as in `password: "hunter2"`.
        if key and redact_and_strip(f'{key}: "{value}"').endswith(f'"{MARK}"'):
            text = MARK
        return text, text != printable(value).strip()

    any_redacted = False
    if isinstance(value, dict):
        mapping = {}
        for name, item in value.items():
            item, is_redacted = _redact_value(item, key=name, depth=depth + 1)
            mapping[redact_and_strip(name)] = item
            any_redacted |= is_redacted
        return mapping, any_redacted
    if isinstance(value, list):
        items = []
        for item in value:
            if not isinstance(current, list) or item not in current:
                item, is_redacted = _redact_value(item, key=key, depth=depth + 1)
                any_redacted |= is_redacted
            items.append(item)
        return items, any_redacted
    if isinstance(value, float):
        return str(value), False
    return value, False


def _with_body(document: Document, body: str | None) -> tuple[Document, list[Redaction]]:
    """Return the document with a new body, and where that was redacted. Blank lines at its ends are no change."""
    if body is None:
        return document, []
    before = diffs.split_as_browser(document.body)
    typed = diffs.split_as_browser(body)
    if "\n".join(typed).strip("\n") == "\n".join(before).strip("\n"):
        return document, []
    if before[:1] == [""] and typed[:1] != [""]:  # keep the blank line after the frontmatter
        typed.insert(0, "")
    kept = _unchanged_lines(document.body, typed)
    for index, line in enumerate(typed):
        if index not in kept:
            typed[index] = printable(line)
    new_body, redactions = _assemble_body(typed, kept, document.newline)
    closing = diffs.with_line_end(document.closing, document.newline)
    return replace(document, closing=closing, body=new_body), redactions


def _unchanged_lines(old_body: str, typed: list[str]) -> dict[int, str]:
    """Map the position of each typed line that was there before to its old text, with its old line end."""
    old = diffs.split_keeping_ends(old_body)
    origins: list[str | None] = []
    done = 0
    for hunk in diffs.diff_lines(diffs.split_as_browser(old_body), typed):
        origins += old[done : hunk.start]
        origins += [None] * len(hunk.lines)
        done = hunk.end
    origins += old[done:]
    return {index: line for index, line in enumerate(origins) if line is not None}


def _assemble_body(typed: list[str], kept: dict[int, str], newline: str) -> tuple[str, list[Redaction]]:
    """Join the kept lines as they were and the new ones redacted. Returns the body, and where it was redacted."""
    replacements = _redacted_lines(typed, kept)
    last_index = len(typed) - 1
    written: list[str] = []
    redactions = []
    for index, line in enumerate(typed):
        if index in kept and index == last_index:
            written.append(kept[index])
        elif index in kept:
            written.append(diffs.with_line_end(kept[index], newline))
        elif index not in replacements:
            written.append(line + newline)
        else:
            saved = replacements[index]
            continues_a_secret = not saved and index - 1 in replacements
            if not continues_a_secret:
                excerpt = one_line(" ".join(saved), EXCERPT_CHARS)
                redactions.append(Redaction("body", len(written) + 1, excerpt))
            written += [saved_line + newline for saved_line in saved]
    return "".join(written), redactions


def _redacted_lines(typed: list[str], kept: dict[int, str]) -> dict[int, list[str]]:
    """Map the position of each new line that holds a secret to the lines that are saved in its place."""
    replacements: dict[int, list[str]] = {}
    for hunk in _redaction_hunks(typed):
        indexes = range(hunk.start, hunk.end)
        new_indexes = [index for index in indexes if index not in kept]
        if hunk.keeps_line_count:
            for index in new_indexes:
                replacements[index] = [hunk.lines[index - hunk.start]]
        elif new_indexes:
            # The secret spans lines. The first new one takes what replaces it, and the others go.
            for index in new_indexes:
                replacements[index] = []
            is_all_new = len(new_indexes) == len(indexes)
            replacements[new_indexes[0]] = hunk.lines if is_all_new else [MARK]
    return replacements


def _redaction_hunks(typed: list[str]) -> list[Hunk]:
    """Return what redaction would change. The lines are redacted as one text, since a secret may span several."""
    redacted = redact_text("\n".join(typed)).split("\n")
    if len(redacted) != len(typed):
        return diffs.diff_lines(typed, redacted)
    hunks = []
    for index, line in enumerate(redacted):
        if line != typed[index]:
            hunks.append(Hunk(index, index + 1, [line]))
    return hunks
