"""Whether a verification is still about the text that is there."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from knowledge import okf
from memories.text import diffs
from memories.text.frontmatter import Document
from memories.text.timestamps import parse_time

DIGEST_KEY = "body_digest"  # our own key in a `verified` entry; other readers of the format ignore it
DIGEST_CHARS = 16
RECENT_VERIFICATION = timedelta(days=1)


def body_digest(body: str) -> str:
    """The same whatever line ends a checkout gives the file."""
    text = "\n".join(diffs.split_as_browser(body)).strip("\n")
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_CHARS]


def has_changed_since_verified(document: Document) -> bool:
    """Whether the body has changed since every verification that gives the concept its trust."""
    entries = okf.read_verifications(document)
    if not entries:
        return False
    by_people = list(filter(okf.is_by_a_person, entries))
    deciding = by_people or entries
    return not any(_covers_current_body(entry, document) for entry in deciding)


def was_just_verified(document: Document, actor: str) -> bool:
    """Whether this actor has verified this very body, so recently that to do it again would add nothing."""
    current = body_digest(document.body)
    for entry in okf.read_verifications(document):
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
    written = okf.read_generated(document).at
    verified = parse_time(entry.get("at"))
    if written is None or verified is None:
        return True
    if ":" not in str(entry["at"]):
        return written.date() <= verified.date()  # a date alone stands for its whole day
    return written <= verified
