"""The JSONL format of archives and exports."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.utils import timezone

from memories import bulk, files, freshness
from memories.errors import Refused
from memories.models import MAX_ID, Memory, Retraction
from memories.text import clean, headline, iso, parse_time, printable

SCHEMA_VERSION = 1
FOLDER = ".pilot/memories"
MAX_LINE_BYTES = 1 << 20
MAX_FILE_BYTES = 32 << 20
MAX_UID_CHARS = 200
MAX_TITLE_CHARS = 1000
MAX_ITEMS = 1000
MAX_ERRORS = 20
MAX_ERROR_CHARS = 2000
CACHED_NAMES = 4096
MAX_CACHED_CHARS = 200
CONFLICT_MARKER = re.compile(rb"(?:<{7}|={7}|>{7}|\|{7})(?:\s|$)")
# An object that starts like a record, for finding the whole line that was appended to a torn one.
RECORD_START = re.compile(r'\{\s*"(?:schemaVersion|uid)"')
DECODER = json.JSONDecoder(strict=False)
SCALARS = (str, int, float)

AnyLine = Memory | Retraction
Record = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    line: int
    message: str


def to_record(line: AnyLine, project: str, root: Path | None = None) -> Record:
    """With a root, as it may be published: redacted again, and with no path outside the repository."""

    def text(value: str) -> str:
        if root is None:
            return value
        value = clean(value).replace(f"{root}/", "")
        return re.sub(rf"(?<![\w.])(?:{re.escape(str(Path.home()))}|/home/[\w.-]+|/Users/[\w.-]+)(?![\w-])", "~", value)

    def paths(values: list[str]) -> list[str]:
        inside = [text(value) for value in values]
        return [path for path in inside if root is None or not path.startswith(("/", "~", "../"))]

    head = {"schemaVersion": SCHEMA_VERSION, "uid": line.uid, "project": project}
    signed = {"createdAt": iso(line.created_at), "author": line.author}
    if isinstance(line, Retraction):
        erasing = {"erase": True} if line.erase else {}
        return head | {"retracts": line.target, "reason": text(line.reason)} | signed | erasing
    content = {
        "type": line.type,
        "title": text(line.title),
        "subtitle": text(line.subtitle),
        "facts": [text(fact) for fact in line.facts],
        "narrative": text(line.narrative),
        "concepts": [text(tag) for tag in line.tags],
        "filesRead": paths(line.files_read),
        "filesModified": paths(line.files_modified),
    }
    further = {name: getattr(line, name) for name in ("agent", "branch", "commit", "supersedes", "anchors")}
    further |= {"rule": line.rule, "errors": [text(error) for error in line.errors]}
    return head | content | signed | further


def encode(record: Record) -> bytes:
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # Some readers take these for line ends.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n"


def split(content: bytes) -> list[bytes]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # what PowerShell's > writes
        content = content.decode("utf-16", "replace").encode()
    return content.splitlines()


def records(lines: Iterable[bytes]) -> Iterator[tuple[int, Record] | Problem]:
    """Each line's object with its number, or what is wrong with the line."""
    for number, raw in enumerate(lines, 1):
        if len(raw) > MAX_LINE_BYTES:
            yield Problem(number, f"longer than the limit of {MAX_LINE_BYTES:,} bytes")
        elif (raw := raw.removeprefix(codecs.BOM_UTF8).strip()) and not CONFLICT_MARKER.match(raw):
            try:
                value = DECODER.decode(raw.decode())
            except UnicodeDecodeError:
                yield Problem(number, "not UTF-8")
                yield from ((number, whole) for whole in _salvage(raw.decode(errors="replace")))
            except (ValueError, RecursionError):
                yield Problem(number, "not valid JSON")
                yield from ((number, whole) for whole in _salvage(raw.decode()))
            else:
                yield (number, value) if isinstance(value, dict) else Problem(number, "not a JSON object")


def _salvage(text: str) -> Iterator[Record]:
    for start in list(RECORD_START.finditer(text))[:10]:
        with suppress(ValueError, RecursionError):
            record, end = json.JSONDecoder().raw_decode(text, start.start())
            if "\ufffd" not in text[start.start() : end]:
                yield record


def uids(content: bytes) -> frozenset[str]:
    return frozenset(uid for entry in records(split(content)) if isinstance(entry, tuple) and (uid := uid_of(entry[1])))


def uids_in(root: Path, path: str) -> frozenset[str]:
    """Of a day file in a checkout. One that is missing or may not be read has none."""
    try:
        return uids(files.read_limited(files.below(root, path), MAX_FILE_BYTES))
    except (OSError, Refused):
        return frozenset()


def uid_of(record: Record) -> str:
    return _label(record.get("uid"), MAX_UID_CHARS + 1)


def read(lines: Iterable[bytes], name: str, private: bool = False) -> Iterator[AnyLine | Problem]:
    """Unsaved rows for the lines of a file. Only a `private` file, which its owner imports, may set ids."""
    day = re.search(r"\d{4}-\d\d-\d\d", Path(name).name)
    fallback = (day and parse_time(day[0])) or timezone.now()
    for entry in records(lines):
        if isinstance(entry, Problem):
            yield entry
            continue
        number, record = entry
        created = parse_time(written := record.get("createdAt"))
        try:
            line = from_record(record, created or fallback)
        except ValueError as error:
            yield Problem(number, str(error))
            continue
        if written not in (None, "") and not created:
            yield Problem(number, f"createdAt {_label(written, 40)!r} is unclear; took {fallback:%Y-%m-%d}")
        if private:
            line.personal = str(record.get("personal")).lower() in ("true", "1", "yes")
            if isinstance(line, Memory):
                line.pk, line.session = whole_number(record.get("id")), _label(record.get("session"), 255)
                line.everywhere = line.personal and record.get("everywhere") is True
        yield line


def from_record(record: Record, created: datetime) -> AnyLine:
    if not 0 < len(uid := uid_of(record)) <= MAX_UID_CHARS:
        raise ValueError(f"needs a uid of 1 to {MAX_UID_CHARS} characters")
    if target := _label(record.get("retracts"), MAX_UID_CHARS):
        author, reason = _label(record.get("author"), 320), _text(record.get("reason"))
        erase = record.get("erase") is True
        return Retraction(uid=uid, created_at=created, author=author, target=target, reason=reason, erase=erase)
    return memory_from(record, created)


def memory_from(record: Record, created: datetime) -> Memory:
    memory = bulk.build(
        Memory,
        uid=uid_of(record),
        created_at=created,
        author=_label(record.get("author"), 320),
        type=_label(record.get("type"), 100) or "discovery",
        title=" ".join(_text(record.get("title")).split()),
        subtitle=_text(record.get("subtitle")),
        narrative=_text(record.get("narrative")) or _text(record.get("text")),
        facts=_texts(record.get("facts")),
        tags=_names(record.get("concepts")),
        files_read=_names(record.get("filesRead")),
        files_modified=_names(record.get("filesModified")),
        agent=_label(record.get("agent"), 100),
        branch=_label(record.get("branch"), 255),
        commit=_label(record.get("commit"), 64),
        supersedes=[_label(one, MAX_UID_CHARS) for one in _items(record.get("supersedes"))],
        anchors=_anchors(record.get("anchors")),
        rule=record.get("rule") is True,
        errors=[error[:MAX_ERROR_CHARS] for error in _texts(record.get("errors"))[:MAX_ERRORS]],
    )
    if len(memory.title) > MAX_TITLE_CHARS:
        memory.title, memory.narrative = headline(memory.title), f"{memory.title}\n{memory.narrative}".strip()
    if not (title := memory.title or headline(memory.body)):
        raise ValueError("has no title, narrative or facts")
    memory.title = title
    return memory


def whole_number(value: object) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,16}", text := str(value)) and 0 < int(text) < MAX_ID else None


def _label(value: object, limit: int) -> str:
    if not isinstance(value, SCALARS):
        return ""
    return " ".join(printable(str(value)).split())[:limit]


def _text(value: object) -> str:
    if value is None or value == "":
        return ""
    if isinstance(value, list):
        return "\n".join(_texts(value))
    return clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _items(value: object) -> list[object]:
    """A list, a list written inside a string, or one bare item."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_ITEMS:
        raise ValueError(f"has a list of more than {MAX_ITEMS} items")
    return [item for item in items if item not in (None, "")]


def _texts(value: object) -> list[str]:
    if value is None or value == []:
        return []
    return [text for item in _items(value) if (text := _text(item if isinstance(item, str) else json.dumps(item)))]


def _names(value: object) -> list[str]:
    """Tags and paths. The same ones come up in line after line, so each is redacted once."""
    if isinstance(value, list) and all(isinstance(item, str) and len(item) <= MAX_CACHED_CHARS for item in value):
        return [name for item in _items(value) if (name := _clean_name(item))]
    return _texts(value)


_clean_name = lru_cache(maxsize=CACHED_NAMES)(clean)


def _anchors(value: object) -> dict[str, Any]:
    noted = list(value.items())[: freshness.MAX_FILES] if isinstance(value, dict) else []
    return {
        printable(path): {
            "hash": _label(then.get("hash"), 64),
            "names": list(
                filter(None, (_label(name, 100) for name in _items(then.get("names"))[: freshness.MAX_NAMES]))
            ),
        }
        for path, then in noted
        if isinstance(then, dict)
    }
