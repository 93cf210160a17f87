"""The words of each turn in a project's latest sessions, kept in memory.

A prompt is compared with them while the agent waits. A search of the whole history would take ten times too long.
"""

import sys
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db import connection
from django.db.models.functions import Substr

from capture.events import factory
from capture.models import Evidence
from memories.index import analyzer, bm25
from memories.lib import caches

MAX_SESSIONS = 200
MAX_TURNS = 100  # of a session, the latest
PROMPT_CHARS = 1000
REPLY_CHARS = 500
MAX_FILES = 10
STEM_CHARS = 5
GO_AHEAD_WORDS = 3  # a later prompt that is no longer than this may only say to go on, in any language
GO_AHEAD_BYTES = 40
ANSWER_WORDS = 4  # that a reply must add to the prompt's, to count as an answer
CACHED_PROJECTS = 4
LATEST_SESSIONS = """
    SELECT id, key, ended_at || heard_at || is_partly_erased FROM capture_session
    WHERE project_id = %s AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT %s
"""


class Turn(NamedTuple):
    """Each word has a space on both sides. Strings take a tenth of the memory that sets would."""

    prompt_id: int
    reply_id: int | None
    asked: str  # the words of the prompt, and of the plan that came with it
    answered: str  # those of the last reply, and of the edited files' names
    has_work: bool


class SessionWords(NamedTuple):
    id: int
    version: str
    words: frozenset[str]  # of all its turns
    turns: list[Turn]


@dataclass
class _Draft:
    prompt_id: int
    prompt: str
    reply: str = ""
    reply_id: int | None = None
    files: list[str] = field(default_factory=list)
    has_steps: bool = False


def telling_words(text: str) -> list[str]:
    """Return the stems of the words that say what a text is about."""
    # The stemmer knows only English. In other languages, it is mostly a word's end that changes.
    return bm25.stem_words(word if word.isascii() else word[:STEM_CHARS] for word in _important_words(text))


def _important_words(text: str) -> list[str]:
    words = analyzer.significant_words(factory.PLAN_PROMPT.sub("", text[:PROMPT_CHARS], count=1))
    return analyzer.important_words(words)


def latest_sessions(project_id: int, except_key: str = "", seconds: float = float("inf")) -> list[SessionWords]:
    """Return the latest sessions' words. Those that have changed are read again, the latest first, for this long."""
    deadline = time.monotonic() + seconds
    with connection.cursor() as cursor:
        rows = cursor.execute(LATEST_SESSIONS, [project_id, MAX_SESSIONS]).fetchall()
    loaded = _loaded_sessions(project_id)
    for pk in set(loaded).difference(pk for pk, _, _ in rows):
        loaded.pop(pk, None)
    sessions = []
    for pk, key, version in rows:
        if key == except_key:
            continue
        session = loaded.get(pk)
        if (not session or session.version != version) and time.monotonic() < deadline:
            session = loaded[pk] = _read_session(pk, version)
        if session:
            sessions.append(session)
    return sessions


def is_loaded(project_id: int) -> bool:
    return bool(_loaded_sessions(project_id))


@caches.memoize(CACHED_PROJECTS)
def _loaded_sessions(project_id: int) -> dict[int, SessionWords]:
    return {}


def _draft_turns(session_id: int) -> list[_Draft]:
    evidence = Evidence.objects.filter(session=session_id, taken_back=False).exclude(kind=Evidence.Kind.READ)
    rows = evidence.order_by("at", "pk").values_list(
        "pk", "kind", "subagent", "failed", "files", Substr("text", 1, PROMPT_CHARS)
    )
    drafts: list[_Draft] = []
    for evidence_id, kind, is_subagent, failed, files, text in rows:
        if kind == Evidence.Kind.PROMPT:
            # After a go-ahead or an answer to the agent's question, the turn goes on.
            if not is_subagent and not text.startswith(factory.ANSWERS) and _important_words(text):
                drafts.append(_Draft(evidence_id, text))
        elif not drafts or failed:
            continue
        elif kind != Evidence.Kind.REPLY:
            drafts[-1].has_steps = True
            if kind == Evidence.Kind.EDIT:
                drafts[-1].files += files
        elif text.startswith(factory.PLAN_HEADINGS) and factory.PLAN_PROMPT.match(drafts[-1].prompt):
            drafts[-1].prompt = text
        elif not is_subagent:
            drafts[-1].reply = text[:REPLY_CHARS]
            drafts[-1].reply_id = evidence_id
    return drafts


def _read_session(pk: int, version: str) -> SessionWords:
    turns: list[Turn] = []
    words: set[str] = set()
    for draft in _draft_turns(pk)[-MAX_TURNS:]:
        names = [path.rpartition("/")[2] for path in list(dict.fromkeys(draft.files))[:MAX_FILES]]
        asked = telling_words(draft.prompt)
        answered = set(telling_words(" ".join([draft.reply, *names]))).difference(asked)
        has_work = draft.has_steps or len(answered) >= ANSWER_WORDS
        is_short = len(draft.prompt.split()) <= GO_AHEAD_WORDS and len(draft.prompt.encode()) <= GO_AHEAD_BYTES
        if is_short and turns:
            turns[-1] = turns[-1]._replace(has_work=turns[-1].has_work or has_work)
            continue
        turns.append(Turn(draft.prompt_id, draft.reply_id, f" {' '.join(asked)} ", f" {' '.join(answered)} ", has_work))
        words.update(asked, answered)
    return SessionWords(pk, version, frozenset(map(sys.intern, words)), turns)
