"""What the sessions that are open now are doing. A hook may be waiting for it, so it is read without the ORM."""

import json
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from capture.models import Evidence, Session, Transcript
from capture.sessions import records
from memories.lib import bulk

JUST_EDITED = timedelta(minutes=30)


class Edit(NamedTuple):
    session: Session
    path: str
    at: datetime
    branch: str


def recent_edits(project_id: int | None = None) -> list[Edit]:
    """Return the files that open sessions have just edited, in one project or in all. The latest comes first."""
    since = connection.ops.adapt_datetimefield_value(timezone.now() - JUST_EDITED)
    projects = "SELECT id FROM memories_project WHERE id = coalesce(%s, id)"
    active = bulk.select_rows(Session, (), f"project_id IN ({projects}) AND ended_at > %s", project_id, since)
    sessions = {session.pk: session for session in active if records.session_state(session) == "open"}
    if not sessions:
        return []
    condition = (
        f"session_id {bulk.IN_LIST} AND at > %s AND kind = %s AND NOT failed AND NOT taken_back ORDER BY at DESC"
    )
    fields = ("session", "files", "at", "branch")
    rows = bulk.select_rows(Evidence, fields, condition, json.dumps(list(sessions)), since, Evidence.Kind.EDIT)
    return [Edit(sessions[row.session_id], path, row.at, row.branch) for row in rows for path in row.files]


def transcripts_in_a_turn() -> QuerySet[Transcript]:
    """Return the watched transcripts of the sessions that are in the middle of a turn."""
    since = timezone.now() - records.MAX_SILENCE
    working = Session.objects.filter(phase=Session.Phase.WORKING, ended_at__gt=since)
    running = [session for session in working if records.session_state(session) == "open"]
    return Transcript.objects.filter(session__in=running, watched_at__isnull=False)
