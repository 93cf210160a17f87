"""What becomes of a removed worktree's sessions and concepts when its checkout row is pruned."""

from typing import Any

from django.dispatch import receiver

from capture.models import Evidence, Session
from knowledge.models import Concept
from memories.git import repos
from memories.models import Change, Checkout
from memories.projects.resolver import before_prune


@receiver(before_prune)
def reassign_sessions(gone: Checkout, heir: Checkout, **signal: Any) -> None:
    """A session that is still being read or distilled stays, since its paths start at its checkout."""
    finished = (
        Session.objects.filter(checkout=gone)
        .exclude(evidence__state__in=Evidence.WAITING)
        .exclude(transcripts__watched_at__isnull=False)
        .exclude(transcripts__importing=True)
    )
    repository = repos.repository_at(heir.root)
    if not repository or repository.is_linked():
        # An imported session's account follows its checkout's settings, and another worktree's may name a gateway.
        finished = finished.exclude(surroundings__isnull=True)
    finished.filter(folder="").update(folder=gone.path)
    finished.update(checkout=heir)


@receiver(before_prune)
def drop_worktree_concepts(gone: Checkout, **signal: Any) -> None:
    """These rows are only the index's copies of files that went with the worktree."""
    concepts = Concept.objects.filter(checkout=gone)
    Change.record(gone.project_id, "concept", concepts.values_list("pk", flat=True))
    concepts.delete()
