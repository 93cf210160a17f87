"""Learning each project's errors from its history, with no model. A session is looked at whole, whenever it changes."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import F

from capture import error_lines, events
from capture.error_lines import ErrorLine
from capture.models import Evidence, Pass, Session, Sighting, Trap
from capture.traps import anchors, commands, cures
from capture.traps.cures import Step
from memories import work

GROUP = 50  # sessions whose traps are brought up to date together
FADE_SESSIONS = 5  # in which its command has passed since; or fewer, over a longer time:
FADE_FEW_SESSIONS = 2
FADE_TIME = timedelta(days=14)
MAX_SIGHTINGS = 2000  # of one error, the latest


def catch_up(timeout: float = work.WAIT) -> None:
    due = Session.objects.filter(unlearned__gt=0)
    with work.lock("traps", timeout) as mine:
        if not (mine and (due.exists() or Trap.objects.filter(is_stale=True).exists())):
            return
        while not work.stopping.is_set() and (first := due.order_by("-pk").first()):
            for session in due.filter(project=first.project_id).order_by("-pk")[:GROUP]:
                _look_at(session)
            _update_stale_traps()
        _update_stale_traps()  # those that a killed process left
        anchors.save()


def _look_at(session: Session) -> None:
    """Replace what is known of a session's errors, and mark the traps that this touches."""
    evidence = session.evidence.filter(taken_back=False).exclude(kind__in=Evidence.SAID).order_by("at", "pk")
    steps, errors = _steps(list(evidence))
    sightings, passes = [], {}
    for place, step in enumerate(steps):
        if not (run := step.run):
            continue
        common = {"session": session, "evidence_id": run.evidence.pk, "at": run.evidence.at, "command": run.key}
        words = " ".join(run.words)[: cures.COMMAND_CHARS]
        for error in errors[place]:
            attempts = cures.attempts(run, error, steps[place + 1 : place + 1 + cures.LOOK_AHEAD])
            sightings.append(
                Sighting(signature=error.signature, text=error.text, words=words, attempts=attempts, **common)
            )
        if step.has_passed and not run.is_bypass:
            passes[run.key] = Pass(session=session, command=run.key, at=run.evidence.at)
        if step.has_passed and not run.exit_is_hidden:
            harmless = error_lines.of_failure(events.own_output(run.command, run.output), is_certain=False)
            sightings += [Sighting(signature=error.signature, is_harmless=True, **common) for error in harmless]

    with transaction.atomic():
        signatures = {*session.sightings.values_list("signature", flat=True), *(one.signature for one in sightings)}
        passed = {*session.passes.values_list("command", flat=True), *passes}
        session.sightings.all().delete()
        session.passes.all().delete()
        Sighting.objects.bulk_create(sightings)
        Pass.objects.bulk_create(passes.values())
        _mark_stale(session.project_id, signatures, passed)
        # Changes that came meanwhile stay counted, so the session is looked at again.
        Session.objects.filter(pk=session.pk).update(unlearned=F("unlearned") - session.unlearned)


def _steps(evidence: list[Evidence]) -> tuple[list[Step], list[list[ErrorLine]]]:
    steps: list[Step] = []
    errors: list[list[ErrorLine]] = []
    for row in evidence:
        if run := commands.run_of(row):
            found = run.errors() if run.words else []
            has_passed = bool(run.words) and not (row.failed or found)
            steps.append(Step(run, frozenset(error.signature for error in found), has_passed))
            errors.append(found)
        elif row.kind == Evidence.Kind.EDIT and not row.failed:
            steps.append(Step(None))
            errors.append([])
    return steps, errors


def _mark_stale(project_id: int, signatures: Collection[int], passed: Collection[int]) -> None:
    new = [Trap(project_id=project_id, signature=signature) for signature in signatures]
    Trap.objects.bulk_create(
        new, update_conflicts=True, unique_fields=["project", "signature"], update_fields=["is_stale"]
    )
    for keys in work.batched(passed):
        Trap.objects.filter(project=project_id, command__in=keys).update(is_stale=True)


def _update_stale_traps() -> None:
    for traps in work.pages(Trap.objects.filter(is_stale=True), 100):
        with transaction.atomic():
            for trap in traps:
                _update(trap)


def _update(trap: Trap) -> None:
    latest = list(trap.sightings().order_by("-at", "-pk")[:MAX_SIGHTINGS])
    by_kind = defaultdict(list)
    for sighting in reversed(latest):
        by_kind[sighting.is_harmless].append(sighting)
    met = by_kind[False]
    sessions = len({sighting.session_id for sighting in met})
    # A line that passing commands print as well is not what makes a command fail.
    is_noise = 2 * len({sighting.session_id for sighting in by_kind[True]}) >= sessions
    row = Trap.objects.filter(pk=trap.pk)
    if is_noise:
        row.filter(is_dismissed=False).delete()
        row.update(is_stale=False, sessions=0, text="", anchors="", cure="", cure_change="")
        return
    last, cure = met[-1], cures.best(met)
    row.update(
        is_stale=False,
        text=last.text,
        anchors=" ".join(error_lines.parse(last.text).anchors),
        sessions=sessions,
        evidence_id=last.evidence_id,
        met_at=last.at,
        command=last.command,
        is_faded=_has_faded(trap, last),
        cure=cure.example if cure else "",
        cure_change=str(cure.change) if cure else "",
        cure_evidence_id=cure.evidence_id if cure else None,
        cure_sessions=cure.sessions if cure else 0,
    )


def _has_faded(trap: Trap, last: Sighting) -> bool:
    passes = Pass.objects.filter(command=last.command, at__gt=last.at).exclude(session=last.session_id)
    times = [at for at, owner in passes.values_list("at", "session__project") if owner == trap.project_id]
    is_long = len(times) >= FADE_FEW_SESSIONS and max(times) - last.at >= FADE_TIME
    return is_long or len(times) >= FADE_SESSIONS
