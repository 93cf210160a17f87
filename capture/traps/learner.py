"""Learning each project's errors from its history, with no model. A session is read whole, whenever it changes."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import F

from capture.events import error_lines
from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Pass, Session, Sighting, Trap
from capture.traps import commands, fixes, known_errors
from capture.traps.commands import CommandRun
from capture.traps.fixes import Fix, Step
from memories.lib import jobs

SESSIONS_AT_ONCE = 50  # sessions whose traps are brought up to date together
TRAPS_AT_ONCE = 100  # in one transaction
MAX_SIGHTINGS = 2000  # of one error, the latest

# A trap fades once its command has passed in FADE_SESSIONS sessions, or in FADE_FEW_SESSIONS over FADE_TIME.
FADE_SESSIONS = 5
FADE_FEW_SESSIONS = 2
FADE_TIME = timedelta(days=14)


def learn_from_new_evidence(timeout: float = jobs.WAIT_FOREVER) -> None:
    due = Session.objects.filter(unlearned__gt=0).order_by("-pk")
    with jobs.hold_lock("traps", timeout) as is_locked:
        if not is_locked:
            return
        if not due.exists() and not Trap.objects.filter(is_stale=True).exists():
            return
        while not jobs.stopping.is_set():
            newest = due.first()
            if not newest:
                break
            for session in due.filter(project=newest.project_id)[:SESSIONS_AT_ONCE]:
                _learn_from(session)
            _update_stale_traps()
        _update_stale_traps()  # those that a killed process left
        known_errors.save_known_errors()


def _learn_from(session: Session) -> None:
    """Replace what is known of a session's errors, and mark the traps that this affects."""
    steps = _steps(session)
    sightings = _sightings(session, steps)
    passes = _last_passes(session, steps)

    with transaction.atomic():
        signatures = set(session.sightings.values_list("signature", flat=True))
        signatures.update(sighting.signature for sighting in sightings)
        passed = set(session.passes.values_list("command", flat=True))
        passed.update(passes)
        session.sightings.all().delete()
        session.passes.all().delete()
        Sighting.objects.bulk_create(sightings)
        Pass.objects.bulk_create(passes.values())
        _mark_stale(session.project_id, signatures, passed)
        # Changes that came meanwhile stay counted, so the session is read again.
        Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") - session.unlearned)


def _steps(session: Session) -> list[Step]:
    """Its shell commands and successful edits, oldest first."""
    tools = session.evidence.filter(taken_back=False).exclude(kind__in=Evidence.SAID)
    steps = []
    for row in tools.order_by("at", "pk"):
        run = commands.parse_command_run(row)
        if run:
            steps.append(_step_of(run))
        elif row.kind == Evidence.Kind.EDIT and not row.failed:
            steps.append(Step(run=None))
    return steps


def _step_of(run: CommandRun) -> Step:
    if not run.words:
        return Step(run)
    errors = run.errors()
    signatures = frozenset(error.signature for error in errors)
    has_passed = not run.evidence.failed and not errors
    return Step(run, errors, signatures, has_passed)


def _sightings(session: Session, steps: list[Step]) -> list[Sighting]:
    sightings = []
    for number, step in enumerate(steps, 1):
        run = step.run
        if not run:
            continue
        for error in step.errors:
            later = steps[number : number + fixes.LOOK_AHEAD]
            sighting = _sighting(session, run, error)
            sighting.text = error.text
            sighting.words = " ".join(run.words)[: fixes.COMMAND_CHARS]
            sighting.attempts = fixes.candidate_fixes(run, error, later)
            sightings.append(sighting)
        if step.has_passed and not run.exit_is_hidden:
            for error in run.announced_errors():
                sightings.append(_sighting(session, run, error, is_harmless=True))
    return sightings


def _sighting(session: Session, run: CommandRun, error: ErrorLine, is_harmless: bool = False) -> Sighting:
    return Sighting(
        session=session,
        evidence_id=run.evidence.pk,
        at=run.evidence.at,
        command=run.key,
        signature=error.signature,
        is_harmless=is_harmless,
    )


def _last_passes(session: Session, steps: list[Step]) -> dict[int, Pass]:
    """By the key of their command."""
    passes = {}
    for step in steps:
        run = step.run
        if run and step.has_passed and not run.is_bypass:
            key = run.key
            passes[key] = Pass(session=session, command=key, at=run.evidence.at)
    return passes


def _mark_stale(project_id: int, signatures: Collection[int], passed: Collection[int]) -> None:
    """The traps of these errors, which are made if need be, and the traps of these commands."""
    Trap.objects.bulk_create(
        [Trap(project_id=project_id, signature=signature) for signature in signatures],
        update_conflicts=True,
        unique_fields=["project", "signature"],
        update_fields=["is_stale"],
    )
    for keys in jobs.batched(passed):
        Trap.objects.filter(project=project_id, command__in=keys).update(is_stale=True)


def _update_stale_traps() -> None:
    for traps in jobs.in_pages(Trap.objects.filter(is_stale=True), TRAPS_AT_ONCE):
        with transaction.atomic():
            for trap in traps:
                _update(trap)


def _update(trap: Trap) -> None:
    newest_first = trap.sightings().order_by("-at", "-pk")[:MAX_SIGHTINGS]
    failures = []
    harmless = []
    for sighting in reversed(newest_first):
        if sighting.is_harmless:
            harmless.append(sighting)
        else:
            failures.append(sighting)

    sessions = _count_sessions(failures)
    # A line that passing commands often print as well is not what makes a command fail.
    if 2 * _count_sessions(harmless) >= sessions:
        _discard(trap)
        return
    last = failures[-1]
    Trap.objects.filter(pk=trap.pk).update(
        is_stale=False,
        text=last.text,
        anchors=" ".join(error_lines.parse_error_line(last.text).anchors),
        sessions=sessions,
        evidence_id=last.evidence_id,
        met_at=last.at,
        command=last.command,
        is_faded=_has_faded(trap, last),
        **_fix_fields(fixes.best_fix(failures)),
    )


def _count_sessions(sightings: Iterable[Sighting]) -> int:
    return len({sighting.session_id for sighting in sightings})


def _discard(trap: Trap) -> None:
    """A dismissed trap keeps an empty row, so that it is still dismissed if its error comes again."""
    row = Trap.objects.filter(pk=trap.pk)
    row.filter(is_dismissed=False).delete()
    row.update(is_stale=False, sessions=0, text="", anchors="", cure="", cure_change="")


def _fix_fields(cure: Fix | None) -> dict[str, object]:
    if not cure:
        return {"cure": "", "cure_change": "", "cure_evidence_id": None, "cure_sessions": 0}
    return {
        "cure": cure.example,
        "cure_change": str(cure.change),
        "cure_evidence_id": cure.evidence_id,
        "cure_sessions": cure.sessions,
    }


def _has_faded(trap: Trap, last: Sighting) -> bool:
    later = Pass.objects.filter(command=last.command, at__gt=last.at).exclude(session=last.session_id)
    passes = later.values_list("at", "session__project")
    times = [at for at, project_id in passes if project_id == trap.project_id]
    if len(times) >= FADE_SESSIONS:
        return True
    if len(times) < FADE_FEW_SESSIONS:
        return False
    return max(times) - last.at >= FADE_TIME
