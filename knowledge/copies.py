"""Recognising a concept that was generated from a memory line, and telling whether anyone has edited it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from knowledge import okf
from knowledge.frontmatter import Document
from memories.sharing.lines import Record

NEEDED = {"schemaVersion", "uid", "type", "title", "createdAt", "author"}
LINE_KEYS = NEEDED | {"project", "subtitle", "facts", "narrative", "concepts", "filesRead", "filesModified"}
LINE_KEYS |= {"agent", "branch", "commit", "supersedes", "anchors"}
CHECKSUM = re.compile(
    r"^[ \t]*[\w-]*(?i:checksum|sha256|hash|digest)[\w-]*:[ '\"]+(?:sha256:)?([0-9a-f]{64})['\"]?\s*?\n", re.M
)
HEADINGS = r"narrative|summary|facts|concepts|files(?: read| modified)?|(?:source |original )?(?:record|memory)"


def records(document: Document) -> list[Record]:
    """Whole memory lines: as the frontmatter, under one of its keys, or in a fenced JSON block."""
    flat = {key: value for key, value in document.data.items() if key in LINE_KEYS}
    blocks = [block[3] for block in okf.FENCE.finditer(document.body) if _is_json(block)]
    found = [record for value in [flat, *document.data.values(), *blocks] for record in _within(value)]
    return list({json.dumps(record, sort_keys=True): record for record in found}.values())


def _is_json(block: re.Match[str]) -> bool:
    return block[2].strip().lower() in ("json", "jsonl", "")


def _within(value: Any) -> Iterator[Record]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        if value.keys() >= NEEDED and value.keys() & {"narrative", "facts"}:
            yield value
        else:
            yield from (record for item in value.values() if isinstance(item, dict) for record in _within(item))


def is_unchanged(document: Document, record: Record) -> bool:
    yaml = document.yaml
    if not (checksum := CHECKSUM.search(yaml)):
        return _frontmatter_agrees(document, record, "") and _body_agrees(document, record)
    whole = document.opening + yaml[: checksum.start()] + yaml[checksum.end() :] + document.closing + document.body
    if checksum[1] == _sha256(whole):
        return True
    # A checksum of the body alone says nothing about the frontmatter.
    bodies = (document.body, document.body.lstrip("\r\n"), document.body.strip())
    return checksum[1] in map(_sha256, bodies) and _frontmatter_agrees(document, record, checksum[1])


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _frontmatter_agrees(document: Document, record: Record, checksum: str) -> bool:
    between = document.yaml
    for start, end in sorted(document.spans.values(), reverse=True):
        between = between[:start] + between[end:]
    if "#" in between or re.search(r"^\s*#", document.yaml, re.MULTILINE):
        return False
    allowed: dict[str, list[Any]] = {
        "type": ["Memory", "memory", str(record["type"]).capitalize()],
        "description": [record.get("subtitle"), record.get("narrative")],
        "tags": [record.get("concepts") or []],
        "timestamp": [record["createdAt"]],
    }

    def agrees(key: str, value: Any) -> bool:
        if (key in record and value == record[key]) or value in allowed.get(key, []) or _is_record(value, record):
            return True
        if key == "generated":  # by a program, at the time of the conversion
            return isinstance(value, dict) and value.keys() <= {"by", "at"} and "human:" not in str(value.get("by"))
        if isinstance(value, dict):
            return all(agrees(*pair) for pair in value.items())
        return bool(checksum) and str(value).removeprefix("sha256:") == checksum

    return all(agrees(key, value) for key, value in document.data.items())


def _is_record(value: Any, record: Record) -> bool:
    with suppress(ValueError, RecursionError):
        return bool((json.loads(value) if isinstance(value, str) else value) == record)
    return False


def _body_agrees(document: Document, record: Record) -> bool:
    """Apart from the record and plain headings, it has the record's texts once and in order, or not at all."""
    body = okf.FENCE.sub(lambda block: "" if _is_record(block[3], record) else block[0], document.body)
    order = [line for line in _plain_lines(body) if not re.fullmatch(f"(?:{HEADINGS}):?", line, re.IGNORECASE)]
    said = Counter(order)

    def lines_of(*keys: str) -> Counter[str]:
        values = [
            item for key in keys for item in (record[key] if isinstance(record.get(key), list) else [record.get(key)])
        ]
        return Counter(line for value in values if value for line in _plain_lines(str(value)))

    if not said - lines_of("title"):
        return True
    in_order = all(
        [line for line in dict.fromkeys(order) if line in part] == list(part)
        for part in map(lines_of, ("narrative", "facts"))
    )
    if lines_of("narrative", "facts") - said or not in_order:
        return False
    left = said - lines_of("narrative", "facts")
    for key in ("title", "subtitle", "filesRead", "filesModified", "concepts"):
        if not lines_of(key) - left:  # a list is there whole, or not at all
            left -= lines_of(key)
    return not left


def _plain_lines(text: str) -> list[str]:
    stripped = (re.sub(r"^(?:#{1,6}|[-*]) +(?:`([^` ]+)`$)?", r"\1", line.strip()) for line in text.splitlines())
    return [line for line in stripped if line]
