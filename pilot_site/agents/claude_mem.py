"""The prompts in claude-mem's database. Columns have been renamed, and the oldest stores keep only a first prompt."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from capture.transcripts import claude_prompts
from capture.transcripts.reader import text
from memories.importers.observations import Row, Store
from memories.text import parse_time
from pilot_site.agents.stored_prompts import Prompt, StoredSession

OWN_PROJECT = "observer-sessions"  # where its note-taker runs
NO_WORDS = "[media prompt]"
AGENTS = {"": "claude", "claude-code": "claude"}


def sessions(store: Store) -> Iterator[StoredSession]:
    # Newer stores name a session by its row, since two agents' ids may be the same.
    by_row: dict[object, list[Row]] = defaultdict(list)
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in store.rows("user_prompts"):
        if row.get("session_db_id"):
            by_row[row["session_db_id"]].append(row)
        else:
            by_key[_key(row)].append(row)
    for session in store.rows("sdk_sessions"):
        key = _key(session)
        rows = [*by_row.get(session.get("id"), []), *by_key.pop(key, [])]
        started = _time(session, "started_at")
        said = [(row.get("prompt_text"), _time(row, "created_at") or started) for row in reversed(rows)]
        prompts = [Prompt(_typed(words), at) for words, at in said or [(session.get("user_prompt"), started)]]
        prompts = [prompt for prompt in prompts if prompt.text]
        if key and prompts and session.get("project") != OWN_PROJECT:
            platform = text(session.get("platform_source")).strip().lower()
            yield StoredSession(AGENTS.get(platform, platform), key, session, prompts)


def _key(row: Row) -> str:
    return str(row.get("content_session_id") or row.get("claude_session_id") or "")


def _time(row: Row, column: str) -> datetime | None:
    return parse_time(row.get(f"{column}_epoch")) or parse_time(row.get(column))


def _typed(stored: object) -> str:
    """Its hook also hears what Claude Code says in the user's name."""
    words = claude_prompts.typed(text(stored)).strip()
    is_housekeeping = words.partition(" ")[0] in claude_prompts.HOUSEKEEPING_COMMANDS
    return "" if is_housekeeping or words == NO_WORDS else words
