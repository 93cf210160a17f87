"""Finding the memories that a batch may confirm or correct, so that a provider does not write them again."""

from itertools import chain, islice, zip_longest

from capture.models import Evidence, Session
from capture.sessions.evidence_kind import split_into_passages
from capture.synthesis.items import Item
from capture.traps import known_errors
from memories.branches import visibility
from memories.index import analyzer, index_file
from memories.lib import jobs
from memories.models import Checkout, Memory
from memories.results import rules
from memories.search import prompt_hints, retrieval, scopes
from memories.versions import duplicates

FOR_EACH_ERROR = 3
FOR_EACH_FILE = 2
FOR_EACH_PASSAGE = 2
# Searches in one request.
MAX_ERRORS = 20
MAX_FILES = 20
MAX_PASSAGES = 40
MIN_PASSAGE_CHARS = 80  # of a reply; a shorter one only says how the work is going
ERROR_CHARS = 500


def memories_for_errors(session: Session, items: list[Item]) -> list[Memory]:
    """Return the memories that name one of the errors or were drawn from it, and the best match for each error."""
    pks = []
    texts = []
    for item in items:
        if item.first.kind == Evidence.Kind.COMMAND:
            pks.append(known_errors.memory_ids_for_output(session.project, item.first.text)[:FOR_EACH_ERROR])
        if item.is_failure:
            texts += [error.text for error in item.errors] or [item.first.text[-ERROR_CHARS:]]
    traps = known_errors.traps_among(session.project_id, [error for item in items for error in item.errors])
    for trap in islice(traps, MAX_ERRORS):
        if trap.sessions > 1 and (memory := known_errors.memory_for_trap(trap)):
            pks.append([memory.pk])
    by_pk = Memory.objects.in_bulk(chain.from_iterable(pks))
    named = [by_pk[pk] for pk in jobs.in_turns(pks) if pk in by_pk]
    searched = _best_matches(session.checkout, list(dict.fromkeys(texts))[:MAX_ERRORS], count=1)
    return _current(session, named + searched)


@index_file.retry_if_damaged
def memories_for_subjects(session: Session, items: list[Item]) -> list[Memory]:
    """Return the best matches for the passages that were said, in turn with the newest memories of each file."""
    edits_first = sorted(items, key=lambda item: item.first.kind != Evidence.Kind.EDIT)
    paths = dict.fromkeys(path for item in edits_first for row in item.rows for path in row.files)
    scope = scopes.project_scope(session.checkout)
    hits = jobs.in_turns(scope.memories_citing(path, FOR_EACH_FILE) for path in islice(paths, MAX_FILES))
    for_files = [found.memory for found in retrieval.current_among(hits)]

    prompts = [item.text for item in items if item.first.kind == Evidence.Kind.PROMPT]
    replies = [item.text for item in items if item.first.kind == Evidence.Kind.REPLY]
    messages = prompts + sorted((text for text in replies if len(text) >= MIN_PASSAGE_CHARS), key=len, reverse=True)
    passages = jobs.in_turns(split_into_passages(text) for text in messages or [item.text for item in items])
    for_passages = _best_matches(session.checkout, list(dict.fromkeys(passages))[:MAX_PASSAGES], FOR_EACH_PASSAGE)
    return _current(session, jobs.in_turns([for_passages, for_files]))


def own_rules(session: Session) -> list[Memory]:
    """Return the project's rules. The user may repeat or reverse one in words that share nothing with it."""
    return _current(session, rules.standing_rules(session.project))


def _best_matches(checkout: Checkout, texts: list[str], count: int) -> list[Memory]:
    """Search for each text. Return each one's best match, the strongest first, and then each one's second best."""
    scope = scopes.project_scope(checkout)
    rankings = [retrieval.best_current_memories(scope, analyzer.parse_query(text), count) for text in texts]
    memories = []
    for place in zip_longest(*rankings):
        matches = sorted(filter(None, place), key=lambda match: prompt_hints.match_strength(match.hit), reverse=True)
        memories += [match.memory for match in matches]
    return memories


def _current(session: Session, memories: list[Memory]) -> list[Memory]:
    """Load in full, and return each once, those that are the project's own and current in the session's checkout."""
    pks = list(dict.fromkeys(memory.pk for memory in memories))
    loaded = Memory.objects.in_bulk(pks)
    own = [loaded[pk] for pk in pks if pk in loaded and loaded[pk].project_id == session.project_id]
    visible = visibility.visibility_in(session.project_id, session.checkout.root)
    return list(duplicates.without_copies(visible.current(own)))
