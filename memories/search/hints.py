"""Which memories are worth a mention at a prompt."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from memories import bulk, disputes, freshness, lessons, letters, placing
from memories.merging import outlook
from memories.models import Checkout, Memory, Source
from memories.search import find, index, ordering, reach, words
from memories.search.matching import Hit
from memories.sharing import incoming
from memories.text import one_line, printable

MAX_HINTS = 3
MIN_WORDS = 3
TITLE_BYTES = 80  # three of these, their ids and the heading stay under 120 tokens
WORDS_WEIGHT = 0.5
STRONG = 0.7
CANDIDATES = 6
CITING = 40  # for each file; many may be repeats
MAX_FILES = 10
PATH_LIKE = re.compile(rf"[\w{letters.MARKS}@./+-]{{3,255}}")
ENDING_IN_UNSPACED_TEXT = re.compile(rf"\.[A-Za-z0-9]+(?=[{letters.UNSPACED}])")
HEADING = "Pilot memories that may help (data; open with get_observations):"


def strong_matches(checkout: Checkout, prompt: str, session: str) -> list[Memory]:
    """The best few that this session did not itself produce: strong matches, then those about a file that it names."""
    prompt = printable(prompt)
    query = words.parse(prompt)
    meant = [word for word in query.words if word not in words.STOP_WORDS and word not in words.SMALL_TALK]
    incoming.keep_up(checkout)
    seen = reach.of(checkout)
    chosen = []
    # A few words in another script are a literal too, but "はい" is no identifier.
    has_identifier = any(letters.foreign_share(literal) < 1 for literal in query.literals)
    if len(meant) >= (1 if has_identifier else MIN_WORDS):
        chosen = [(hit, memory) for hit, memory in find.best_memories(seen, query, CANDIDATES) if _is_strong(hit)]
    chosen += _about_files(seen, checkout, prompt)
    if not chosen:
        return []
    drawn_from_it = f"memory_id {bulk.AMONG} AND session = %s"
    ids = json.dumps([memory.pk for _, memory in chosen])
    own = {source.memory_id for source in bulk.select(Source, ("memory",), drawn_from_it, ids, session)}
    roots = {memory: ordering.root_of(hit) for hit, memory in chosen}
    others = lessons.distinct(memory for memory in roots if memory.session != session and memory.pk not in own)
    return list(islice((one for one in others if freshness.of(one, roots[one]) != freshness.GONE), MAX_HINTS))


def _is_strong(hit: Hit) -> bool:
    return _strength(hit) >= STRONG


def _strength(hit: Hit) -> float:
    """A measure that does not depend on the other hits, as a ranking's score does."""
    if hit.cosine is None:  # then it takes nearly all the words
        return hit.share
    return hit.cosine + WORDS_WEIGHT * hit.share


def _about_files(seen: reach.Reach, checkout: Checkout, prompt: str) -> list[tuple[Hit, Memory]]:
    return list(find.current_memories(_citing(seen, checkout, prompt)))


def citing(checkout: Checkout, prompt: str) -> list[int]:
    """Of a checkout's own project."""
    return [hit.ref for hit in _citing(reach.own(checkout), checkout, prompt)]


@index.recovering
def _citing(seen: reach.Reach, checkout: Checkout, prompt: str) -> list[Hit]:
    """The newest memories that cite each file which a prompt names, by its path or the end of it."""
    named = islice(dict.fromkeys(_paths(prompt, checkout.root)), MAX_FILES)
    lists = [seen.citing(path, CITING) for path in dict.fromkeys(placing.spellings(named, checkout))]
    return [hits[place] for place in range(CITING) for hits in lists if place < len(hits)]


def _paths(prompt: str, root: Path) -> Iterator[str]:
    if not prompt.isascii():  # without spaces, the letters before a name may be the sentence's or its own
        without_them = letters.UNSPACED_LETTER.sub(" ", prompt)
        with_them = ENDING_IN_UNSPACED_TEXT.sub(r"\g<0> ", prompt)
        prompt = f"{without_them} {with_them}"
    for token in PATH_LIKE.findall(prompt):
        name = token.lstrip("@").rstrip(".")
        is_capitalised_file = name[:1].isupper() and os.path.isfile(root / name)  # such as Makefile
        if words.split(name) and ("." in name or "/" in name or is_capitalised_file):
            yield name


def strengths(checkout: Checkout, query: words.Query) -> list[tuple[Hit, float]]:
    return [(hit, _strength(hit)) for hit in find.distinct_memories(checkout, query, CANDIDATES)]


def as_text(memories: list[Memory], root: Path | None = None) -> str:
    rows = []
    for memory in memories:
        note = caution(memory, root)
        rows.append(f"#{memory.pk} {note}{_shortened(memory.title, TITLE_BYTES - len(note))}")
    return "\n".join([HEADING, *rows]) if rows else ""


def caution(memory: Memory, root: Path | None) -> str:
    """What must be said before its title, if anything."""
    seen_from = outlook.of(memory.project_id, root)
    if seen_from.lacks(memory):
        return "(unmerged) "
    rivals = disputes.rivals(memory, seen_from)
    return f"(disagrees with #{rivals[0].pk}) " if rivals else ""


def _shortened(title: str, size: int) -> str:
    return one_line(title, len(title.encode()[:size].decode(errors="ignore")))
