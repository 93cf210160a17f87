"""The prompts in claude-mem's database. Columns have been renamed, and the oldest stores keep only a first prompt."""

from collections import defaultdict
from collections.abc import Iterator

from capture.transcripts import claude_prompts
from capture.transcripts.notes import StoredPrompt, StoredSession
from capture.transcripts.reader import as_text
from memories.importers.observation_rows import Row, row_time
from memories.importers.observations import SourceDatabase

OBSERVER_PROJECT = "observer-sessions"  # where its note-taker runs
NO_WORDS = "[media prompt]"
AGENT_BY_PLATFORM = {"": "claude", "claude-code": "claude"}


def claude_mem_sessions(store: SourceDatabase) -> Iterator[StoredSession]:
    # Newer stores name a session by its row, since two agents' ids may be the same.
    by_row: dict[object, list[Row]] = defaultdict(list)
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in store.rows("user_prompts"):
        if row.get("session_db_id"):
            by_row[row["session_db_id"]].append(row)
        else:
            by_key[_session_key(row)].append(row)
    for session in store.rows("sdk_sessions"):
        key = _session_key(session)
        rows = by_row[session.get("id")] + by_key.pop(key, [])
        prompts = _prompts(session, rows)
        if key and prompts and session.get("project") != OBSERVER_PROJECT:
            yield StoredSession(_agent(session), key, session, prompts)


def _prompts(session: Row, rows: list[Row]) -> list[StoredPrompt]:
    """`rows` has the newest first, and the result the oldest."""
    started = row_time(session, "started_at")
    prompts = []
    for row in reversed(rows):
        at = row_time(row, "created_at") or started
        prompts.append(StoredPrompt(_typed(row.get("prompt_text")), at))
    if not rows:
        prompts.append(StoredPrompt(_typed(session.get("user_prompt")), started))
    return [prompt for prompt in prompts if prompt.text]


def _session_key(row: Row) -> str:
    return str(row.get("content_session_id") or row.get("claude_session_id") or "")


def _agent(session: Row) -> str:
    platform = as_text(session.get("platform_source")).strip().lower()
    return AGENT_BY_PLATFORM.get(platform, platform)


def _typed(stored: object) -> str:
    """What the user typed. claude-mem's hook also records what Claude Code says in the user's name."""
    words = claude_prompts.typed_text(as_text(stored)).strip()
    first_word, _, _ = words.partition(" ")
    if first_word in claude_prompts.HOUSEKEEPING_COMMANDS or words == NO_WORDS:
        return ""
    return words
