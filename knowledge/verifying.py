"""Whether a verification is still about the text that is there."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from knowledge import lines, okf
from knowledge.frontmatter import Document
from memories.text import parse_time

DIGEST_KEY = "body_digest"  # our own key in a `verified` entry; other readers of the format pass over it
RECENT = timedelta(days=1)


def digest(body: str) -> str:
    """The same whatever line ends a checkout gives the file."""
    text = "\n".join(lines.of(body)).strip("\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def is_outdated(document: Document) -> bool:
    """Whether the body has changed since every verification that gives the concept its trust."""
    entries = [entry for entry in okf.mappings(document, "verified") if entry.get("by")]
    by_people = [entry for entry in entries if str(entry["by"]).startswith("human:")]
    return bool(entries) and not any(_covers(entry, document) for entry in by_people or entries)


def was_just_verified(document: Document, actor: str) -> bool:
    """Whether this actor has verified this very body, so recently that to do it again would add nothing."""
    for entry in okf.mappings(document, "verified"):
        moment = parse_time(entry.get("at"))
        is_recent = moment is not None and datetime.now(UTC) - moment < RECENT
        if is_recent and entry.get("by") == actor and entry.get(DIGEST_KEY) == digest(document.body):
            return True
    return False


def _covers(entry: dict[str, Any], document: Document) -> bool:
    if DIGEST_KEY in entry:
        return str(entry[DIGEST_KEY]) == digest(document.body)
    _, written = okf.generated(document)
    verified = parse_time(entry.get("at"))
    if not (written and verified):
        return True
    if ":" not in str(entry["at"]):
        return written.date() <= verified.date()  # a date alone stands for its whole day
    return written <= verified
