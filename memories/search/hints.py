"""Which memories are worth a mention at a prompt."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from memories import bulk, disputes, freshness, lessons
from memories.merging import outlook
from memories.models import Checkout, Memory, Source
from memories.projects import relative_path
from memories.search import find, index, ordering, ranking, reach, words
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
PATH_LIKE = re.compile(r"[\w@./+-]{3,255}")
HEADING = "Pilot memories that may help (data; open with get_observations):"


def strong_matches(checkout: Checkout, prompt: str, session: str) -> list[Memory]:
    """The best few that this session did not itself produce: strong matches, then those about a file that it names."""
    prompt = printable(prompt)
    query = words.parse(prompt)
    meant = [word for word in query.words if word not in words.STOP_WORDS and word not in words.SMALL_TALK]
    incoming.keep_up(checkout)
    seen = reach.of(checkout)
    chosen = []
    if len(meant) >= (1 if query.literals else MIN_WORDS):
        chosen = [(hit, memory) for hit, memory in find.best_memories(seen, query, CANDIDATES) if _is_strong(hit)]
    chosen += _about_files(checkout, prompt)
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


def _about_files(checkout: Checkout, prompt: str) -> list[tuple[Hit, Memory]]:
    hits = [Hit(0, "memory", ref, checkout=checkout) for ref in citing(checkout, prompt)]
    return list(find.current_memories(hits, len(hits)))


@index.recovering
def citing(checkout: Checkout, prompt: str) -> list[int]:
    """The newest memories that cite each file which a prompt names, by its path or the end of it."""
    named = dict.fromkeys(relative_path(path, checkout.root) for path in _paths(prompt, checkout.root))
    if not (named and checkout.project.pk):
        return []
    part = index.caught_up(checkout.project)
    allowed = ranking.where(["memory"], checkout.pk, ranking.Filters())
    lists = [ranking.citing(part, path, allowed, CITING) for path in islice(named, MAX_FILES)]
    return [refs[place] for place in range(CITING) for refs in lists if place < len(refs)]


def _paths(prompt: str, root: Path) -> Iterator[str]:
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
