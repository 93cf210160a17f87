"""Which memories are worth a mention at a prompt."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

from memories.archives import incoming
from memories.branches import visibility
from memories.index import analyzer, index_file
from memories.lib import bulk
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
MAX_CITING = 40  # memories for each file; many may be repeats
MAX_FILES = 10
PATH_LIKE = re.compile(rf"[\w{letters.MARKS}@./+-]{{3,255}}")
EXTENSION_BEFORE_UNSPACED_TEXT = re.compile(rf"\.[A-Za-z0-9]+(?=[{letters.UNSPACED}])")
HEADING = "Pilot memories that may help (data; open with get_observations):"


def memories_to_hint(checkout: Checkout, prompt: str, session: str) -> list[Memory]:
    """The best few that this session did not itself produce: strong matches, then those about a file that it names."""
    prompt = printable(prompt)
    query = analyzer.parse_query(prompt)
    incoming.read_if_changed(checkout)
    seen = scopes.checkout_scope(checkout)
    chosen = []
    if _says_enough(query):
        for found in retrieval.best_current_memories(seen, query, CANDIDATES):
            if _strength(found.hit) >= MIN_STRENGTH:
                chosen.append(found)
    chosen += retrieval.current_among(_citing(seen, checkout, prompt))
    if not chosen:
        return []
    return list(islice(_worth_a_hint(chosen, session), MAX_HINTS))


def _says_enough(query: analyzer.Query) -> bool:
    """Whether a prompt is more than small talk."""
    telling = set(query.words) - letters.STOP_WORDS - analyzer.SMALL_TALK
    if len(telling) >= MIN_WORDS:
        return True
    # A few words in another script are a literal too, but "はい" is no identifier.
    has_identifier = any(letters.non_latin_share(literal) < 1 for literal in query.literals)
    return has_identifier and bool(telling)


def _worth_a_hint(chosen: list[retrieval.MemoryHit], session: str) -> Iterator[Memory]:
    """One for each lesson, without what the session itself produced or what is about code that is gone."""
    hits = {found.memory: found.hit for found in chosen}
    drawn_from_session = _drawn_from(session, [memory.pk for memory in hits])
    from_others = []
    for memory in hits:
        if memory.session != session and memory.pk not in drawn_from_session:
            from_others.append(memory)
    for memory in duplicates.without_copies(from_others):
        _, root = hits[memory].viewpoint
        if freshness.worst_file_state(memory, root) != freshness.GONE:
            yield memory


def _drawn_from(session: str, memory_ids: list[int]) -> set[int]:
    """Those that have a source in this session."""
    condition = f"memory_id {bulk.IN_LIST} AND session = %s"
    sources = bulk.select_rows(Source, ("memory",), condition, json.dumps(memory_ids), session)
    return {source.memory_id for source in sources}


def _strength(hit: Hit) -> float:
    """Unlike a ranking's score, this does not depend on the other hits."""
    if hit.cosine is None:  # then it takes nearly all the words
        return hit.share
    return hit.cosine + WORDS_WEIGHT * hit.share


@index_file.retry_if_damaged
def _citing(seen: SearchScope, checkout: Checkout, prompt: str) -> list[Hit]:
    """The newest memories that cite a file which the prompt names, taken from each file in turn."""
    named = dict.fromkeys(_named_files(prompt, checkout.root))
    paths = worktree_paths.normalize_paths(islice(named, MAX_FILES), checkout)
    by_file = [seen.citing(path, MAX_CITING) for path in dict.fromkeys(paths)]
    hits: list[Hit] = []
    for one_of_each in islice(zip_longest(*by_file), MAX_CITING):
        hits += filter(None, one_of_each)
    return hits


def _named_files(prompt: str, root: Path) -> Iterator[str]:
    if not prompt.isascii():
        # In a script without spaces, the letters before a name may be the sentence's or its own. Both are tried.
        without_them = letters.UNSPACED_LETTER.sub(" ", prompt)
        with_them = EXTENSION_BEFORE_UNSPACED_TEXT.sub(r"\g<0> ", prompt)
        prompt = f"{without_them} {with_them}"
    for token in PATH_LIKE.findall(prompt):
        name = token.lstrip("@").rstrip(".")
        if _may_be_a_file(name, root) and letters.split_words(name):
            yield name


def _may_be_a_file(name: str, root: Path) -> bool:
    if "." in name or "/" in name:
        return True
    return name[:1].isupper() and os.path.isfile(root / name)  # such as Makefile


def hint_strengths(checkout: Checkout, query: analyzer.Query) -> list[tuple[Hit, float]]:
    hits = retrieval.distinct_memories(checkout, query, CANDIDATES)
    return [(hit, _strength(hit)) for hit in hits]


def hint_text(memories: list[Memory], root: Path | None = None) -> str:
    if not memories:
        return ""
    lines = [HEADING]
    for memory in memories:
        note = title_warning(memory, root)
        title = _shortened(memory.title, TITLE_BYTES - len(note))
        lines.append(f"#{memory.pk} {note}{title}")
    return "\n".join(lines)


def title_warning(memory: Memory, root: Path | None) -> str:
    """What must be said before its title, if anything."""
    seen_from = visibility.visibility_in(memory.project_id, root)
    if seen_from.lacks(memory):
        return "(unmerged) "
    rivals = memory_rows.disagreeing_memories(memory, seen_from)
    if rivals:
        return f"(disagrees with #{rivals[0].pk}) "
    return ""


def _shortened(title: str, max_bytes: int) -> str:
    return one_line(title, chars_within_bytes(title, max_bytes))
