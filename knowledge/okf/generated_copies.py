"""Recognises a concept that a converter generated from a memory line, and tells whether anyone has edited it.

An unedited copy is deleted by `concepts.recovery`, so whatever the record does not explain counts as an edit.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from knowledge.okf import spec
from memories.text import diffs
from memories.text.frontmatter import Document
from memories.text.jsonl import Record

REQUIRED_KEYS = {"schemaVersion", "uid", "type", "title", "createdAt", "author"}
LINE_KEYS = REQUIRED_KEYS | {"project", "subtitle", "facts", "narrative", "concepts", "filesRead", "filesModified"}
LINE_KEYS |= {"agent", "branch", "commit", "supersedes", "anchors"}
JSON_LANGUAGES = ("json", "jsonl", "")
# The record's texts that a copy's body must have, and those that it may have.
REQUIRED_TEXTS = ("narrative", "facts")
OPTIONAL_TEXTS = ("title", "subtitle", "filesRead", "filesModified", "concepts")

CHECKSUM = re.compile(
    r"^[ \t]*[\w-]*(?i:checksum|sha256|hash|digest)[\w-]*:[ '\"]+(?:sha256:)?([0-9a-f]{64})['\"]?\s*?\n", re.M
)
HEADINGS = r"narrative|summary|facts|concepts|files(?: read| modified)?|(?:source |original )?(?:record|memory)"
HEADING_LINE = re.compile(f"(?:{HEADINGS}):?", re.IGNORECASE)
COMMENT_LINE = re.compile(r"^\s*#", re.MULTILINE)
# The mark of a heading or a list item. If the rest of the line is one word in backticks, that word is the group.
LINE_MARK = re.compile(r"^(?:#{1,6}|[-*]) +(?:`([^` ]+)`$)?")


def embedded_records(document: Document) -> list[Record]:
    """Return the whole memory records in a concept: as its frontmatter, under a key, or in a fenced JSON block."""
    flat = {key: value for key, value in document.data.items() if key in LINE_KEYS}
    candidates = [flat, *document.data.values()]
    for _, language, code in spec.FENCE.findall(document.markdown):
        if language.strip().lower() in JSON_LANGUAGES:
            candidates.append(code)

    distinct = {}
    for candidate in candidates:
        for record in _records_within(candidate):
            distinct[json.dumps(record, sort_keys=True)] = record
    return list(distinct.values())


def _records_within(value: Any) -> Iterator[Record]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, dict):
        return
    has_text = "narrative" in value or "facts" in value
    if has_text and value.keys() >= REQUIRED_KEYS:
        yield value
        return
    for item in value.values():
        if isinstance(item, dict):
            yield from _records_within(item)


def is_unedited_copy(document: Document, record: Record) -> bool:
    """Whether the file matches its own checksum or, if it has none, says nothing that the record does not."""
    checksum_line = CHECKSUM.search(diffs.cr_to_lf(document.yaml))
    if not checksum_line:
        return _frontmatter_agrees(document, record, checksum="") and _body_agrees(document, record)

    checksum = checksum_line[1]
    start, end = checksum_line.span()
    other_yaml = document.yaml[:start] + document.yaml[end:]
    body = document.body
    if checksum == _sha256(document.opening + other_yaml + document.closing + body):
        return True
    for hashed_text in (body, body.lstrip("\r\n"), body.strip()):
        if checksum == _sha256(hashed_text):
            # A checksum of the body alone says nothing about the frontmatter.
            return _frontmatter_agrees(document, record, checksum)
    return False


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _frontmatter_agrees(document: Document, record: Record, checksum: str) -> bool:
    """Whether the frontmatter has no comment, and only values that come from the record."""
    between_values = document.yaml
    for start, end in sorted(document.spans.values(), reverse=True):
        between_values = between_values[:start] + between_values[end:]
    if "#" in between_values or COMMENT_LINE.search(diffs.cr_to_lf(document.yaml)):
        return False
    return all(_value_agrees(key, value, record, checksum) for key, value in document.data.items())


def _value_agrees(key: str, value: Any, record: Record, checksum: str) -> bool:
    """Whether a converter could have written this frontmatter value, given only the record."""
    # What converters put under the format's own keys.
    derived: dict[str, list[Any]] = {
        "type": ["Memory", "memory", str(record["type"]).capitalize()],
        "description": [record.get("subtitle"), record.get("narrative")],
        "tags": [record.get("concepts") or []],
        "timestamp": [record["createdAt"]],
    }
    if key in record and value == record[key]:
        return True
    if value in derived.get(key, []) or _is_record(value, record):
        return True
    if key == "generated":
        is_stamp = isinstance(value, dict) and value.keys() <= {"by", "at"}
        return is_stamp and spec.HUMAN_PREFIX not in str(value.get("by"))
    if isinstance(value, dict):
        return all(_value_agrees(name, item, record, checksum) for name, item in value.items())
    return bool(checksum) and str(value).removeprefix("sha256:") == checksum


def _is_record(value: Any, record: Record) -> bool:
    try:
        if isinstance(value, str):
            value = json.loads(value)
        return bool(value == record)
    except (ValueError, RecursionError):
        return False


def _body_agrees(document: Document, record: Record) -> bool:
    """Whether the body has only the record's texts, each once and in order, or only its title.

    A code block that holds the record itself is ignored, and so are the headings that converters add.
    """
    body = spec.FENCE.sub(lambda block: "" if _is_record(block[3], record) else block[0], document.markdown)
    in_body = Counter(line for line in _plain_lines(body) if not HEADING_LINE.fullmatch(line))
    if in_body <= _record_lines(record, "title"):
        return True

    required: Counter[str] = Counter()
    for key in REQUIRED_TEXTS:
        expected = _record_lines(record, key)
        in_body_order = [line for line in in_body if line in expected]
        if in_body_order != list(expected):
            return False
        required += expected
    if not required <= in_body:
        return False

    unexplained = in_body - required
    for key in OPTIONAL_TEXTS:
        expected = _record_lines(record, key)
        if expected <= unexplained:  # a list is there whole, or not at all
            unexplained -= expected
    return not unexplained


def _record_lines(record: Record, key: str) -> Counter[str]:
    """Count the lines of the text, or list of texts, under one of a record's keys."""
    lines: Counter[str] = Counter()
    for value in spec.as_list(record.get(key)):
        if value:
            lines.update(_plain_lines(str(value)))
    return lines


def _plain_lines(text: str) -> list[str]:
    """Return the lines that are not blank, without the marks of headings and list items."""
    lines = [LINE_MARK.sub(r"\1", line.strip()) for line in text.splitlines()]
    return [line for line in lines if line]
