"""What Pilot did for a project in the last seven days, and what it is still doing. Each figure is a count of rows."""

from dataclasses import dataclass

from django.db.models import Count, Q
from django.utils import timezone

from capture.models import Transcript
from capture.sessions import records
from capture.synthesis import pipeline
from memories import recalls
from memories.index import embedding, vectors
from memories.models import Memory, Project, Recall
from memories.text.strings import plural


@dataclass(frozen=True)
class WeekTotals:
    sessions: int
    lessons: int
    given: int
    errors: int  # those of `given` that came at a known error

    @property
    def is_empty(self) -> bool:
        return not (self.sessions or self.lessons or self.given)


def week_totals(project: Project) -> WeekTotals:
    began = timezone.now() - recalls.WEEK
    given = recalls.given_this_week(project).aggregate(
        given=Count("receipt", distinct=True),
        errors=Count("receipt", distinct=True, filter=Q(kind=Recall.Kind.ERROR)),
    )
    new_sessions = records.project_sessions(project.pk).filter(ended_at__gt=began)
    new_memories = Memory.objects.filter(project=project, status=Memory.Status.ACTIVE, created_at__gt=began)
    return WeekTotals(
        sessions=new_sessions.count(),
        lessons=new_memories.count(),
        given=given["given"],
        errors=given["errors"],
    )


def pending_work(project: Project) -> list[str]:
    """Work that is not done yet."""
    phrases = []
    pending = pipeline.pending_evidence().filter(session__project=project).count()
    if pending:
        phrases.append(f"{plural(pending, 'piece')} of evidence to distil")
    importing = Transcript.objects.filter(importing=True, session__project=project).count()
    if importing:
        phrases.append(f"{plural(importing, 'imported transcript')} to distil")
    if embedding.is_model_ready():
        done, total = vectors.vector_counts()
        if done < total:
            phrases.append(f"{plural(total - done, 'vector')} to build, for search by meaning")
    return phrases
