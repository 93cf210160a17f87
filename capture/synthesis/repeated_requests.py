"""Noticing, with no provider, that the user has asked for the same thing in earlier sessions.

A prompt is compared sentence by sentence, since a wish often comes at the end of a longer request. The index offers the
earlier prompts that have some of a sentence's words. A sentence of theirs is the same request if it has nearly all the
same words, or if it has one of them and means the same.
"""

import re
from typing import NamedTuple

from capture.events import factory
from capture.models import Evidence, Session
from memories.index import analyzer, bm25, embedding, index_file
from memories.index.embedding import Model, Vector
from memories.lib import caches
from memories.search import scopes
from memories.search.parameters import Filters
from memories.text import letters

SCANNED_CHARS = 1500  # of a prompt; what follows is mostly pasted
MAX_SENTENCES = 8  # of a prompt
MAX_WORDS = 20  # that matter, in a sentence; a longer one describes a task
CANDIDATE_PROMPTS = 40
COMPARED_BY_MEANING = 15  # earlier sentences, for each new one
SAME_WORDS = 0.7  # the share of two sentences' words that both have
CONTAINED_WORDS = 0.5  # the same, if one has all of the other's
MIN_COSINE = 0.68
CACHED_SENTENCES = 2048

SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|[\n。！？]")
CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
COMMAND = re.compile(r"\A/[\w:-]+")
PASTED = re.compile(r"[{}|]|^\s|^at |\w:\d+")  # JSON, tables, indented code and stack traces
GO_AHEAD_WORDS = frozenset(
    """agree agreed approve approved change changes did do everything fix implement issue issues now one plan problem
    proposed recommended start still things think way well work""".split()  # noqa: SIM905
)
UNIMPORTANT_WORDS = letters.STOP_WORDS | analyzer.SMALL_TALK | GO_AHEAD_WORDS


class Sentence(NamedTuple):
    text: str
    stems: frozenset[str]  # of the words that matter
    words: tuple[str, ...]  # all that can be searched for


class RepeatedRequest(NamedTuple):
    sentence: str
    sessions: int  # earlier ones


@index_file.retry_if_damaged
def find_repeated_request(session: Session, prompt: Evidence) -> RepeatedRequest | None:
    """Return the sentence of a prompt that the most earlier sessions had too, if any had."""
    sentences = _request_sentences(prompt.text)
    if not sentences:
        return None
    filters = Filters(type=Evidence.Kind.PROMPT, until=prompt.at)
    areas = scopes.project_scope(session.checkout).updated_history_areas(filters)
    best = None
    for sentence in sentences:
        refs = []
        for area, scores in zip(areas, bm25.score_parts([area.part for area in areas], sentence.words, 0), strict=True):
            refs += [hit.ref for hit in area.best_hits(scores.best_documents, CANDIDATE_PROMPTS)]
        earlier = Evidence.objects.filter(pk__in=refs, taken_back=False).exclude(session=session.pk)
        count = _count_sessions(sentence, list(earlier.values_list("session", "text")))
        if count > (best.sessions if best else 0):
            best = RepeatedRequest(sentence.text, count)
    return best


def _count_sessions(sentence: Sentence, prompts: list[tuple[int, str]]) -> int:
    """Count the sessions that have a prompt with the same request. Each prompt comes with its session's id."""
    session_ids = set()
    doubtful = []
    for session_id, text in prompts:
        for other in _request_sentences(text):
            common = sentence.stems & other.stems
            overlap = len(common) / len(sentence.stems | other.stems)
            is_contained = len(common) > 1 and common in (sentence.stems, other.stems)
            if overlap >= (CONTAINED_WORDS if is_contained else SAME_WORDS):
                session_ids.add(session_id)
            elif overlap:
                doubtful.append((overlap, session_id, other.text))

    model = embedding.model_for_query(analyzer.parse_query(sentence.text))
    if model:
        for _, session_id, text in sorted(doubtful, reverse=True)[:COMPARED_BY_MEANING]:
            if _vector(model, sentence.text) @ _vector(model, text) >= MIN_COSINE:
                session_ids.add(session_id)
    return len(session_ids)


def _request_sentences(prompt: str) -> list[Sentence]:
    """Return the sentences that may ask for something: no go-ahead, small talk, answer to a question or pasted text."""
    if factory.PLAN_PROMPT.match(prompt) or prompt.startswith(factory.ANSWERS):
        return []
    typed = COMMAND.sub("", CODE_BLOCK.sub("\n", prompt[:SCANNED_CHARS])).lstrip()
    lines = [line for line in typed.splitlines() if not PASTED.search(line)]
    sentences = []
    for text in SENTENCE_END.split("\n".join(lines)):
        words = analyzer.significant_words(text)
        important = [word for word in words if word not in UNIMPORTANT_WORDS and not word.isdigit()]
        if len(words) > 1 and 0 < len(important) <= MAX_WORDS:
            sentences.append(Sentence(text.strip(), frozenset(bm25.stem_words(important)), tuple(important)))
    return sentences[:MAX_SENTENCES]


@caches.memoize(CACHED_SENTENCES)
def _vector(model: Model, text: str) -> Vector:
    return model.embed(text)
