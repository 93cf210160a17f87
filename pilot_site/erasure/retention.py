"""Pruning what is no longer needed: old rows once a day, and what refers to a removed worktree."""

from typing import Any

from django.contrib.sessions.backends.db import SessionStore

from capture.evidence import bounds
from capture.models import Evidence, Session
from knowledge.models import Concept
from memories import recalls
from memories.git import repos
from memories.index import indexer
from memories.models import Change, Checkout, Project
from pilot_site.erasure import cleanup


def prune_expired_data() -> None:
    bounds.prune_history()
    recalls.prune_recalls()
    SessionStore.clear_expired()
    indexer.drop_orphaned_parts()
    for project in Project.objects.all():
        # Drop the changes of deleted evidence once the index has seen them. It compares with the newest, which stays.
        indexer.index_history(project)
        cursor = indexer.project_part(project, history=True).cursor
        indexed = Change.objects.filter(project=project, kind="evidence", pk__lt=cursor)
        indexed.exclude(ref__in=Evidence.objects.values("pk")).delete()
    cleanup.vacuum_databases()


def reassign_sessions(gone: Checkout, successor: Checkout, **signal: Any) -> None:
    """Move a removed worktree's sessions to another checkout of the project.

    A session that is still being read or distilled stays, since its paths are relative to its checkout.
    """
    finished = (
        Session.objects.filter(checkout=gone)
        .exclude(evidence__state__in=Evidence.WAITING)
        .exclude(transcripts__watched_at__isnull=False)
        .exclude(transcripts__importing=True)
    )
    repository = repos.repository_at(successor.root)
    if not repository or repository.is_linked():
        # A session with no recorded environment, such as an imported one, takes its account from its checkout's
        # settings, and another worktree's may name a gateway.
        finished = finished.exclude(surroundings__isnull=True)
    finished.filter(folder="").update(folder=gone.path)
    finished.update(checkout=successor)


def drop_worktree_concepts(gone: Checkout, **signal: Any) -> None:
    """Delete a removed worktree's concept rows, which are only copies of files that went with it."""
    concepts = Concept.objects.filter(checkout=gone)
    Change.record(gone.project_id, "concept", concepts.values_list("pk", flat=True))
    concepts.delete()
