"""Finds, among the history's best matches, a later message that reverses an earlier one.

The earlier one has a sentence with half of the query's words. The later one has a sentence on the same subject, which
says that something has changed, or is nearly the same sentence denied. A wrong guess only swaps two matches.
"""

import re
from dataclasses import dataclass
from itertools import combinations, product

from memories import kinds
from memories.index import analyzer, index_file
from memories.search.ranking import NUDGE
from memories.search.scopes import Hit
from memories.versions import duplicates

COMPARED_HITS = 12
MESSAGES = ("prompt", "reply")
MIN_SHARED_WORDS = 2
MIN_SHARE_IF_CHANGED = 0.4  # of the shorter sentence's subject
MIN_SHARE_IF_DENIED = 0.5  # of the longer one's
SHORT_CHARS = 200  # a message up to this long is read as one sentence, as in "Scrap that. Use Postgres."
SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n")
CHANGE = re.compile(
    r"^\W*actually\b|\b(?:instead|no longer|any ?more|after all|from now on|on second thoughts?|change of plan"
    r"|changed? (?:my|our) mind|scrap|revert(?:ed)?|reversed?|switch(?:ed)?|replaced?|moved? (?:away|off|back))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sentence:
    text: str
    subject: frozenset[str]
    answers_query: bool


@dataclass(frozen=True)
class Message:
    hit: Hit
    at: str
    sentences: list[Sentence]  # those with a word of the query


def raise_reversals(best_first: list[Hit], query: analyzer.Query) -> None:
    """Raise the score of each reversal to just above that of what it reversed."""
    messages = _read_messages(best_first[:COMPARED_HITS], query)
    messages.sort(key=lambda message: (message.at, message.hit.ref))
    for earlier, later in combinations(messages, 2):
        if later.hit.ref == earlier.hit.ref or later.hit.score > earlier.hit.score:
            continue
        if any(_reverses(new, old) for new, old in product(later.sentences, earlier.sentences)):
            later.hit.score = earlier.hit.score + NUDGE


def _read_messages(hits: list[Hit], query: analyzer.Query) -> list[Message]:
    """Return the hits that the user or the main agent said, and that were not taken back."""
    pieces = kinds.history_kind().pieces([hit.ref for hit in hits])
    passages = index_file.read_passages([hit.document for hit in hits])
    asked = duplicates.subject_of(query.text)
    messages = []
    for hit in hits:
        piece = pieces.get(hit.ref)
        if not piece or piece["kind"] not in MESSAGES or piece["subagent"] or piece["taken_back"]:
            continue
        passage = passages.get(hit.document, "")
        sentences = []
        for text in SENTENCE_BREAK.split(passage) if len(passage) > SHORT_CHARS else [passage]:
            subject = duplicates.subject_of(text)
            if subject & asked and not text.endswith("?"):
                sentences.append(Sentence(text, subject, answers_query=2 * len(subject & asked) >= len(asked)))
        messages.append(Message(hit, piece["at"], sentences))
    return messages


def _reverses(new: Sentence, old: Sentence) -> bool:
    shared = len(new.subject & old.subject)
    if not old.answers_query or shared < MIN_SHARED_WORDS:
        return False
    shorter, longer = sorted([len(new.subject), len(old.subject)])
    if shared >= MIN_SHARE_IF_DENIED * longer and duplicates.is_denial(new.text, old.text):
        return True
    says_more = not new.subject <= old.subject  # or it only repeats the earlier one
    return says_more and shared >= MIN_SHARE_IF_CHANGED * shorter and bool(CHANGE.search(new.text))
