"""The memories that are about an error, whoever learned them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q, QuerySet

from capture.events import error_lines
from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Trap
from memories.lib import caches
from memories.models import HAS_ERRORS, Change, Memory, Project

CACHED_PROJECTS = 8
CITED_OCCASIONS = 20
IDENTIFIER = re.compile(r"\b(?=\w*_)\w+")
RETIRED = (Memory.Status.SUPERSEDED, Memory.Status.RETRACTED)


class MemoryErrorLine(NamedTuple):
    memory_id: int
    error: ErrorLine
    required_words: frozenset[str]  # those that an output must have


def _memories_with_errors() -> QuerySet[Memory]:
    """The newest first."""
    return Memory.objects.filter(HAS_ERRORS).exclude(status__in=RETIRED).order_by("-pk")


def _parse_errors(texts: list[str]) -> Iterator[ErrorLine]:
    """Of each text, the lines that state an error or, with none, the first."""
    for text in texts:
        lines = [line for line in text.splitlines() if line.strip()]
        statements = list(filter(error_lines.is_error_statement, lines))
        yield from error_lines.specific_errors(statements or lines[:1])


def errors_in_memories(limit: int) -> Iterator[ErrorLine]:
    """Those of the newest `limit` memories that have any, in all projects."""
    for texts in _memories_with_errors().values_list("errors", flat=True)[:limit]:
        yield from _parse_errors(texts)


@caches.memoize(CACHED_PROJECTS)
def _named_errors(
    project_id: int, uid: str, latest_change: int, latest_change_everywhere: int
) -> list[MemoryErrorLine]:
    """The arguments after the first only make the cache's key."""
    memories = _memories_with_errors().filter(Q(project=project_id) | Q(everywhere=True))
    named = []
    for pk, texts in memories.values_list("pk", "errors"):
        for error in _parse_errors(texts):
            named.append(MemoryErrorLine(pk, error, error.words - {error_lines.REDACTED}))
    return named


def memory_ids_for_output(project: Project, output: str) -> list[int]:
    """The memories with an error that this output has, the newest first."""
    latest_change = Change.latest(project.pk, ["memory"])
    known = _named_errors(project.pk, project.uid, latest_change, Change.latest_everywhere())
    if not known:
        return []
    lower = output.lower()
    words = set(error_lines.WORD.findall(lower))
    pks = []
    for named in known:
        if named.required_words <= words and _is_on_one_line(named, lower):
            pks.append(named.memory_id)
    return list(dict.fromkeys(pks))


def _is_on_one_line(named: MemoryErrorLine, lower_output: str) -> bool:
    longest = max(named.required_words or named.error.words, key=len)
    for line in lower_output.split("\n"):
        if longest not in line:
            continue
        if "_" not in named.error.text:
            line = IDENTIFIER.sub(" ", line)  # a test's name can have the same words
        if named.required_words.issubset(error_lines.WORD.findall(line)):
            return True
    return False


def memory_for_trap(trap: Trap) -> Memory | None:
    """One that names its error, or else one that was distilled from an occasion of it."""
    pks = memory_ids_for_output(trap.project, trap.text)
    if pks:
        return Memory.objects.filter(pk=pks[0]).first()

    latest = trap.sightings().order_by("-at")[:CITED_OCCASIONS]
    evidence_ids = list(latest.values_list("evidence_id", flat=True))
    evidence = Evidence.objects.filter(pk__in=evidence_ids)
    digests = list(evidence.values_list("digest", flat=True))
    # Filtered here, so that SQLite starts from the digests.
    for memory in Memory.objects.filter(sources__digest__in=digests).order_by("-created_at"):
        if memory.project_id == trap.project_id and memory.status == Memory.Status.ACTIVE:
            return memory
    return None
