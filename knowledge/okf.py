"""What the Open Knowledge Format's fields mean, in versions 0.1 and 0.2."""

import posixpath
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import unquote

from knowledge import frontmatter
from knowledge.frontmatter import Document, Unreadable
from memories.text import one_line, parse_time

VERSION = "0.2"
RESERVED = ("index.md", "log.md")
ROOT = "."  # the path of the bundle itself
STATUSES = ("draft", "stable", "deprecated")
MAX_FILE_BYTES = 2 << 20
MAX_LINKS = 1000
FENCE = re.compile(r"^ {0,3}(```++|~~~++)([^\n]*+)\n(.*?)(?:^ {0,3}\1[^\n]*$|\Z)", re.MULTILINE | re.DOTALL)
LINK = re.compile(
    r"\]\((?:<([^<>\n]{1,500})>|([^()\s]{1,500}+))(?: [^()\n]{0,200}+)?\)|^\[[^\]^][^\]\n]{0,200}+\]: +(\S{1,500})",
    re.MULTILINE,
)
FOOTNOTE = re.compile(r"\[\^([^\]\s]{1,100}+)\]")


def decode(content: bytes) -> Document:
    try:
        return frontmatter.parse(content.decode())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "The file is not UTF-8.", "Save it as UTF-8.") from error


def is_concept(path: str) -> bool:
    return path.endswith(".md") and "\n" not in path and path.rpartition("/")[2] not in RESERVED


def text(document: Document, key: str) -> str:
    value = document.data.get(key)
    return value.strip() if isinstance(value, str) else ""


def title(document: Document, path: str) -> str:
    return one_line(text(document, "title"), 300) or posixpath.basename(path).removesuffix(".md")


def tags(document: Document) -> list[str]:
    value = document.data.get("tags")
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def status(document: Document) -> str:
    return text(document, "status").lower() or "stable"


def mappings(document: Document, key: str) -> list[dict[str, Any]]:
    """A key that may hold one mapping or a list of them."""
    value = document.data.get(key)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def trust(document: Document) -> str:
    actors = [str(entry["by"]) for entry in mappings(document, "verified") if entry.get("by")]
    if any(actor.startswith("human:") for actor in actors):
        return "human-reviewed"
    return "machine-confirmed" if actors else "unverified"


def generated(document: Document) -> tuple[str, datetime | None]:
    entry = next(iter(mappings(document, "generated")), {})
    return str(entry.get("by") or ""), parse_time(entry.get("at") or document.data.get("timestamp"))


def stale_after(document: Document) -> datetime | date | None:
    """An instant, in the offset that it was written with, or a day if it has no time."""
    written = str(document.data.get("stale_after"))
    moment = parse_time(written)
    if moment is None:
        return None
    if ":" not in written:
        return moment.date()
    return instant(written) or moment


def instant(written: str) -> datetime | None:
    """None unless it is an ISO 8601 time with an offset."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(written.upper())
        return moment if moment.tzinfo else None
    return None


def spelled(moment: datetime | date) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def is_stale(stale_after: datetime | date | None) -> bool:
    if isinstance(stale_after, datetime):
        return datetime.now(UTC) >= stale_after
    return stale_after is not None and date.today() >= stale_after


def sources(document: Document) -> list[dict[str, Any]]:
    """From the frontmatter or, in 0.1, the list under `# Citations`."""
    if "sources" in document.data:
        value = document.data["sources"]
        return [
            item if isinstance(item, dict) else {"resource": str(item)}
            for item in (value if isinstance(value, list) else [value])
            if item
        ]
    section = re.search(r"^# Citations\s*$(.*?)(?=^#|\Z)", document.body, re.MULTILINE | re.DOTALL)
    return (
        [{"resource": item.strip()} for item in re.findall(r"^[-*] +(.+)", section[1], re.MULTILINE)] if section else []
    )


def prose(body: str) -> str:
    """The body with its code blanked out, line for line."""
    return re.sub(r"`[^`\n]{1,500}+`", "``", FENCE.sub(lambda block: "\n" * block[0].count("\n"), body))


def resolve(target: str, path: str) -> str | None:
    """The file in the bundle that a link in the file `path` names, or None if it leads elsewhere."""
    target = unquote(target.partition("#")[0].partition("?")[0])
    if not target or re.match(r"[A-Za-z][\w+.-]*:|//", target):
        return None
    joined = posixpath.normpath(
        target.lstrip("/") if target.startswith("/") else posixpath.join(posixpath.dirname(path), target)
    )
    return None if joined.split("/")[0] == ".." or "\0" in joined else joined


def target_of(resource: str) -> str:
    """Version 0.1 wrote its citations as Markdown links."""
    link = LINK.search(resource)
    return "".join(link.groups("")) if link else resource.strip()


def readings(resource: str, path: str) -> list[str]:
    """The files that a path in the frontmatter may name. Bundles also write it from the root without the slash."""
    starts = [path] if resource.startswith(".") else [path, "index.md"]
    return list(dict.fromkeys(filter(None, (resolve(resource, start) for start in starts))))


def cited(document: Document, path: str) -> list[list[str]]:
    """The readings of each source that names a concept."""
    targets = (target_of(str(source.get("resource", ""))) for source in sources(document))
    found = (readings(target, path) for target in targets)
    return [paths for paths in found if paths and is_concept(paths[0])][:MAX_LINKS]


def links(document: Document, path: str) -> list[str]:
    """The ids of the concepts that the body links to, whether or not they exist."""
    targets = (resolve("".join(groups), path) for groups in LINK.findall(prose(document.body)))
    return list(dict.fromkeys(one.removesuffix(".md") for one in targets if one and is_concept(one)))[:MAX_LINKS]
