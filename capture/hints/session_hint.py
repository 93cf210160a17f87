"""The part of the hint at a prompt that points to an earlier or parallel session. It goes by words alone.

A word weighs 1 if at most one session has it, and less the more do. A turn bears on a prompt if it has most of the
prompt's weight, and either is the same request or has enough weight for that to be no chance.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from capture.hints.error_hint import HEADING
from capture.models import Evidence, Session
from capture.sessions import records, summaries, turn_words
from capture.sessions.turn_words import SessionWords, Turn
from capture.traps import commands
from memories.lib import bulk
from memories.recalls import Hint
from memories.text.strings import printable, quote_as_data

MIN_WORDS = 2
PRIOR_SESSIONS = 10  # added to the count, so that in a new project a word in two sessions still weighs much
ANSWER_WEIGHT = 0.5  # of a word that is only in the turn's reply or files
MIN_SHARE = 0.55  # of the prompt's weight
CHANCE_WEIGHT = 2  # that unrelated prompts may share
GREAT_WEIGHT = 10  # with this much, as between two plans, a smaller share will do
MIN_SHARE_IF_GREAT = 0.35
SAME_REQUEST = 0.5  # the share of the turn's own words that the prompt has
LONG_TURN = 0.15  # with a smaller share, the turn may have the words only because it is long
CANDIDATES = 5
SCANNED_CHARS = 400  # of a message, for a quotation
QUOTED_BYTES = 90
BRANCH_BYTES = 30


class Match(NamedTuple):
    score: float
    session_id: int
    turn: Turn
    is_echo: bool


def matching_turns(sessions: list[SessionWords], prompt: str) -> list[Match]:
    """Return the few turns that bear most on a prompt. Of equals, the latest comes first."""
    words = turn_words.telling_words(printable(prompt)) if sessions else []
    return heapq.nlargest(CANDIDATES, _matches(sessions, words), key=lambda match: (match.score, match.turn.prompt_id))


def hint_for_turns(matches: list[Match], given: set[str]) -> Hint:
    """Point to the best turn, unless its session was named before. An echo needs work that is done or under way."""
    for match in matches:
        if f"s{match.session_id}" in given:
            break
        for session in bulk.select_rows(Session, (), "id = %s AND NOT erased", match.session_id):
            is_open = records.session_state(session) == "open"
            is_under_way = is_open and session.phase == Session.Phase.WORKING
            if not match.is_echo or match.turn.has_work or is_under_way:
                return _describe_turn(session, match.turn, is_open)
    return Hint()


def _matches(sessions: list[SessionWords], words: list[str]) -> Iterator[Match]:
    if len(words) < MIN_WORDS:
        return
    wanted = frozenset(words)
    shared_by_session = [wanted & session.words for session in sessions]
    counts = Counter(chain.from_iterable(shared_by_session))
    everything = len(sessions) + PRIOR_SESSIONS
    weights = {word: math.log(everything / max(1, counts[word]), everything) for word in words}
    whole = sum(weights.values())

    for session, shared in zip(sessions, shared_by_session, strict=True):
        most = sum(weights[word] for word in shared)
        if most / whole < _needed_share(most):
            continue
        for turn in session.turns:
            asked = [word for word in shared if f" {word} " in turn.asked]
            answered = [word for word in shared if f" {word} " in turn.answered]
            count = len(asked) + len(answered)
            if count < MIN_WORDS:
                continue
            weight = sum(weights[word] for word in asked) + ANSWER_WEIGHT * sum(weights[word] for word in answered)
            length = max(1, len(turn.asked.split()))
            score = weight / whole * math.sqrt(min(1, count / length / LONG_TURN))
            is_echo = len(asked) >= MIN_WORDS and len(asked) / length >= SAME_REQUEST
            if score >= _needed_share(weight) and (is_echo or weight > CHANCE_WEIGHT):
                yield Match(score, session.id, turn, is_echo)


def _needed_share(weight: float) -> float:
    return MIN_SHARE_IF_GREAT if weight >= GREAT_WEIGHT else MIN_SHARE


def _describe_turn(session: Session, turn: Turn, is_open: bool) -> Hint:
    """Quote the turn from the history as it is now, since some of it may have been erased since it was read."""
    condition = "id IN (%s, %s) AND session_id = %s AND NOT taken_back"
    rows = bulk.select_rows(Evidence, ("text", "at"), condition, turn.prompt_id, turn.reply_id, session.pk)
    by_id = {row.pk: row for row in rows}
    prompt = by_id.get(turn.prompt_id)
    if not prompt:
        return Hint()
    if is_open:
        branch = f" on {quote_as_data(session.branch, BRANCH_BYTES)}" if session.branch else ""
        text = f"{HEADING} another open session, {session.label}{branch}, was asked {_quoted(prompt)}."
    else:
        day = prompt.at.astimezone().date()
        text = f"{HEADING} on {day}, session {session.label} was asked {_quoted(prompt)}."
    if turn.reply_id in by_id:
        text += f" It answered {_quoted(by_id[turn.reply_id])}."
    return Hint(text, [session.label])


def _quoted(message: Evidence) -> str:
    opening = commands.without_leave(summaries.opening_words(message.text, SCANNED_CHARS))
    if not opening:
        return f"in {message}"
    return f"{quote_as_data(opening, QUOTED_BYTES)} ({message})"
