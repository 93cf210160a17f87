"""The memories that are about an error, whoever learned them."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.db.models.functions import Length

from capture import hook_files
from capture.events import error_lines
from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Trap
from capture.sessions import records
from memories.lib import caches, jobs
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


# JOINED: The file that lets the shell hook tell, without asking the server, that an output has no known error.  Each
# JOINED: line after the first has the words of one error. The first line lists the first word of each of those. While
# JOINED: there is no error at all the file is empty, and the hook line does not even start Python.

MAX_ERRORS = 20_000  # the latest
MAX_WORDS = 8
NOT_ASCII = "?"  # stands for the words of an error that has none in ASCII


def known_errors_path() -> Path:
    return hook_files.hook_file_path(hook_files.KNOWN_ERRORS)


def save_known_errors() -> None:
    with jobs.hold_lock("anchors"):
        hook_files.write_hook_file(hook_files.KNOWN_ERRORS, _content(_known_errors()))


def _known_errors() -> list[list[str]]:
    """The words of each error that a trap or a memory has."""
    traps = Trap.objects.filter(is_dismissed=False, sessions__gt=0).order_by("-met_at")
    stored = traps.values_list("anchors", flat=True)[:MAX_ERRORS]
    errors = [anchors.split() for anchors in stored]
    for error in errors_in_memories(MAX_ERRORS):
        errors.append(error.anchors)
    return errors


def _content(errors: list[list[str]]) -> bytes:
    if not errors:
        return b""
    first_words = set()
    lines = set()
    for anchors in errors:
        words = anchors[:MAX_WORDS] or [NOT_ASCII]
        first_words.add(words[0])
        lines.add(" ".join(words) + " ")
    header = " ".join(sorted(first_words))
    body = "\n".join(sorted(lines))
    return f"{header}\n{body}\n".encode()


def on_errors_named(**signal: object) -> None:
    """At once, and not in a task: a coworker's memory is read just before the session's first command."""
    save_known_errors()


# JOINED: A project's traps as people and agents are shown them. One error can take several lines, and is listed once.

MIN_SESSIONS = 2
LIFETIME = timedelta(days=90)  # without being met, while the project was worked on
COMPARED_OCCASIONS = 500  # the latest, in which the other lines of a dismissed error are looked for


def recurring_traps(project: Project) -> QuerySet[Trap]:
    """The most frequent first. Of the lines of one error, the most detailed comes first."""
    traps = Trap.objects.filter(project=project, sessions__gte=MIN_SESSIONS)
    return traps.order_by("-sessions", "-met_at", Length("anchors").desc(), "pk")


def active_traps(project: Project) -> QuerySet[Trap]:
    """Those that are not dismissed, faded or too old."""
    traps = recurring_traps(project).filter(is_dismissed=False, is_faded=False)
    last_worked_at = records.project_sessions(project.pk).values_list("ended_at", flat=True).first()
    if not last_worked_at:
        return traps.none()
    return traps.filter(met_at__gt=last_worked_at - LIFETIME)


def distinct_traps(traps: list[Trap]) -> Iterator[Trap]:
    """Without those that were last met in the same output as one before them."""
    occasions = set()
    for trap in traps:
        if trap.evidence_id not in occasions:
            occasions.add(trap.evidence_id)
            yield trap


def dismiss_trap(trap: Trap, is_dismissed: bool = True) -> None:
    """With the other lines of the same error: those that are never met without this one."""
    occasions = _evidence_ids(trap)
    latest = sorted(occasions)[-COMPARED_OCCASIONS:]
    pks = [trap.pk]
    for other in Trap.objects.filter(project=trap.project_id, evidence_id__in=latest):
        if _evidence_ids(other) <= occasions:
            pks.append(other.pk)
    Trap.objects.filter(pk__in=pks).update(is_dismissed=is_dismissed)


def _evidence_ids(trap: Trap) -> set[int]:
    return set(trap.occasions().values_list("evidence_id", flat=True))
