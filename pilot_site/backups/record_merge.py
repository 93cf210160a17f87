"""Merging a backup's sessions and evidence, without what has been erased on either side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import QuerySet

from capture.evidence import erasure_log, intake
from capture.evidence.erasure_log import Erasure
from capture.models import Evidence, Seen, Session, Trap
from capture.transcripts import reader
from memories.lib import jobs
from memories.models import Alias, Checkout, FormerId, Memory, Project, Retraction, Source, Work
from memories.store import lookup, writer
from pilot_site.backups import project_merge
from pilot_site.backups.backup_reader import backup_rows, copy_row


@dataclass
class RestoreReport:
    memories: int = 0
    already_here: int = 0
    evidence: int = 0  # that is pending
    concepts: int = 0
    collisions: dict[int, int] = field(default_factory=dict)  # the id in the backup, and the id here
    put_aside: list[str] = field(default_factory=list)
    history: int = 0  # all other evidence


DIGESTS_AT_ONCE = 2000


def restore_erasures(old: Project, project: Project) -> bool:
    """Call it before anything else is merged. Returns whether it may have taken something from here."""
    project.erasures_read = 0  # with the backup's aliases, more of the list may be about this project
    project.save(update_fields=["erasures_read"])
    erasure_log.apply_new_erasures(project)

    digests = set(_erased_digests(backup_rows(Seen), old))
    digests -= set(_erased_digests(Seen.objects.all(), project))
    sessions = _erased_sessions(backup_rows(Session), old)
    sessions -= _erased_sessions(Session.objects.all(), project)
    uids = _purged_only_in_backup(old, project)
    if not (digests or sessions or uids):
        return False
    with jobs.hold_lock("reading"):
        erasure_log.record_erasure(project, Erasure(digests=digests, sessions=sessions, memories=uids))
    return True


def _erased_digests(seen: QuerySet[Seen], project: Project) -> QuerySet[Seen, int]:
    return seen.filter(project=project, erased=True).values_list("digest", flat=True)


def _erased_sessions(sessions: QuerySet[Session], project: Project) -> set[tuple[str, str]]:
    erased = sessions.filter(project=project, erased=True)
    return set(erased.values_list("agent", "key"))


def _purged_only_in_backup(old: Project, project: Project) -> set[str]:
    purged = backup_rows(Memory).filter(project=old, purged=True)
    uids: set[str] = set()
    for batch in jobs.batched(list(purged.values_list("uid", flat=True))):
        still_here = lookup.memories_with_uids(project, batch).filter(purged=False)
        uids.update(still_here.values_list("uid", flat=True))
    return uids


def _erased_among(project: Project, digests: Iterable[int]) -> set[int]:
    marks = _erased_digests(Seen.objects.all(), project)
    erased: set[int] = set()
    for batch in jobs.batched(digests):
        erased.update(marks.filter(digest__in=batch))
    return erased


def count_evidence(old: Project, project: Project, report: RestoreReport) -> None:
    """For a dry run."""
    for former in _sessions_to_restore(old, project):
        for batch in jobs.in_pages(former.evidence.all()):
            _add_to_report(intake.unseen_evidence(project.pk, batch), report)


def restore_evidence(old: Project, project: Project, report: RestoreReport) -> None:
    for former in _sessions_to_restore(old, project):
        session = _restore_session(former, project)
        heard_at = session.heard_at
        for batch in jobs.in_pages(former.evidence.all()):
            with transaction.atomic():
                added = _store_evidence(session, batch)
                Session.objects.filter(pk=session.pk).update(heard_at=heard_at)  # this is not word from the agent
            _add_to_report(added, report)
    # Last, since evidence that counts as seen is taken to have been distilled.
    for seen in jobs.in_pages(backup_rows(Seen).filter(project=old), DIGESTS_AT_ONCE):
        Seen.record(project.pk, [row.digest for row in seen])


def _sessions_to_restore(old: Project, project: Project) -> list[Session]:
    """Without those that have gone to another project since."""
    parted = Session.objects.filter(project__in=project_merge.projects_split_from(old, project))
    elsewhere = set(parted.values_list("agent", "key"))
    sessions = backup_rows(Session).filter(project=old, erased=False).select_related("checkout")
    return [session for session in sessions if (session.agent, session.key) not in elsewhere]


def _store_evidence(session: Session, batch: list[Evidence]) -> list[Evidence]:
    """Each piece keeps its id if that is free. Returns those that were new."""
    ids = [row.pk for row in batch]
    taken = set(Evidence.objects.filter(pk__in=ids).values_list("pk", flat=True))
    rows = []
    for row in batch:
        rows.append(copy_row(row, keep_id=row.pk not in taken, session_id=session.pk))
    intake.store_evidence(session, rows, bring_back=True)
    return [row for row in rows if not row._state.adding]


def restore_dismissals(old: Project, project: Project) -> None:
    """The traps themselves are worked out again from the evidence."""
    dismissed = []
    for trap in backup_rows(Trap).filter(project=old, is_dismissed=True):
        dismissed.append(Trap(project=project, signature=trap.signature, is_dismissed=True))
    Trap.objects.bulk_create(dismissed, ignore_conflicts=True)


def _restore_session(former: Session, project: Project) -> Session:
    may_quote_erased = _has_erased_evidence(former, project)
    with transaction.atomic():
        session = Session.objects.filter(project=project, agent=former.agent, key=former.key).first()
        if not session:
            session = _new_session(former, project)
            if may_quote_erased:
                session.goal = ""
                session.last_prompt = ""
            session.save()
        if session.erased:
            return session
        for transcript in former.transcripts.all():
            if session.transcripts.filter(thread=transcript.thread).exists():
                continue
            if may_quote_erased:
                reader.drop_waiting_text(transcript.state)
            copy_row(transcript, session_id=session.pk).save()
    return session


def _has_erased_evidence(former: Session, project: Project) -> bool:
    """A session and its readers carry some text of their own, which may be of evidence that has been erased since."""
    cited = backup_rows(Source).filter(memory__project=former.project_id, memory__session=former.key)
    digests = list(former.evidence.values_list("digest", flat=True))
    digests += cited.values_list("digest", flat=True)
    return bool(_erased_among(project, digests))


def _new_session(former: Session, project: Project) -> Session:
    checkout = Checkout.objects.filter(path=former.checkout.path).first()
    if not checkout:
        checkout = project.checkouts.earliest("pk")
    is_id_free = not Session.objects.filter(pk=former.pk).exists()
    session = copy_row(former, keep_id=is_id_free, project_id=project.pk, checkout_id=checkout.pk)
    # It gets its times back with its evidence.
    session.started_at = None
    session.ended_at = None
    return session


def _add_to_report(added: list[Evidence], report: RestoreReport) -> None:
    for row in added:
        if row.state in Evidence.WAITING:
            report.evidence += 1
        else:
            report.history += 1


# JOINED: Merging a backup's memories, with their sources and retractions.


def count_memories(old: Project, project: Project, report: RestoreReport, progress: jobs.Progress) -> None:
    """For a dry run."""
    for batch in _memory_batches(old, project, report, progress):
        known = 0
        if project.pk:
            uids = [memory.uid for memory in batch]
            known = lookup.memories_with_uids(project, uids).count()
        report.memories += len(batch) - known
        report.already_here += known


def restore_memories(old: Project, project: Project, report: RestoreReport, progress: jobs.Progress) -> None:
    work_ids = _restore_works(old, project)
    for batch in _memory_batches(old, project, report, progress):
        for memory in batch:
            memory.work_id = work_ids.get(memory.work_id)
        _store_memories(project, batch, report)
    for retractions in jobs.in_pages(backup_rows(Retraction).filter(project=old)):
        for retraction in retractions:
            retraction.work_id = work_ids.get(retraction.work_id)
        _restore_retractions(project, retractions)


def _memory_batches(
    old: Project, project: Project, report: RestoreReport, progress: jobs.Progress
) -> Iterator[list[Memory]]:
    """Without the memories that have gone to another project since."""
    total = backup_rows(Memory).count()
    elsewhere = Memory.objects.filter(project__in=project_merge.projects_split_from(old, project))
    if not project_merge.has_alias(old, Alias.Kind.PATH):  # imported history that was waiting for a checkout
        elsewhere = Memory.objects.all()
    for batch in jobs.in_pages(backup_rows(Memory).filter(project=old)):
        uids = [memory.uid for memory in batch]
        placed = set(elsewhere.filter(uid__in=uids).values_list("uid", flat=True))
        report.already_here += len(placed)
        yield [memory for memory in batch if memory.uid not in placed]
        progress(report.memories + report.already_here, total)


def _restore_works(old: Project, project: Project) -> dict[int | None, int]:
    """Returns the id here of each."""
    ids: dict[int | None, int] = {}
    for former in backup_rows(Work).filter(project=old):
        here = project.works.filter(
            clone=former.clone,
            branch=former.branch,
            start=former.start,
            began=former.began,
            merged_in=former.merged_in,
        ).first()
        if not here:
            here = copy_row(former, project_id=project.pk)
            here.save()
        ids[former.pk] = here.pk
    return ids


def _store_memories(project: Project, batch: list[Memory], report: RestoreReport) -> None:
    old_ids = {memory.uid: memory.pk for memory in batch}
    sources = _sources_to_restore(project, batch)
    rows = [copy_row(memory, keep_id=True) for memory in batch]
    with transaction.atomic():
        added = writer.store_missing_lines(project, rows, None)
        new_ids = {}
        unpurged = lookup.memories_with_uids(project, old_ids).filter(purged=False)
        for uid, pk in unpurged.values_list("uid", "pk"):
            new_ids[old_ids[uid]] = pk
        _restore_sources(sources, new_ids)
        _restore_former_ids(new_ids)
    for memory in added:
        old_id = old_ids[memory.uid]
        if old_id != memory.pk:
            report.collisions[old_id] = memory.pk
    report.memories += len(added)
    report.already_here += len(batch) - len(added)


def _sources_to_restore(project: Project, batch: list[Memory]) -> list[Source]:
    """Without the excerpts of evidence that has been erased here."""
    ids = [memory.pk for memory in batch]
    sources = list(backup_rows(Source).filter(memory__in=ids))
    digests = [source.digest for source in sources]
    erased = _erased_among(project, digests)
    for source in sources:
        if source.digest in erased:
            source.excerpt = Source.ERASED
    return sources


def _restore_sources(sources: list[Source], new_ids: dict[int, int]) -> None:
    rows = []
    for source in sources:
        if source.memory_id in new_ids:
            rows.append(copy_row(source, memory_id=new_ids[source.memory_id]))
    Source.objects.bulk_create(rows, ignore_conflicts=True)


def _restore_former_ids(new_ids: dict[int, int]) -> None:
    rows = []
    for former in backup_rows(FormerId).filter(memory__in=list(new_ids)):
        rows.append(FormerId(pk=former.pk, memory_id=new_ids[former.memory_id]))
    FormerId.objects.bulk_create(rows, ignore_conflicts=True)


def _restore_retractions(project: Project, batch: list[Retraction]) -> None:
    targets = [retraction.target for retraction in batch]
    purged = lookup.memories_with_uids(project, targets).filter(purged=True)
    purged_uids = set(purged.values_list("uid", flat=True))
    rows = [copy_row(retraction) for retraction in batch]
    for row in rows:
        if row.target in purged_uids:
            row.reason = ""  # it may quote the memory
    writer.store_missing_lines(project, rows, None)
