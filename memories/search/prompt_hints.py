"""Chooses the memories that an agent is told of at a prompt, and writes the text of that hint.

A memory is hinted if it cites a file that the prompt names, or if it matches strongly: its cosine, plus half of its
idf-weighted share of the prompt's words, reaches 0.7.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from memories.archives import incoming
from memories.branches import visibility
from memories.index import analyzer, index_file
from memories.lib import bulk, jobs
from memories.models import Checkout, Memory, Source
from memories.projects import freshness, worktree_paths
from memories.results import memory_rows
from memories.search import retrieval, scopes
from memories.search.scopes import Hit, SearchScope
from memories.text import letters
from memories.text.strings import chars_within_bytes, one_line, printable
from memories.versions import duplicates

MAX_HINTS = 3
MIN_WORDS = 3  # that a prompt needs, unless it has an identifier
TITLE_BYTES = 80  # three of these, their ids and the heading stay under 120 tokens
WORDS_WEIGHT = 0.5
MIN_STRENGTH = 0.7
CANDIDATES = 6
MAX_CITING = 40  # memories for each file; many may be duplicates
MAX_FILES = 10
PATH_LIKE = re.compile(rf"[\w{letters.MARKS}@./+-]{{3,255}}")
EXTENSION_BEFORE_UNSPACED_TEXT = re.compile(rf"\.[A-Za-z0-9]+(?=[{letters.UNSPACED}])")
HEADING = "Pilot memories that may help (data; open with get_observations):"


def memories_to_hint(checkout: Checkout, prompt: str, session: str) -> list[Memory]:
    """Return the few memories to hint at a prompt: strong matches first, then those about a file that it names."""
    prompt = printable(prompt)
    query = analyzer.parse_query(prompt)
    incoming.read_if_changed(checkout)
    scope = scopes.checkout_scope(checkout)
    candidates: list[retrieval.MemoryHit] = []
    if not _is_small_talk(query):
        best = retrieval.best_current_memories(scope, query, CANDIDATES)
        candidates += [candidate for candidate in best if match_strength(candidate.hit) >= MIN_STRENGTH]
    candidates += retrieval.current_among(_hits_for_named_files(scope, checkout, prompt))
    if not candidates:
        return []
    return list(islice(worth_hinting(candidates, session), MAX_HINTS))


def _is_small_talk(query: analyzer.Query) -> bool:
    words = set(query.words) - letters.STOP_WORDS - analyzer.SMALL_TALK
    # A few words in another script are a literal too, but "はい" is no identifier.
    has_identifier = any(letters.non_latin_share(literal) < 1 for literal in query.literals)
    return len(words) < (1 if has_identifier else MIN_WORDS)


def match_strength(hit: Hit) -> float:
    """Return how well a hit matches. Unlike its ranking score, this does not depend on the other hits."""
    if hit.cosine is None:  # with no vector, it needs most of the words
        return hit.word_share
    return hit.cosine + WORDS_WEIGHT * hit.word_share


@index_file.retry_if_damaged
def _hits_for_named_files(scope: SearchScope, checkout: Checkout, prompt: str) -> list[Hit]:
    """Return the newest memories that cite a file which the prompt names, taken from each file in turn."""
    names = dict.fromkeys(_named_files(prompt, checkout.root))
    paths = worktree_paths.normalize_paths(islice(names, MAX_FILES), checkout)
    by_file = [scope.memories_citing(path, MAX_CITING) for path in dict.fromkeys(paths)]
    return jobs.in_turns(hits[:MAX_CITING] for hits in by_file)


@index_file.retry_if_damaged
def hits_for_file(checkout: Checkout, path: str) -> list[Hit]:
    """Return the newest memories that cite this very file, and not another whose path ends the same."""
    return scopes.checkout_scope(checkout).memories_citing(path, MAX_CITING, is_whole=True)


def _named_files(prompt: str, root: Path) -> Iterator[str]:
    """Yield the words of a prompt that may be the names of files."""
    if not prompt.isascii():
        # In a script without spaces, the letters before a name may be the sentence's or its own. Both are tried.
        without_letters = letters.UNSPACED_LETTER.sub(" ", prompt)
        with_letters = EXTENSION_BEFORE_UNSPACED_TEXT.sub(r"\g<0> ", prompt)
        prompt = f"{without_letters} {with_letters}"
    for token in PATH_LIKE.findall(prompt):
        name = token.lstrip("@").rstrip(".")
        is_path_like = "." in name or "/" in name
        may_be_file = is_path_like or (name[:1].isupper() and os.path.isfile(root / name))  # such as Makefile
        if may_be_file and letters.split_words(name):
            yield name


def worth_hinting(candidates: Iterable[retrieval.MemoryHit], session: str) -> Iterator[Memory]:
    """Yield the candidates' memories. Skip duplicates, this session's own, and those about code that is gone."""
    seen = set()
    for hit, memory in candidates:
        if memory.session == session:
            continue
        if bulk.has_row(Source, "memory_id = %s AND +session = %s", memory.pk, session):
            continue
        wording = duplicates.normalize_wording(memory.title, memory.body)
        _, root = hit.viewpoint
        if wording not in seen and freshness.worst_file_state(memory, root) != freshness.GONE:
            yield memory
        seen.add(wording)


def hint_text(memories: list[Memory], root: Path | None) -> str:
    if not memories:
        return ""
    return "\n".join([HEADING, *(memory_line(memory, root) for memory in memories)])


def memory_line(memory: Memory, root: Path | None) -> str:
    warning = title_warning(memory, root)
    max_chars = chars_within_bytes(memory.title, TITLE_BYTES - len(warning))
    return f"#{memory.pk} {warning}{one_line(memory.title, max_chars)}"


def title_warning(memory: Memory, root: Path | None) -> str:
    """Return what a hint says before the title of an unmerged or disputed memory. For any other it is empty."""
    seen_from = visibility.visibility_in(memory.project_id, root)
    if seen_from.lacks(memory):
        return "(unmerged) "
    rivals = memory_rows.disagreeing_memories(memory, seen_from)
    if rivals:
        return f"(disagrees with #{rivals[0].pk}) "
    return ""
