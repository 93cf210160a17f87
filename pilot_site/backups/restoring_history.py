"""Merging a backup's sessions and evidence, without what has been erased on either side."""

from collections.abc import Iterable

from django.db import transaction

from capture import erasures, intake
from capture.erasures import Erasure
from capture.models import Evidence, Seen, Session, Trap
from capture.transcripts import reader
from memories import history, work
from memories.models import Checkout, Memory, Project, Source
from pilot_site.backups.merging import Report, adopted, theirs


def restore_erasures(old: Project, project: Project) -> bool:
    """Call it before anything else is merged. Returns whether it may have taken something from here."""
    project.erasures_read = 0  # with the backup's aliases, more of the list may be about this project
    project.save(update_fields=["erasures_read"])
    erasures.catch_up(project)
    barred = Seen.objects.filter(project=project, erased=True).values_list("digest", flat=True)
    digests = set(theirs(Seen).filter(project=old, erased=True).values_list("digest", flat=True)) - set(barred)
    closed = Session.objects.filter(project=project, erased=True).values_list("agent", "key")
    sessions = set(theirs(Session).filter(project=old, erased=True).values_list("agent", "key")) - set(closed)
    uids: set[str] = set()
    for batch in work.batched(list(theirs(Memory).filter(project=old, purged=True).values_list("uid", flat=True))):
        uids.update(history.with_uids(project, batch).filter(purged=False).values_list("uid", flat=True))
    if not (digests or sessions or uids):
        return False
    with work.lock("reading"):
        erasures.record(project, Erasure(digests=digests, sessions=sessions, memories=uids))
    return True


def erased_among(project: Project, digests: Iterable[int]) -> set[int]:
    marks = Seen.objects.filter(project=project, erased=True).values_list("digest", flat=True)
    return {digest for batch in work.batched(digests) for digest in marks.filter(digest__in=batch)}


def restore_evidence(old: Project, project: Project, report: Report, dry_run: bool) -> None:
    for former in list(theirs(Session).filter(project=old, erased=False).select_related("checkout")):
        if dry_run:
            for batch in work.pages(former.evidence.all()):
                _count(intake.unseen(project.pk, batch), report)
            continue
        session = _restore_session(former, project)
        heard_at = session.heard_at
        for batch in work.pages(former.evidence.all()):
            with transaction.atomic():
                taken = set(Evidence.objects.filter(pk__in=[row.pk for row in batch]).values_list("pk", flat=True))
                rows = [adopted(row, keep_id=row.pk not in taken, session_id=session.pk) for row in batch]
                intake.store(session, rows, bring_back=True)
                Session.objects.filter(pk=session.pk).update(heard_at=heard_at)  # this is not word from the agent
            _count([row for row in rows if not row._state.adding], report)
    # Last, since evidence that counts as seen is taken to have been distilled.
    for seen in work.pages(theirs(Seen).filter(project=old), 2000) if not dry_run else ():
        Seen.record(project.pk, [row.digest for row in seen])


def restore_dismissals(old: Project, project: Project) -> None:
    """The traps themselves are worked out again from the evidence."""
    signatures = theirs(Trap).filter(project=old, is_dismissed=True).values_list("signature", flat=True)
    dismissed = [Trap(project=project, signature=signature, is_dismissed=True) for signature in signatures]
    Trap.objects.bulk_create(dismissed, ignore_conflicts=True)


def _restore_session(former: Session, project: Project) -> Session:
    # A session and its readers carry some text of their own, which may be of evidence that has been erased since.
    own = former.evidence.values_list("digest", flat=True)
    cited = theirs(Source).filter(memory__project=former.project_id, memory__session=former.key)
    has_erased_text = bool(erased_among(project, [*own, *cited.values_list("digest", flat=True)]))
    with transaction.atomic():
        session = Session.objects.filter(project=project, agent=former.agent, key=former.key).first()
        if not session:
            checkout = Checkout.objects.filter(path=former.checkout.path).first() or project.checkouts.earliest("pk")
            is_free = not Session.objects.filter(pk=former.pk).exists()
            session = adopted(former, keep_id=is_free, project_id=project.pk, checkout_id=checkout.pk)
            session.started_at = session.ended_at = None  # until it has evidence
            if has_erased_text:
                session.goal = session.last_prompt = ""
            session.save()
        for transcript in former.transcripts.all():
            if not (session.erased or session.transcripts.filter(thread=transcript.thread).exists()):
                if has_erased_text:
                    reader.forget(transcript.state)
                adopted(transcript, session_id=session.pk).save()
    return session


def _count(added: list[Evidence], report: Report) -> None:
    waiting = sum(row.state in Evidence.WAITING for row in added)
    report.evidence += waiting
    report.history += len(added) - waiting
