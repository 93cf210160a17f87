"""The existing memories that a request shows, so that its findings can confirm or supersede them."""

from itertools import zip_longest

from capture.models import Evidence, Session
from memories.index import analyzer
from memories.models import Memory, Origin
from memories.search import retrieval

RELATED_MEMORIES = 8
SHOWN_RULES = 10
QUERIES = 3  # from the longest prompts, and as many again from the longest messages of either side
QUERY_CHARS = 1000


def _related_memories(session: Session, batch: list[Evidence]) -> list[Memory]:
    pks = _best_matches(session, _queries(batch))
    has_prompt = any(row.kind == Evidence.Kind.PROMPT for row in batch)
    if has_prompt and session.project.pk:  # the user may reverse a rule in words that share nothing with it
        pks += _latest_rules(session)
    return list(Memory.objects.filter(pk__in=pks).order_by("pk"))


def _queries(batch: list[Evidence]) -> list[str]:
    """A batch has several subjects, so each of its longest messages is searched for separately."""
    messages = [row for row in batch if row.kind in Evidence.SAID]
    messages.sort(key=lambda row: -row.size)
    if messages:
        prompts = [row for row in messages if row.kind == Evidence.Kind.PROMPT]
        chosen = prompts[:QUERIES] + messages[:QUERIES]
    else:
        chosen = batch[:QUERIES]
    texts = [row.text[:QUERY_CHARS] for row in chosen]
    return list(dict.fromkeys(texts))


def _best_matches(session: Session, queries: list[str]) -> list[int]:
    """Every query's best match, then every query's second best, and so on."""
    rankings = []
    for query in queries:
        ranking = retrieval.distinct_memories(session.checkout, analyzer.parse_query(query), RELATED_MEMORIES)
        rankings.append(ranking)
    pks = []
    for hits in zip_longest(*rankings):
        for hit in hits:
            if hit is not None and hit.ref not in pks:
                pks.append(hit.ref)
    return pks[:RELATED_MEMORIES]


def _latest_rules(session: Session) -> list[int]:
    rules = Memory.objects.filter(project=session.project, rule=True, origin=Origin.LOCAL)
    statuses = rules.order_by("-pk").values_list("pk", "status")
    # Filtered here: with the status in the query, SQLite walks all the project's memories.
    active = [pk for pk, status in statuses if status == Memory.Status.ACTIVE]
    return active[:SHOWN_RULES]
