"""The history's part in making one project of two. `kept` is the project that stays, and `gone` the other."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from capture.evidence import bounds, erasure_log
from capture.models import Evidence, Seen, Session, Trap
from memories.index import indexer
from memories.lib import jobs
from memories.models import Alias, Change, Project


def merge_histories(kept: Project, gone: Project, **signal: Any) -> None:
    _join_evidence(kept, gone)
    _join_sessions(kept, gone)
    _join_seen(kept, gone)
    _join_traps(kept, gone)


def reapply_erasures(project: Project, **signal: Any) -> None:
    """What was erased in either may still be in the other."""
    if not erasure_log.project_erasures(project):
        return
    project.erasures_read = 0
    project.save(update_fields=["erasures_read"])
    erasure_log.apply_new_erasures(project)
    transaction.on_commit(indexer.drop_orphaned_parts, robust=True)
    transaction.on_commit(lambda: indexer.compact_index(project), robust=True)


def _join_evidence(kept: Project, gone: Project) -> None:
    """A piece that both have stays once, as far along as it had come in either."""
    is_seen_by_both = Exists(Seen.objects.filter(project=kept, digest=OuterRef("digest")))
    candidates = Evidence.objects.filter(is_seen_by_both, session__project=gone)
    for batch in jobs.in_pages(candidates.only("digest", "state", "taken_back")):
        staying = _ids_by_digest(kept, batch)
        doubles = [row for row in batch if row.digest in staying]
        _carry_over_states(doubles, staying)
        Change.record(kept.pk, "evidence", staying.values())
        bounds.delete_evidence(_evidence([row.pk for row in doubles]))


def _ids_by_digest(project: Project, rows: list[Evidence]) -> dict[int, int]:
    """The project's evidence that has the digest of one of these rows."""
    alike = Evidence.objects.filter(digest__in=[row.digest for row in rows])
    # Filtered here: with the project in the query, SQLite walks the project's rows and not the digests.
    found = alike.values_list("digest", "pk", "session__project")
    return {digest: pk for digest, pk, owner in found if owner == project.pk}


def _carry_over_states(doubles: list[Evidence], staying: dict[int, int]) -> None:
    pending = []
    done = []
    taken_back = []
    for double in doubles:
        pk = staying[double.digest]
        if double.state == Evidence.State.PENDING:
            pending.append(pk)
        elif double.state == Evidence.State.DONE:
            done.append(pk)
        if double.taken_back:
            taken_back.append(pk)

    _evidence(pending).exclude(state=Evidence.State.DONE).update(state=Evidence.State.PENDING)
    _evidence(done).update(state=Evidence.State.DONE)
    _evidence(taken_back).filter(state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
    _evidence(taken_back).update(taken_back=True)


def _evidence(pks: list[int]) -> QuerySet[Evidence]:
    return Evidence.objects.filter(pk__in=pks)


def _join_sessions(kept: Project, gone: Project) -> None:
    same = Session.objects.filter(project=kept, agent=OuterRef("agent"), key=OuterRef("key"))
    for theirs in Session.objects.filter(Exists(same), project=gone):
        ours = Session.objects.get(project=kept, agent=theirs.agent, key=theirs.key)
        if _is_preferred(theirs, to=ours):
            _merge_session(ours, into=theirs)
        else:
            _merge_session(theirs, into=ours)


def _is_preferred(session: Session, to: Session) -> bool:
    """One that is erased must stay so, and a live one knows its account and its process."""
    if session.erased != to.erased:
        return session.erased
    return to.imported and not session.imported


def _merge_session(double: Session, into: Session) -> None:
    Change.record(double.project_id, "evidence", double.evidence.values_list("pk", flat=True))
    double.evidence.update(session=into)
    if not into.erased:
        own_threads = into.transcripts.values("thread")
        double.transcripts.exclude(thread__in=own_threads).update(session=into)
        _merge_record(double, into)
    into.unlearned += 1
    into.save()
    double.delete()


def _merge_record(double: Session, into: Session) -> None:
    starts = filter(None, [into.started_at, double.started_at])
    ends = filter(None, [into.ended_at, double.ended_at])
    into.started_at = min(starts, default=None)
    into.ended_at = max(ends, default=None)
    into.goal = into.goal or double.goal
    into.closed = into.closed or double.closed
    into.private_spans = into.private_spans or double.private_spans


def _join_seen(kept: Project, gone: Project) -> None:
    theirs = Seen.objects.filter(project=gone)
    for erased in (False, True):
        digests = theirs.filter(erased=erased).values_list("digest", flat=True)
        Seen.record(kept.pk, digests, erased)
    theirs.delete()


def _join_traps(kept: Project, gone: Project) -> None:
    """They are worked out again, and an error that each had met once becomes a trap."""
    ours = Trap.objects.filter(project=kept)
    theirs = Trap.objects.filter(project=gone)
    dismissed = theirs.filter(is_dismissed=True).values("signature")
    ours.filter(signature__in=dismissed).update(is_dismissed=True)
    theirs.filter(signature__in=ours.values("signature")).delete()
    Trap.objects.filter(project__in=[kept, gone]).update(is_stale=True)


# JOINED: The history's part in making two projects of one: a session follows the checkout that it ran in.


def split_history(old: Project, new: Project, **signal: Any) -> None:
    sessions = Session.objects.filter(project=old, checkout__project=new, erased=False)
    sessions.update(project=new, unlearned=F("unlearned") + 1)
    evidence = Evidence.objects.filter(session__project=new)
    Change.record(new.pk, "evidence", evidence.values_list("pk", flat=True))

    # A removed worktree goes on naming its project.
    folders = Session.objects.filter(project=new).values("folder")
    known = new.aliases.values("value")
    old.aliases.filter(kind=Alias.Kind.PATH, value__in=folders).exclude(value__in=known).update(project=new)

    for erased in (False, True):
        digests = Seen.objects.filter(project=old, erased=erased).values_list("digest", flat=True)
        Seen.record(new.pk, digests, erased)
    dismissed = Trap.objects.filter(project=old, is_dismissed=True).values_list("signature", flat=True)
    Trap.objects.bulk_create(Trap(project=new, signature=signature, is_dismissed=True) for signature in dismissed)
    Trap.objects.filter(project=old).update(is_stale=True)
