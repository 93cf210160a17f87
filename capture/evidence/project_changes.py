"""What happens to the history when two projects are joined, or one is split. These are receivers of signals."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef

from capture.evidence import bounds, erasure_log
from capture.models import Evidence, Seen, Session, Trap
from memories.index import indexer
from memories.lib import jobs
from memories.models import Alias, Change, Project


def merge_histories(kept: Project, gone: Project, **signal: Any) -> None:
    """Before `gone` is joined to `kept`, merge the evidence, sessions and traps that both have."""
    _merge_evidence(kept, gone)
    _merge_sessions(kept, gone)
    _copy_seen(gone, kept)
    Seen.objects.filter(project=gone).delete()

    kept_traps = Trap.objects.filter(project=kept)
    gone_traps = Trap.objects.filter(project=gone)
    dismissed = gone_traps.filter(is_dismissed=True).values("signature")
    kept_traps.filter(signature__in=dismissed).update(is_dismissed=True)
    gone_traps.filter(signature__in=kept_traps.values("signature")).delete()
    # They are worked out again, and an error that each project had met once becomes a trap.
    Trap.objects.filter(project__in=[kept, gone]).update(is_stale=True)


def reapply_erasures(project: Project, **signal: Any) -> None:
    """After a join, apply the whole erasure log again: what was erased in either project may still be in the other."""
    if not erasure_log.project_erasures(project):
        return
    project.erasures_read = 0
    project.save(update_fields=["erasures_read"])
    erasure_log.apply_new_erasures(project)
    transaction.on_commit(indexer.drop_orphaned_parts, robust=True)
    transaction.on_commit(lambda: indexer.compact_index(project), robust=True)


def split_history(old: Project, new: Project, **signal: Any) -> None:
    """Move to a project that was split off the sessions that ran in its checkouts."""
    sessions = Session.objects.filter(project=old, checkout__project=new, erased=False)
    sessions.update(project=new, unlearned=F("unlearned") + 1)
    evidence = Evidence.objects.filter(session__project=new)
    Change.record(new.pk, "evidence", evidence.values_list("pk", flat=True))

    # A removed worktree goes on naming its project.
    folders = Session.objects.filter(project=new).values("folder")
    new_aliases = new.aliases.values("value")
    old.aliases.filter(kind=Alias.Kind.PATH, value__in=folders).exclude(value__in=new_aliases).update(project=new)

    _copy_seen(old, new)
    dismissed = Trap.objects.filter(project=old, is_dismissed=True).values("signature", "anchors", "is_dismissed")
    Trap.objects.bulk_create(Trap(project=new, **fields) for fields in dismissed)
    Trap.objects.filter(project=old).update(is_stale=True)


def _merge_evidence(kept: Project, gone: Project) -> None:
    """Keep once each piece of evidence that both projects have, in the furthest state that it reached in either."""
    is_seen_by_both = Exists(Seen.objects.filter(project=kept, digest=OuterRef("digest")))
    candidates = Evidence.objects.filter(is_seen_by_both, session__project=gone)
    for batch in jobs.in_pages(candidates.only("digest", "state", "taken_back")):
        kept_ids = Evidence.ids_by_digest(kept.pk, [row.digest for row in batch])
        duplicates = [row for row in batch if row.digest in kept_ids]
        pending = [kept_ids[row.digest] for row in duplicates if row.state == Evidence.State.PENDING]
        done = [kept_ids[row.digest] for row in duplicates if row.state == Evidence.State.DONE]
        taken_back = [kept_ids[row.digest] for row in duplicates if row.taken_back]

        Evidence.objects.filter(pk__in=pending).exclude(state=Evidence.State.DONE).update(state=Evidence.State.PENDING)
        Evidence.objects.filter(pk__in=done).update(state=Evidence.State.DONE)
        Evidence.objects.filter(pk__in=taken_back, state__in=Evidence.WAITING).update(state=Evidence.State.KEPT)
        Evidence.objects.filter(pk__in=taken_back).update(taken_back=True)
        Change.record(kept.pk, "evidence", kept_ids.values())
        bounds.delete_evidence(Evidence.objects.filter(pk__in=[row.pk for row in duplicates]))


def _merge_sessions(kept: Project, gone: Project) -> None:
    """Keep one row for each session that both projects have."""
    same_in_kept = Session.objects.filter(project=kept, agent=OuterRef("agent"), key=OuterRef("key"))
    for duplicate in Session.objects.filter(Exists(same_in_kept), project=gone):
        session = Session.objects.get(project=kept, agent=duplicate.agent, key=duplicate.key)
        # An erased row must stay so. Otherwise a live one is better: it knows its account and its process.
        if (duplicate.erased, not duplicate.imported) > (session.erased, not session.imported):
            session, duplicate = duplicate, session

        Change.record(duplicate.project_id, "evidence", duplicate.evidence.values_list("pk", flat=True))
        duplicate.evidence.update(session=session)
        if not session.erased:
            own_threads = session.transcripts.values("thread")
            duplicate.transcripts.exclude(thread__in=own_threads).update(session=session)
            session.absorb(duplicate)
        session.unlearned += 1
        session.save()
        duplicate.delete()


def _copy_seen(source: Project, target: Project) -> None:
    for erased in (False, True):
        digests = Seen.objects.filter(project=source, erased=erased).values_list("digest", flat=True)
        Seen.record(target.pk, digests, erased)
