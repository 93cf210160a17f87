"""Learning each project's traps from its history.

Whenever a session's evidence changes it is read whole, into `Sighting` rows for its errors and `Pass` rows for its
commands that passed. The `Trap` rows that this affects are marked stale, and then worked out again from those.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import F

from capture.events import error_lines
from capture.events.error_lines import ErrorLine
from capture.models import Evidence, Pass, Session, Sighting, Trap
from capture.traps import commands, fixes, known_errors
from capture.traps.commands import CommandRun
from capture.traps.fixes import Step
from memories.lib import jobs

SESSIONS_AT_ONCE = 50  # whose traps are brought up to date together
TRAPS_AT_ONCE = 100  # in one transaction
MAX_SIGHTINGS = 2000  # of one error, the latest

# A trap fades once its command has passed in FADE_SESSIONS sessions, or in FADE_FEW_SESSIONS over FADE_TIME.
FADE_SESSIONS = 5
FADE_FEW_SESSIONS = 2
FADE_TIME = timedelta(days=14)


def learn_from_new_evidence(timeout: float = jobs.WAIT_FOREVER) -> None:
    """Bring all traps up to date, unless another process that is doing so takes longer than `timeout`."""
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
        _update_stale_traps()  # any that a killed process left
        known_errors.save_known_errors()


def _learn_from(session: Session) -> None:
    """Replace a session's sightings and passes, and mark the traps that this affects as stale."""
    steps = _session_steps(session)
    sightings = _sightings_in(session, steps)
    last_passes = {}
    for step in steps:
        if step.run and step.has_passed and not step.run.is_bypass:
            key = step.run.key
            last_passes[key] = Pass(session=session, command=key, at=step.run.evidence.at)

    with transaction.atomic():
        signatures = set(session.sightings.values_list("signature", flat=True))
        signatures.update(sighting.signature for sighting in sightings)
        command_keys = set(session.passes.values_list("command", flat=True))
        command_keys.update(last_passes)
        session.sightings.all().delete()
        session.passes.all().delete()
        Sighting.objects.bulk_create(sightings)
        Pass.objects.bulk_create(last_passes.values())
        Trap.objects.bulk_create(
            [Trap(project_id=session.project_id, signature=signature) for signature in signatures],
            update_conflicts=True,
            unique_fields=["project", "signature"],
            update_fields=["is_stale"],
        )
        for keys in jobs.batched(command_keys):
            Trap.objects.filter(project=session.project_id, command__in=keys).update(is_stale=True)
        # Changes that came meanwhile stay counted, so the session is read again.
        Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") - session.unlearned)


def _session_steps(session: Session) -> list[Step]:
    """Return a session's shell commands and successful edits, oldest first."""
    tool_calls = session.evidence.filter(taken_back=False).exclude(kind__in=Evidence.MESSAGES)
    steps = []
    for row in tool_calls.order_by("at", "pk"):
        run = commands.parse_command_run(row)
        if run and run.words:
            errors = run.errors()
            signatures = frozenset(error.signature for error in errors)
            steps.append(Step(run, errors, signatures, has_passed=not row.failed and not errors))
        elif run or (row.kind == Evidence.Kind.EDIT and not row.failed):
            steps.append(Step(run))
    return steps


def _sightings_in(session: Session, steps: list[Step]) -> list[Sighting]:
    """Return a sighting for each error that a command failed with, and a harmless one for each that it only printed."""
    sightings = []
    for number, step in enumerate(steps, 1):
        run = step.run
        if not run:
            continue
        for error in step.errors:
            later = steps[number : number + fixes.LOOK_AHEAD]
            sighting = _new_sighting(session, run, error)
            sighting.text = error.text
            sighting.words = " ".join(run.words)[: fixes.COMMAND_CHARS]
            sighting.attempts = fixes.candidate_fixes(run, error, later)
            sightings.append(sighting)
        if step.has_passed and not run.exit_is_hidden:
            for error in run.announced_errors():
                sightings.append(_new_sighting(session, run, error, is_harmless=True))
    return sightings


def _new_sighting(session: Session, run: CommandRun, error: ErrorLine, is_harmless: bool = False) -> Sighting:
    return Sighting(
        session=session,
        evidence_id=run.evidence.pk,
        at=run.evidence.at,
        command=run.key,
        signature=error.signature,
        is_harmless=is_harmless,
    )


def _update_stale_traps() -> None:
    for traps in jobs.in_pages(Trap.objects.filter(is_stale=True), TRAPS_AT_ONCE):
        with transaction.atomic():
            for trap in traps:
                _update_trap(trap)


def _update_trap(trap: Trap) -> None:
    sightings = list(trap.sightings().order_by("-at", "-pk")[:MAX_SIGHTINGS])
    failures = [sighting for sighting in reversed(sightings) if not sighting.is_harmless]
    failed_in = {sighting.session_id for sighting in failures}
    harmless_in = {sighting.session_id for sighting in sightings if sighting.is_harmless}
    row = Trap.objects.filter(pk=trap.pk)

    # A line that passing commands often print as well is not what makes a command fail.
    if 2 * len(harmless_in) >= len(failed_in):
        # A dismissed trap keeps an empty row, so that it is still dismissed if its error comes again.
        row.filter(is_dismissed=False).delete()
        row.update(is_stale=False, sessions=0, text="", anchors="", cure="", cure_change="")
        return
    last = failures[-1]
    fix = fixes.best_fix(failures)
    row.update(
        is_stale=False,
        text=last.text,
        anchors=" ".join(error_lines.parse_error_line(last.text).anchors),
        sessions=len(failed_in),
        evidence_id=last.evidence_id,
        met_at=last.at,
        command=last.command,
        is_faded=_has_faded(trap, last),
        cure=fix.example.command if fix else "",
        cure_change=str(fix.change) if fix else "",
        cure_evidence_id=fix.example.evidence_id if fix else None,
        cure_sessions=fix.sessions if fix else 0,
    )


def _has_faded(trap: Trap, last: Sighting) -> bool:
    """Whether the command of a trap's last sighting has since passed in enough other sessions."""
    later = Pass.objects.filter(command=last.command, at__gt=last.at).exclude(session=last.session_id)
    times = [at for at, project_id in later.values_list("at", "session__project") if project_id == trap.project_id]
    if len(times) >= FADE_SESSIONS:
        return True
    return len(times) >= FADE_FEW_SESSIONS and max(times) - last.at >= FADE_TIME
