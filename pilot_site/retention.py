"""Pruning what is no longer needed. `pilot_site.erasing` has what someone wants gone."""

from django.contrib.sessions.backends.db import SessionStore

from capture.evidence import bounds
from capture.models import Evidence
from memories import recalls
from memories.index import indexer
from memories.models import Change, Project
from pilot_site.erasing import scrubbing


def prune_expired_data() -> None:
    bounds.prune_history()
    recalls.prune_recalls()
    SessionStore.clear_expired()
    indexer.drop_orphaned_parts()
    for project in Project.objects.all():
        _prune_changes(project)
    scrubbing.vacuum_databases()


def _prune_changes(project: Project) -> None:
    """Those of deleted evidence, once the index has seen it go. The newest stays, since the index compares with it."""
    indexer.index_history(project)
    cursor = indexer.project_part(project, history=True).cursor
    seen = Change.objects.filter(project=project, kind="evidence", pk__lt=cursor)
    seen.exclude(ref__in=Evidence.objects.values("pk")).delete()
