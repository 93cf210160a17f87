"""Making a concept's next version. What was not changed keeps its bytes, and only what was changed is redacted."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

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


class _Storable(NamedTuple):
    value: Any
    is_redacted: bool


def revise_concept(
    old: Document | None, actor: str, values: dict[str, Any], body: str | None = None, verify: bool = False
) -> NewVersion:
    """Set these frontmatter values and the body. An empty value removes its key; what is left out stays."""
    start = old or Document()
    document = frontmatter.with_values(start, {})  # adds the frontmatter, if there is none
    changes, value_redactions = _changes(document, values)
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
    event = _event(old, revised, verify)
    return NewVersion(revised, content, event, value_redactions + body_redactions)


def _event(old: Document | None, new: Document, verify: bool) -> str:
    if verify:
        return "Verification"
    if old is None:
        return "Creation"
    if spec.read_status(new) == "deprecated" and spec.read_status(old) != "deprecated":
        return "Deprecation"
    return "Update"


def _changes(document: Document, values: dict[str, Any]) -> tuple[dict[str, Any], list[Redaction]]:
    """The values that differ from the document's, as they may be stored."""
    changes = {}
    redactions = []
    for key, value in values.items():
        present = _as_read(document, key)
        if value in (present, document.data.get(key)):
            continue
        saved = _storable(value, present)
        if saved.value != present:
            changes[key] = saved.value or None
        if saved.is_redacted:
            excerpt = one_line(str(saved.value), EXCERPT_CHARS)
            redactions.append(Redaction(key, None, excerpt))
    return changes, redactions


def _as_read(document: Document, key: str) -> Any:
    """A value as it is given to a caller, who may send it back."""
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


def _storable(value: Any, present: Any = None, key: str = "", depth: int = 0) -> _Storable:
    """A value with its secrets redacted. `key` is the name that it has in a mapping."""
    if depth > frontmatter.MAX_DEPTH:
        raise Refused(f"Values may be nested at most {frontmatter.MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return _storable_mapping(value, depth)
    if isinstance(value, list):
        return _storable_list(value, present, key, depth)
    if isinstance(value, str):
        return _storable_text(value, key)
    if isinstance(value, float):
        return _Storable(str(value), is_redacted=False)
    return _Storable(value, is_redacted=False)


def _storable_mapping(mapping: dict[str, Any], depth: int) -> _Storable:
    saved = {}
    is_redacted = False
    for key, value in mapping.items():
        item = _storable(value, key=key, depth=depth + 1)
        saved[redact_and_strip(key)] = item.value
        if item.is_redacted:
            is_redacted = True
    return _Storable(saved, is_redacted)


def _storable_list(values: list[Any], present: Any, key: str, depth: int) -> _Storable:
    """Items that are in the file already stay as they are."""
    saved = []
    is_redacted = False
    for value in values:
        if isinstance(present, list) and value in present:
            saved.append(value)
            continue
        item = _storable(value, key=key, depth=depth + 1)
        saved.append(item.value)
        if item.is_redacted:
            is_redacted = True
    return _Storable(saved, is_redacted)


def _storable_text(text: str, key: str) -> _Storable:
    saved = redact_and_strip(text)
    if key:
        # Some secrets are known only by their key, as in `password: "hunter2"`.
        with_key = redact_and_strip(f'{key}: "{text}"')
        if with_key.endswith(f'"{MARK}"'):
            saved = MARK
    return _Storable(saved, is_redacted=saved != printable(text).strip())


def _with_body(document: Document, body: str | None) -> tuple[Document, list[Redaction]]:
    if body is None:
        return document, []
    before = diffs.split_as_browser(document.body)
    typed = diffs.split_as_browser(body)
    if _trimmed(typed) == _trimmed(before):
        return document, []
    if _starts_blank(before) and not _starts_blank(typed):
        typed.insert(0, "")
    kept = _untouched(document.body, typed)
    for place, line in enumerate(typed):
        if place not in kept:
            typed[place] = printable(line)
    new_body, redactions = _written(typed, kept, document.newline)
    closing = diffs.with_line_end(document.closing, document.newline)
    return replace(document, closing=closing, body=new_body), redactions


def _trimmed(body_lines: list[str]) -> str:
    return "\n".join(body_lines).strip("\n")


def _starts_blank(body_lines: list[str]) -> bool:
    return bool(body_lines) and body_lines[0] == ""


def _untouched(old_body: str, typed: list[str]) -> dict[int, str]:
    """The old text, with its line end, of each typed line that was there before."""
    old = diffs.split_keeping_ends(old_body)
    origins: list[str | None] = []
    done = 0
    for hunk in diffs.diff_lines(diffs.split_as_browser(old_body), typed):
        origins += old[done : hunk.start]
        origins += [None] * len(hunk.lines)
        done = hunk.end
    origins += old[done:]
    return {place: line for place, line in enumerate(origins) if line is not None}


def _written(typed: list[str], kept: dict[int, str], newline: str) -> tuple[str, list[Redaction]]:
    """The body to save: the kept lines as they were, and the new ones redacted."""
    replacements = _replacements(typed, kept)
    last_place = len(typed) - 1
    written: list[str] = []
    redactions = []
    for place, line in enumerate(typed):
        if place in kept and place == last_place:
            written.append(kept[place])
        elif place in kept:
            written.append(diffs.with_line_end(kept[place], newline))
        elif place not in replacements:
            written.append(line + newline)
        else:
            saved = replacements[place]
            continues_a_secret = not saved and place - 1 in replacements
            if not continues_a_secret:
                excerpt = one_line(" ".join(saved), EXCERPT_CHARS)
                redactions.append(Redaction("body", len(written) + 1, excerpt))
            written += [saved_line + newline for saved_line in saved]
    return "".join(written), redactions


def _replacements(typed: list[str], kept: dict[int, str]) -> dict[int, list[str]]:
    """The lines to save in place of each new line that holds a secret."""
    replacements: dict[int, list[str]] = {}
    for hunk in _secrets(typed):
        places = range(hunk.start, hunk.end)
        new_places = [place for place in places if place not in kept]
        if hunk.keeps_line_count:
            for place in new_places:
                replacements[place] = [hunk.lines[place - hunk.start]]
        elif new_places:
            # The secret spans lines. The first new one takes what replaces it, and the others go.
            for place in new_places:
                replacements[place] = []
            is_all_new = len(new_places) == len(places)
            replacements[new_places[0]] = hunk.lines if is_all_new else [MARK]
    return replacements


def _secrets(typed: list[str]) -> list[Hunk]:
    """What redaction changes. It reads the whole text, since a secret may span lines."""
    redacted = redact_text("\n".join(typed)).split("\n")
    if len(redacted) != len(typed):
        return diffs.diff_lines(typed, redacted)
    found = []
    for place, line in enumerate(redacted):
        if line != typed[place]:
            found.append(Hunk(place, place + 1, [line]))
    return found
