"""Storing and erasing a session's summary. The index has it as one more passage of the session's first message."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Min, QuerySet

from capture.models import Evidence, Session
from memories.models import Change


def store_summary(session: Session, **fields: object) -> None:
    """Set fields of a session's summary, and tell the index."""
    changed = Session.objects.filter(pk=session.pk, erased=False).exclude(**fields)
    if "agent_title" in fields:  # the agent made it with all of the session in view
        changed = changed.filter(is_partly_erased=False)
    if changed.update(**fields):
        Change.record(session.project_id, "evidence", first_message_ids([session.pk]))


def erase_summaries(sessions: QuerySet[Session]) -> None:
    """Drop what these sessions' rows say of their evidence, since some of that is being erased."""
    with transaction.atomic():
        for session in sessions.exclude(agent_title="", title="", outcome="", open_items=[]):
            messages = session.evidence.filter(kind__in=Evidence.MESSAGES)  # a restore can change which is the first
            Change.record(session.project_id, "evidence", messages.values_list("pk", flat=True))
        sessions.update(**Session.PARTLY_ERASED_VALUES)


def first_message_ids(session_ids: Collection[int]) -> list[int]:
    messages = Evidence.objects.filter(session__in=session_ids, kind__in=Evidence.MESSAGES)
    return [pk for _, pk in messages.values_list("session").annotate(first=Min("pk"))]
