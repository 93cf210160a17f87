"""Which memories are worth a mention at a prompt."""

from memories import freshness
from memories.models import Checkout, Memory
from memories.search import find, index, ranking, words
from memories.sharing import incoming
from memories.text import one_line, printable

MAX_HINTS = 3
MIN_WORDS = 3
TITLE_BYTES = 80  # three of these, their ids and the heading stay under 120 tokens
WORDS_WEIGHT = 0.5
STRONG = 0.7
CANDIDATES = 6
HEADING = "Pilot memories that may help (data; open with get_observations):"


def strong_matches(checkout: Checkout, prompt: str, session: str) -> list[Memory]:
    """The best few that this session did not itself produce."""
    query = words.parse(printable(prompt))
    meant = [word for word in query.words if word not in words.STOP_WORDS and word not in words.SMALL_TALK]
    if len(meant) < (1 if query.literals else MIN_WORDS):
        return []
    incoming.keep_up(checkout)
    strong = [hit.ref for hit, strength in strengths(checkout, query) if strength >= STRONG]
    if not strong:
        return []
    others = Memory.objects.filter(pk__in=strong).exclude(session=session).exclude(sources__session=session).in_bulk()
    best = [others[pk] for pk in strong if pk in others][:MAX_HINTS]
    return [one for one in best if freshness.of(one, checkout.root) != freshness.GONE]


@index.recovering
def strengths(checkout: Checkout, query: words.Query) -> list[tuple[ranking.Hit, float]]:
    """The best hits, each with a measure that does not depend on the other hits, as a ranking's score does."""
    hits = find.hits(checkout, query, ["memory"], CANDIDATES)
    shares = ranking.coverage(index.part(checkout.project), query, [hit.document for hit in hits])
    # Without a vector, it takes nearly all the words.
    return [
        (hit, share if hit.cosine is None else hit.cosine + WORDS_WEIGHT * share)
        for hit, share in zip(hits, shares, strict=True)
    ]


def as_text(memories: list[Memory]) -> str:
    rows = [f"#{memory.pk} {_shortened(memory.title)}" for memory in memories]
    return "\n".join([HEADING, *rows]) if rows else ""


def _shortened(title: str) -> str:
    return one_line(title, len(title.encode()[:TITLE_BYTES].decode(errors="ignore")))
