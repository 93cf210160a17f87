"""What the Open Knowledge Format's fields mean, in versions 0.1 and 0.2.

Files are often written by hand, so each `read_` function gives a default for a value that it cannot use. It is
`validation` that tells the user about such values.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator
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
PATH_KEYS = ("resource", "computation")  # at any depth of the frontmatter, these may name a file
HUMAN_PREFIX = "human:"  # how the name of an actor who is a person starts
MAX_FILE_BYTES = 2 << 20
MAX_TITLE_CHARS = 300
MAX_LINKS = 1000
DIGEST_KEY = "body_digest"  # our own key in a `verified` entry; other readers of the format ignore it
DIGEST_CHARS = 16
RECENT_VERIFICATION = timedelta(days=1)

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
    """Decode and parse a file, keeping its bytes in `original`. Raises UnreadableDocument with the faulty line."""
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        undecoded_bytes = len(error.object) - error.start
        line = diffs.line_number_after(decode_text(content[:-undecoded_bytes]))
        raise UnreadableDocument(line, "The file is not UTF-8.", "Save it as UTF-8.") from error
    document = frontmatter.parse_document(text)
    document.original = content
    return document


def is_concept_path(path: str) -> bool:
    if not path.endswith(".md") or "\n" in path:
        return False
    return posixpath.basename(path) not in RESERVED_FILES


def path_to_id(path: str) -> str:
    return path.removesuffix(".md")


def as_list(value: Any) -> list[Any]:
    """Wrap a lone value in a list. Several keys may hold either one item or a list of them."""
    if isinstance(value, list):
        return value
    return [value]


def read_text(document: Document, key: str) -> str:
    value = document.data.get(key)
    if not isinstance(value, str):
        return ""
    return value.strip()


def read_title(document: Document, path: str) -> str:
    """Return the title, or else the file's name."""
    written = one_line(read_text(document, "title"), MAX_TITLE_CHARS)
    return written or path_to_id(posixpath.basename(path))


def read_tags(document: Document) -> list[str]:
    """Return the tags, which may be written as a list or as names between commas."""
    value = document.data.get("tags")
    if isinstance(value, str):
        value = value.split(",")
    tags = [item.strip() for item in as_list(value) if isinstance(item, str)]
    return [tag for tag in tags if tag]


def read_status(document: Document) -> str:
    return read_text(document, "status").lower() or "stable"


def read_mappings(document: Document, key: str) -> list[dict[str, Any]]:
    """Return the mappings under a key that may hold one or a list of them."""
    items = as_list(document.data.get(key))
    return [item for item in items if isinstance(item, dict)]


def read_generated(document: Document) -> Generated:
    """Return who wrote the concept and when. Version 0.1 has only a `timestamp`."""
    entries = read_mappings(document, "generated")
    entry = entries[0] if entries else {}
    actor = entry.get("by") or ""
    written = entry.get("at") or document.data.get("timestamp")
    return Generated(str(actor), parse_time(written))


def read_stale_after(document: Document) -> datetime | date | None:
    """Return `stale_after` as an instant in the offset that it was written with, or as a date if it has no time."""
    written = str(document.data.get("stale_after"))
    moment = parse_time(written)
    if moment is None:
        return None
    if ":" not in written:
        return moment.date()
    return parse_instant(written) or moment


def is_stale(stale_after: datetime | date | None) -> bool:
    if stale_after is None:
        return False
    if isinstance(stale_after, datetime):
        return datetime.now(UTC) >= stale_after
    return date.today() >= stale_after


def parse_instant(written: str) -> datetime | None:
    """Parse an ISO 8601 time with an offset. Returns None for any other text."""
    try:
        moment = datetime.fromisoformat(written.upper())
    except ValueError:
        return None
    if moment.tzinfo is None:
        return None
    return moment


def start_of_day(day: date) -> datetime:
    """Return a day's midnight in this machine's zone. It is saved for a typed date, as the format has only instants."""
    offset = datetime.combine(day, time.min, tz.tzlocal()).utcoffset() or timedelta()
    return datetime.combine(day, time.min, timezone(offset))


def format_moment(moment: datetime | date) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _read_verifications(document: Document) -> list[dict[str, Any]]:
    """Return the `verified` entries that name their verifier. The others do not count."""
    return [entry for entry in read_mappings(document, "verified") if entry.get("by")]


def _is_by_a_person(entry: dict[str, Any]) -> bool:
    return str(entry["by"]).startswith(HUMAN_PREFIX)


def trust_level(document: Document) -> str:
    entries = _read_verifications(document)
    if not entries:
        return "unverified"
    if any(map(_is_by_a_person, entries)):
        return "human-reviewed"
    return "machine-confirmed"


def has_changed_since_verified(document: Document) -> bool:
    """Whether the body has changed since every verification. If any is a person's, those of programs are ignored."""
    entries = _read_verifications(document)
    if not entries:
        return False
    by_people = list(filter(_is_by_a_person, entries))
    deciding = by_people or entries
    return not any(_covers_current_body(entry, document) for entry in deciding)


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


def was_just_verified(document: Document, actor: str) -> bool:
    """Whether this actor has verified the current body so recently that a second entry would add nothing."""
    current = body_digest(document.body)
    for entry in _read_verifications(document):
        if entry["by"] != actor or entry.get(DIGEST_KEY) != current:
            continue
        moment = parse_time(entry.get("at"))
        if moment and datetime.now(UTC) - moment < RECENT_VERIFICATION:
            return True
    return False


def body_digest(body: str) -> str:
    """Hash a body, with the same result whatever line ends a checkout gives the file."""
    text = "\n".join(diffs.split_as_browser(body)).strip("\n")
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_CHARS]


def read_sources(document: Document) -> list[dict[str, Any]]:
    """Return the frontmatter's sources or, as in version 0.1, the items under `# Citations`."""
    if "sources" in document.data:
        items = as_list(document.data["sources"])
        return [as_source(item) for item in items if item]
    section = CITATIONS.search(document.markdown)
    if not section:
        return []
    return [as_source(item.strip()) for item in LIST_ITEM.findall(section[1])]


def as_source(item: Any) -> dict[str, Any]:
    """Return a source as a mapping. It may have been given as its resource alone."""
    if isinstance(item, dict):
        return item
    return {"resource": str(item)}


def source_resource(source: dict[str, Any]) -> str:
    return str(source.get("resource", ""))


def resource_target(resource: str) -> str:
    """Return the URL or path in a source's resource, which version 0.1 wrote as a Markdown link."""
    link = LINK.search(resource)
    if link:
        return "".join(link.groups(""))
    return resource.strip()


def cited_paths(document: Document, path: str) -> list[list[str]]:
    """Return the candidate paths of each source, or other value in the frontmatter, that names a concept."""
    others = {key: value for key, value in document.data.items() if key not in ("sources", "generated", "verified")}
    citations = []
    for resource in [*map(source_resource, read_sources(document)), *_named_resources(others)]:
        paths = candidate_paths(resource_target(resource), path)
        if paths and is_concept_path(paths[0]):
            citations.append(paths)
    return citations[:MAX_LINKS]


def _named_resources(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            if key in PATH_KEYS and isinstance(item, str):
                yield item
            yield from _named_resources(item)


def candidate_paths(resource: str, path: str) -> list[str]:
    """Return the bundle paths that a resource in the frontmatter of `path` may name, the likeliest first.

    It should be relative to that file, but published bundles also write it from the root with no leading slash.
    """
    starts = [path]
    if not resource.startswith("."):
        starts.append(INDEX)
    candidates = []
    for start in starts:
        resolved = resolve_link(resource, start)
        if resolved and resolved not in candidates:
            candidates.append(resolved)
    return candidates


def linked_ids(document: Document, path: str) -> list[str]:
    """Return the ids of the concepts that the body links to, whether or not they exist."""
    from memories.text import markdown_html  # not at the top: it takes 3 MB, and only a changed concept needs it

    ids = []
    for target in markdown_html.concept_link_targets(document.markdown):
        resolved = resolve_link(target, path)
        if resolved and is_concept_path(resolved):
            ids.append(path_to_id(resolved))
    distinct = list(dict.fromkeys(ids))
    return distinct[:MAX_LINKS]


def link_targets(markdown: str) -> list[str]:
    return ["".join(groups) for groups in LINK.findall(markdown)]


def resolve_link(target: str, path: str) -> str | None:
    """Return the bundle path that a link in the file `path` names, or None if it leads out of the bundle."""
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


def blank_out_code(body: str) -> str:
    """Remove code blocks and inline code from Markdown, keeping every other line at its number."""
    without_blocks = FENCE.sub(lambda block: "\n" * block[0].count("\n"), body)
    return INLINE_CODE.sub("``", without_blocks)
