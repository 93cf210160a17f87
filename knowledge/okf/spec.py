"""What the Open Knowledge Format's fields mean, in versions 0.1 and 0.2."""

import hashlib
import posixpath
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple
from urllib.parse import unquote

from dateutil import tz

from memories.lib.files import decode_text
from memories.text import diffs, frontmatter
from memories.text.frontmatter import Document, UnreadableDocument
from memories.text.strings import one_line
from memories.text.timestamps import parse_time

VERSION = "0.2"
INDEX = "index.md"
LOG = "log.md"
RESERVED_FILES = (INDEX, LOG)
ROOT = "."  # the path of the bundle itself
STATUSES = ("draft", "stable", "deprecated")
HUMAN_PREFIX = "human:"  # how the name of an actor who is a person starts
MAX_FILE_BYTES = 2 << 20
MAX_TITLE_CHARS = 300
MAX_LINKS = 1000

# Its groups are the fence, the language and the code.
FENCE = re.compile(r"^ {0,3}(```++|~~~++)([^\n]*+)\n(.*?)(?:^ {0,3}\1[^\n]*$|\Z)", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"`[^`\n]{1,500}+`")
# One of its groups has the target: that of `[a](<target>)`, of `[a](target)` or of `[a]: target`.
LINK = re.compile(
    r"\]\((?:<([^<>\n]{1,500})>|([^()\s]{1,500}+))(?: [^()\n]{0,200}+)?\)|^\[[^\]^][^\]\n]{0,200}+\]: +(\S{1,500})",
    re.MULTILINE,
)
EXTERNAL_TARGET = re.compile(r"[A-Za-z][\w+.-]*:|//")
FOOTNOTE = re.compile(r"\[\^([^\]\s]{1,100}+)\]")
CITATIONS = re.compile(r"^# Citations\s*$(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
LIST_ITEM = re.compile(r"^[-*] +(.+)", re.MULTILINE)


class Generated(NamedTuple):
    by: str
    at: datetime | None


def parse_file(content: bytes) -> Document:
    try:
        whole = decode_text(content)
    except UnicodeDecodeError as error:
        undecoded_bytes = len(error.object) - error.start
        line = diffs.line_number_after(decode_text(content[:-undecoded_bytes]))
        raise UnreadableDocument(line, "The file is not UTF-8.", "Save it as UTF-8.") from error
    document = frontmatter.parse_document(whole)
    document.original = content
    return document


def is_concept_path(path: str) -> bool:
    if not path.endswith(".md") or "\n" in path:
        return False
    return posixpath.basename(path) not in RESERVED_FILES


def path_to_id(path: str) -> str:
    return path.removesuffix(".md")


def as_list(value: Any) -> list[Any]:
    """For the keys that may hold one item or a list of them."""
    if isinstance(value, list):
        return value
    return [value]


def read_text(document: Document, key: str) -> str:
    value = document.data.get(key)
    if not isinstance(value, str):
        return ""
    return value.strip()


def read_title(document: Document, path: str) -> str:
    written = one_line(read_text(document, "title"), MAX_TITLE_CHARS)
    return written or path_to_id(posixpath.basename(path))


def read_tags(document: Document) -> list[str]:
    value = document.data.get("tags")
    if isinstance(value, str):
        value = value.split(",")
    found = []
    for item in as_list(value):
        if isinstance(item, str) and item.strip():
            found.append(item.strip())
    return found


def read_status(document: Document) -> str:
    return read_text(document, "status").lower() or "stable"


def read_mappings(document: Document, key: str) -> list[dict[str, Any]]:
    """A key that may hold one mapping or a list of them."""
    items = as_list(document.data.get(key))
    return [item for item in items if isinstance(item, dict)]


def read_verifications(document: Document) -> list[dict[str, Any]]:
    """Only those that say by whom count."""
    return [entry for entry in read_mappings(document, "verified") if entry.get("by")]


def is_by_a_person(entry: dict[str, Any]) -> bool:
    return str(entry["by"]).startswith(HUMAN_PREFIX)


def trust_level(document: Document) -> str:
    entries = read_verifications(document)
    if not entries:
        return "unverified"
    if any(map(is_by_a_person, entries)):
        return "human-reviewed"
    return "machine-confirmed"


def read_generated(document: Document) -> Generated:
    entries = read_mappings(document, "generated")
    entry = entries[0] if entries else {}
    actor = entry.get("by") or ""
    written = entry.get("at") or document.data.get("timestamp")
    return Generated(str(actor), parse_time(written))


def read_stale_after(document: Document) -> datetime | date | None:
    """An instant, in the offset that it was written with, or a day if it has no time."""
    written = str(document.data.get("stale_after"))
    moment = parse_time(written)
    if moment is None:
        return None
    if ":" not in written:
        return moment.date()
    return parse_instant(written) or moment


def parse_instant(written: str) -> datetime | None:
    """None unless it is an ISO 8601 time with an offset."""
    try:
        moment = datetime.fromisoformat(written.upper())
    except ValueError:
        return None
    if moment.tzinfo is None:
        return None
    return moment


def start_of_day(day: date) -> datetime:
    """In this machine's zone. The specification has instants only, so that is how a day is written."""
    offset = datetime.combine(day, time.min, tz.tzlocal()).utcoffset() or timedelta()
    return datetime.combine(day, time.min, timezone(offset))


def format_moment(moment: datetime | date) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def is_stale(stale_after: datetime | date | None) -> bool:
    if stale_after is None:
        return False
    if isinstance(stale_after, datetime):
        return datetime.now(UTC) >= stale_after
    return date.today() >= stale_after


def read_sources(document: Document) -> list[dict[str, Any]]:
    """From the frontmatter or, in 0.1, the list under `# Citations`."""
    if "sources" in document.data:
        items = as_list(document.data["sources"])
        return [as_source(item) for item in items if item]
    section = CITATIONS.search(document.markdown)
    if not section:
        return []
    return [as_source(item.strip()) for item in LIST_ITEM.findall(section[1])]


def as_source(item: Any) -> dict[str, Any]:
    """A source may be given as its resource alone."""
    if isinstance(item, dict):
        return item
    return {"resource": str(item)}


def source_resource(source: dict[str, Any]) -> str:
    return str(source.get("resource", ""))


def blank_out_code(body: str) -> str:
    """The body with its code blanked out, line for line."""
    without_blocks = FENCE.sub(_blank_lines, body)
    return INLINE_CODE.sub("``", without_blocks)


def _blank_lines(block: re.Match[str]) -> str:
    return "\n" * block[0].count("\n")


def link_targets(markdown: str) -> list[str]:
    return ["".join(groups) for groups in LINK.findall(markdown)]


def resolve_link(target: str, path: str) -> str | None:
    """The file in the bundle that a link in the file `path` names, or None if it leads elsewhere."""
    target, _, _ = target.partition("#")
    target, _, _ = target.partition("?")
    target = unquote(target)
    if not target or EXTERNAL_TARGET.match(target):
        return None
    folder = "" if target.startswith("/") else posixpath.dirname(path)
    resolved = posixpath.normpath(posixpath.join(folder, target.lstrip("/")))
    if resolved == ".." or resolved.startswith("../") or "\0" in resolved:
        return None
    return resolved


def resource_target(resource: str) -> str:
    """Version 0.1 wrote its citations as Markdown links."""
    link = LINK.search(resource)
    if link:
        return "".join(link.groups(""))
    return resource.strip()


def candidate_paths(resource: str, path: str) -> list[str]:
    """The files that a path in the frontmatter may name. Bundles also write it from the root without the slash."""
    starts = [path]
    if not resource.startswith("."):
        starts.append(INDEX)
    found = []
    for start in starts:
        resolved = resolve_link(resource, start)
        if resolved and resolved not in found:
            found.append(resolved)
    return found


def cited_paths(document: Document, path: str) -> list[list[str]]:
    """The readings of each source that names a concept."""
    found = []
    for source in read_sources(document):
        target = resource_target(source_resource(source))
        paths = candidate_paths(target, path)
        if paths and is_concept_path(paths[0]):
            found.append(paths)
    return found[:MAX_LINKS]


def linked_ids(document: Document, path: str) -> list[str]:
    """The ids of the concepts that the body links to, whether or not they exist."""
    ids = []
    for target in link_targets(blank_out_code(document.markdown)):
        resolved = resolve_link(target, path)
        if resolved and is_concept_path(resolved):
            ids.append(path_to_id(resolved))
    distinct = list(dict.fromkeys(ids))
    return distinct[:MAX_LINKS]


# JOINED: Whether a verification is still about the text that is there.

DIGEST_KEY = "body_digest"  # our own key in a `verified` entry; other readers of the format ignore it
DIGEST_CHARS = 16
RECENT_VERIFICATION = timedelta(days=1)


def body_digest(body: str) -> str:
    """The same whatever line ends a checkout gives the file."""
    text = "\n".join(diffs.split_as_browser(body)).strip("\n")
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_CHARS]


def has_changed_since_verified(document: Document) -> bool:
    """Whether the body has changed since every verification that gives the concept its trust."""
    entries = read_verifications(document)
    if not entries:
        return False
    by_people = list(filter(is_by_a_person, entries))
    deciding = by_people or entries
    return not any(_covers_current_body(entry, document) for entry in deciding)


def was_just_verified(document: Document, actor: str) -> bool:
    """Whether this actor has verified this very body, so recently that to do it again would add nothing."""
    current = body_digest(document.body)
    for entry in read_verifications(document):
        if entry["by"] != actor or entry.get(DIGEST_KEY) != current:
            continue
        moment = parse_time(entry.get("at"))
        if moment and datetime.now(UTC) - moment < RECENT_VERIFICATION:
            return True
    return False


def _covers_current_body(entry: dict[str, Any], document: Document) -> bool:
    """Whether a verification is about the current body. Another tool's has no digest, so the times decide."""
    if DIGEST_KEY in entry:
        return str(entry[DIGEST_KEY]) == body_digest(document.body)
    written = read_generated(document).at
    verified = parse_time(entry.get("at"))
    if written is None or verified is None:
        return True
    if ":" not in str(entry["at"]):
        return written.date() <= verified.date()  # a date alone stands for its whole day
    return written <= verified
