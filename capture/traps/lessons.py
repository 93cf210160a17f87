"""The memories that are about an error, whoever learned them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from django.db.models import Q, QuerySet

from capture import error_lines
from capture.error_lines import ErrorLine
from capture.models import Evidence, Trap
from memories.models import HAS_ERRORS, Change, Memory, Project

CACHED_PROJECTS = 8
CITED_OCCASIONS = 20
IDENTIFIER = re.compile(r"\b(?=\w*_)\w+")
RETIRED = (Memory.Status.SUPERSEDED, Memory.Status.RETRACTED)


def _with_errors() -> QuerySet[Memory]:
    return Memory.objects.filter(HAS_ERRORS).exclude(status__in=RETIRED).order_by("-pk")


def _lines(errors: list[str]) -> Iterator[ErrorLine]:
    """Of an error text with several lines, it takes one that tells."""
    for text in errors:
        lines = [line for line in text.splitlines() if line.strip()]
        telling = [line for line in lines if error_lines.is_statement(line)] or lines[:1]
        yield from filter(error_lines.is_specific, map(error_lines.parse, telling))


def every_error(limit: int) -> Iterator[ErrorLine]:
    for errors in _with_errors().values_list("errors", flat=True)[:limit]:
        yield from _lines(errors)


@lru_cache(maxsize=CACHED_PROJECTS)
def _known(project_id: int, uid: str, latest_changes: tuple[int, int]) -> list[tuple[int, ErrorLine]]:
    rows = _with_errors().filter(Q(project=project_id) | Q(everywhere=True)).values_list("pk", "errors")
    return [(pk, line) for pk, errors in rows for line in _lines(errors)]


def naming(project: Project, output: str) -> list[int]:
    """The memories with an error that this output has, the newest first."""
    latest_changes = (Change.latest(project.pk, ["memory"]), Change.latest_everywhere())
    known = _known(project.pk, project.uid, latest_changes)
    if not known:
        return []
    lower = output.lower()
    present = set(error_lines.WORD.findall(lower))
    candidates = [(pk, error) for pk, error in known if error.words - {"redacted"} <= present]
    return list(dict.fromkeys(pk for pk, error in candidates if _has(lower, error)))


def _has(lower_output: str, error: ErrorLine) -> bool:
    longest = max(error.words - {"redacted"} or error.words, key=len)
    lines = (line for line in lower_output.split("\n") if longest in line)
    if "_" not in error.text:
        lines = (IDENTIFIER.sub(" ", line) for line in lines)  # a test's name can have the same words
    return any(error.words - {"redacted"} <= set(error_lines.WORD.findall(line)) for line in lines)


def of_trap(trap: Trap) -> Memory | None:
    """One that names its error, or else one that was distilled from an occasion of it."""
    if named := naming(trap.project, trap.text):
        return Memory.objects.filter(pk=named[0]).first()
    occasions = trap.sightings().order_by("-at").values_list("evidence_id", flat=True)[:CITED_OCCASIONS]
    digests = list(Evidence.objects.filter(pk__in=list(occasions)).values_list("digest", flat=True))
    citing = Memory.objects.filter(sources__digest__in=digests).order_by("-created_at")
    active = (one for one in citing if one.project_id == trap.project_id and one.status == Memory.Status.ACTIVE)
    return next(active, None)
