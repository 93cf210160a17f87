"""Which memories are worth a mention at a prompt."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from memories import disputes, freshness, lessons
from memories.merging import outlook
from memories.models import Checkout, Memory
from memories.projects import relative_path
from memories.search import find, index, ranking, words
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
    chosen = []
    if len(meant) >= (1 if query.literals else MIN_WORDS):
        chosen = [hit.ref for hit, strength in strengths(checkout, query) if strength >= STRONG]
    chosen = list(dict.fromkeys([*chosen, *citing(checkout, prompt)]))
    if not chosen:
        return []
    others = Memory.objects.filter(pk__in=chosen).exclude(session=session).exclude(sources__session=session).in_bulk()
    seen_from = outlook.of(checkout.project_id, checkout.root)
    best = lessons.distinct(seen_from.current(others[pk] for pk in chosen if pk in others))
    return list(islice((one for one in best if freshness.of(one, checkout.root) != freshness.GONE), MAX_HINTS))


@index.recovering
def citing(checkout: Checkout, prompt: str) -> list[int]:
    """The newest memories that cite each file which a prompt names, by its path or the end of it."""
    named = dict.fromkeys(relative_path(path, checkout.root) for path in _paths(prompt, checkout.root))
    if not named:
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


@index.recovering
def strengths(checkout: Checkout, query: words.Query) -> list[tuple[ranking.Hit, float]]:
    """The best hits, each with a measure that does not depend on the other hits, as a ranking's score does."""
    hits = find.distinct_memories(checkout, query, CANDIDATES)
    shares = ranking.coverage(index.part(checkout.project), query, [hit.document for hit in hits])
    # Without a vector, it takes nearly all the words.
    return [
        (hit, share if hit.cosine is None else hit.cosine + WORDS_WEIGHT * share)
        for hit, share in zip(hits, shares, strict=True)
    ]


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
