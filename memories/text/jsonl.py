"""Reading and writing a day file's lines as JSON objects. `archives.serializers` turns those into rows."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from memories.lib import caches, files
from memories.lib.errors import Refused
from memories.text.strings import printable

ARCHIVE_FOLDER = ".pilot/memories"
MAX_LINE_BYTES = 1 << 20
MAX_FILE_BYTES = 32 << 20
MAX_UID_CHARS = 200
MAX_GLUED_RECORDS = 10
CACHED_FILES = 4096
CONFLICT_MARKER = re.compile(rb"(?:<{7}|={7}|>{7}|\|{7})(?:\s|$)")
RECORD_START = re.compile(r'\{\s*"(?:schemaVersion|uid)"')
UNICODE_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
UNDECODABLE = "\ufffd"
LENIENT_DECODER = json.JSONDecoder(strict=False)  # allows a raw tab in a string
STRICT_DECODER = json.JSONDecoder()
SCALARS = (str, int, float)

Record = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """Why a line could not be read. Lines are numbered from 1."""

    line: int
    message: str


def encode_record(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # Some readers would split the line at these characters.
    text = UNICODE_LINE_ENDS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.encode() + b"\n"


def split_lines(content: bytes) -> list[bytes]:
    """Return a file's lines in UTF-8. Invalid bytes are kept, so that they spoil only the line that they are in."""
    try:
        text = files.decode_text(content, "surrogateescape")
    except UnicodeDecodeError:  # UTF-16 that was cut inside a character, whose odd byte cannot be kept
        text = files.decode_text(content, "replace")
    return text.encode(errors="surrogateescape").splitlines()


def parse_records(lines: Iterable[bytes]) -> Iterator[tuple[int, Record] | Problem]:
    """Yield each line's number and object, or what is wrong with it. Blank lines and conflict markers are skipped."""
    for number, raw in enumerate(lines, 1):
        if len(raw) > MAX_LINE_BYTES:
            yield Problem(number, f"longer than the limit of {MAX_LINE_BYTES:,} bytes")
            continue
        if CONFLICT_MARKER.match(raw.lstrip()):
            continue
        try:
            text = files.decode_text(raw).strip()  # by line, since joined files have a byte order mark each
            if not text:
                continue
            value = LENIENT_DECODER.decode(text)
        except UnicodeDecodeError:
            yield Problem(number, "not UTF-8")
            yield from _recover_records(number, raw)
        except (ValueError, RecursionError):
            yield Problem(number, "not valid JSON")
            yield from _recover_records(number, raw)
        else:
            if isinstance(value, dict):
                yield number, value
            else:
                yield Problem(number, "not a JSON object")


def _recover_records(number: int, raw: bytes) -> Iterator[tuple[int, Record]]:
    """Yield the undamaged records in a bad line, such as one that was appended to a line that was cut short."""
    text = files.decode_text(raw, "replace")
    for start in islice(RECORD_START.finditer(text), MAX_GLUED_RECORDS):
        try:
            record, end = STRICT_DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if UNDECODABLE not in text[start.start() : end]:
            yield number, record


def short_field(value: object, limit: int) -> str:
    """Return a JSON value as one printable line of at most `limit` characters, or "" for a list, an object or null."""
    if not isinstance(value, SCALARS):
        return ""
    words = printable(str(value)).split()
    return " ".join(words)[:limit]


def record_uid(record: Record) -> str:
    """Return a record's uid. One character over the limit is kept, so that the caller can tell if it is too long."""
    return short_field(record.get("uid"), MAX_UID_CHARS + 1)


def uids_in_content(content: bytes) -> frozenset[str]:
    uids = set()
    for entry in parse_records(split_lines(content)):
        if not isinstance(entry, Problem):
            _, record = entry
            uids.add(record_uid(record))
    return frozenset(uids - {""})


def uids_in_file(root: Path, path: str) -> frozenset[str]:
    """Return the uids in a checkout's day file. A file that is missing or unsafe to read has none."""
    try:
        file = files.safe_join(root, path)
        return uids_in_content(files.read_limited(file, MAX_FILE_BYTES))
    except (OSError, Refused):
        return frozenset()


@caches.memoize(CACHED_FILES)
def cached_uids_in_file(root: Path, path: str, signature: str) -> frozenset[str]:
    """Return `uids_in_file`, reading the file again only when its signature changes."""
    return uids_in_file(root, path)
