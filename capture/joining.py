"""The history's part in making one project of two."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef

from capture import bounds, erasures
from capture.models import Evidence, Seen, Session, Trap
from memories import work
from memories.models import Change, Project
from memories.search import index


def drop_doubles(kept: Project, gone: Project, **signal: Any) -> None:
    _join_evidence(kept, gone)
    _join_sessions(kept, gone)
    _join_seen(kept, gone)
    _join_traps(kept, gone)


def apply_erasures(project: Project, **signal: Any) -> None:
    """What was erased in either may still be in the other."""
    if not erasures.of(project):
        return
    project.erasures_read = 0
    project.save(update_fields=["erasures_read"])
    erasures.catch_up(project)
    transaction.on_commit(index.drop_strays, robust=True)
    transaction.on_commit(lambda: index.compact(project), robust=True)


def _join_evidence(kept: Project, gone: Project) -> None:
    """A piece that both have stays once, as far along as it had come in either."""
    is_known = Exists(Seen.objects.filter(project=kept, digest=OuterRef("digest")))
    known = Evidence.objects.filter(is_known, session__project=gone).only("digest", "state", "taken_back")
    for batch in work.pages(known):
        alike = Evidence.objects.filter(digest__in=[row.digest for row in batch])
        owners = alike.values_list("digest", "pk", "session__project")
        staying = {digest: pk for digest, pk, owner in owners if owner == kept.pk}
        doubles = [row for row in batch if row.digest in staying]
        for state in (Evidence.State.PENDING, Evidence.State.DONE):
            further = [staying[row.digest] for row in doubles if row.state == state]
            Evidence.objects.filter(pk__in=further).exclude(state=Evidence.State.DONE).update(state=state)
        undone = Evidence.objects.filter(pk__in=[staying[row.digest] for row in doubles if row.taken_back])
        undone.filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
        undone.update(taken_back=True)
        Change.record(kept.pk, "evidence", staying.values())
        bounds.remove(Evidence.objects.filter(pk__in=[row.pk for row in doubles]))


def _join_sessions(kept: Project, gone: Project) -> None:
    same = Session.objects.filter(project=kept, agent=OuterRef("agent"), key=OuterRef("key"))
    for theirs in list(Session.objects.filter(Exists(same), project=gone)):
        ours = Session.objects.get(project=kept, agent=theirs.agent, key=theirs.key)
        # One that is erased stays so, and a live one knows its account and its process.
        session, double = sorted([ours, theirs], key=lambda one: (not one.erased, one.imported))
        _fold_session(session, double)


def _fold_session(session: Session, double: Session) -> None:
    Change.record(double.project_id, "evidence", double.evidence.values_list("pk", flat=True))
    double.evidence.update(session=session)
    if not session.erased:
        double.transcripts.exclude(thread__in=session.transcripts.values("thread")).update(session=session)
        session.started_at = min(filter(None, [session.started_at, double.started_at]), default=None)
        session.ended_at = max(filter(None, [session.ended_at, double.ended_at]), default=None)
        session.goal = session.goal or double.goal
        session.closed |= double.closed
        session.private_spans = session.private_spans or double.private_spans
    session.unlearned += 1
    session.save()
    double.delete()


def _join_seen(kept: Project, gone: Project) -> None:
    theirs = Seen.objects.filter(project=gone)
    for erased in (False, True):
        Seen.record(kept.pk, list(theirs.filter(erased=erased).values_list("digest", flat=True)), erased)
    theirs.delete()


def _join_traps(kept: Project, gone: Project) -> None:
    """They are worked out again, and an error that each had met once becomes a trap."""
    ours, theirs = Trap.objects.filter(project=kept), Trap.objects.filter(project=gone)
    ours.filter(signature__in=theirs.filter(is_dismissed=True).values("signature")).update(is_dismissed=True)
    theirs.filter(signature__in=ours.values("signature")).delete()
    (ours | theirs).update(is_stale=True)
