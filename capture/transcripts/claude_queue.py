"""Prompts typed during a turn. Some versions of Claude Code record one only as put in a queue and later removed.

In a reader's state, `queued` has those that wait, and `absorbed` those that the turn has taken in.
"""

from typing import Any

from capture.events import factory
from capture.transcripts import claude_prompts
from capture.transcripts.reader import content_text
from capture.transcripts.stream import Entry

MAX_QUEUED = 20
PRIVATE_PROMPT = "<private></private>"

State = dict[str, Any]


def apply_queue_operation(state: State, entry: Entry) -> None:
    """Apply a `queue-operation` line."""
    queued = state.setdefault("queued", [])
    typed = claude_prompts.typed_text(content_text(entry.get("content")))
    words = _storable(typed)
    match entry.get("operation"):
        case "enqueue":
            if words and not words.startswith("/"):
                queued.append(words)
                del queued[:-MAX_QUEUED]
        case "remove":
            removed = _remove_queued(queued, words, entry)
            if removed and "reason" not in entry:  # versions that give a reason also write the prompt as an attachment
                state.setdefault("absorbed", []).append(removed)
        case "popAll":  # the user took them back to edit them
            queued.clear()


def _remove_queued(queued: list[str], words: str, entry: Entry) -> str | None:
    if words in queued:
        queued.remove(words)
        return words
    is_unnamed = "content" not in entry and "reason" not in entry
    if queued and is_unnamed:
        return queued.pop(0)
    return None


def discard_queued(state: State, typed: str) -> None:
    """This prompt has turned up as a line of its own."""
    for name in ("absorbed", "queued"):
        waiting = state.get(name)
        if not waiting:
            continue
        words = _storable(typed)
        if words in waiting:
            waiting.remove(words)
            return


def take_absorbed(state: State) -> list[str]:
    absorbed: list[str] = state.pop("absorbed", [])
    return absorbed


def _storable(typed: str) -> str:
    """A prompt as it may wait in the reader's state, which is written to disk."""
    if factory.is_wholly_private(typed):
        return PRIVATE_PROMPT
    redacted = factory.message_events("", "prompt", typed)
    return "".join(event.text for event in redacted)
