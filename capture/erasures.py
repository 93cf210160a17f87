"""What users have erased. It is listed in a file beside the history, so that it holds when that is lost and restored.

The list has only digests and ids. Erasing is adding to it and catching up, which is safe to repeat after a crash.
"""

import hashlib
import logging
import os
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from capture import bounds
from capture.models import Evidence, Seen, Session, Transcript
from capture.transcripts import reader
from memories import history, work
from memories.models import Alias, Project, Source

logger = logging.getLogger(__name__)


class Erasure(BaseModel):
    digests: set[int] = set()  # of evidence
    sessions: set[tuple[str, str]] = set()  # the agent, and its own id
    memories: set[str] = set()  # uids
    is_whole_project: bool = False
    signs: set[str] = set()  # by which its project is known
    at: datetime = Field(default_factory=timezone.now)


def path() -> Path:
    return Path(settings.DATA_DIR, "erased.jsonl")


def record(project: Project, erasure: Erasure) -> None:
    erasure.signs = _signs(project)
    with work.lock("erasures"), open(path(), "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"\n{erasure.model_dump_json()}\n".encode())  # on a new line even after a torn one
        file.flush()
        os.fsync(file.fileno())
    catch_up(project)


def catch_up(project: Project) -> None:
    size = path().stat().st_size if path().exists() else 0
    if size == project.erasures_read:
        return
    project.refresh_from_db(fields=["erasures_read"])
    for erasure in of(project, start=project.erasures_read if project.erasures_read <= size else 0):
        _apply(project, erasure)
    project.erasures_read = size
    project.save(update_fields=["erasures_read"])


def of(project: Project, start: int = 0) -> list[Erasure]:
    if not path().exists():
        return []
    with work.lock("erasures"), open(path(), "rb") as file:
        file.seek(start)
        lines = [line for line in file if line.strip()]
    signs, found = _signs(project), []
    for line in lines:
        try:
            erasure = Erasure.model_validate_json(line)
        except ValidationError:
            logger.warning("Skipped a torn line in %s", path().name)
            continue
        if erasure.signs & signs:
            found.append(erasure)
    return found


def _signs(project: Project) -> set[str]:
    """A restore gives a project a new uid, and an import after a loss makes it anew."""
    aliases = list(project.aliases.values_list("kind", "value"))
    is_repository = any(kind == Alias.Kind.GIT_DIR for kind, _ in aliases)
    telling = [Alias.Kind.BACKUP, Alias.Kind.REMOTE, Alias.Kind.GIT_DIR if is_repository else Alias.Kind.PATH]
    values = [project.uid, *(value for kind, value in aliases if kind in telling)]
    return {hashlib.sha256(value.encode()).hexdigest()[:16] for value in values}


def _apply(project: Project, erasure: Erasure) -> None:
    digests = set(erasure.digests)
    for agent, key in erasure.sessions:
        digests |= _close(project, agent, key)
    for batch in work.batched(digests):
        _remove(project, batch)
    for uids in work.batched(erasure.memories):
        history.blank(project, uids)


def _close(project: Project, agent: str, key: str) -> set[int]:
    """Leave nothing of a session but the row that keeps it out. Returns the digests of its evidence."""
    if not (checkout := project.checkouts.first()):
        return set()
    blank = {"erased": True, "goal": "", "last_prompt": "", "failure": "", "branch": "", "folder": "", "ended_at": None}
    blank |= {"surroundings": None, "waits_because": ""}
    with transaction.atomic():
        session, _ = Session.objects.update_or_create(
            project=project, agent=agent, key=key, defaults=blank, create_defaults=blank | {"checkout": checkout}
        )
        session.transcripts.all().delete()
    return set(session.evidence.values_list("digest", flat=True))


def _remove(project: Project, digests: list[int]) -> None:
    with transaction.atomic():
        Seen.record(project.pk, digests, erased=True)
        Source.objects.filter(digest__in=digests, memory__project=project).update(excerpt=Source.ERASED)
        rows = Evidence.objects.filter(digest__in=digests, session__project=project)
        sessions = Session.objects.filter(pk__in=set(rows.values_list("session", flat=True)))
        sessions.update(goal="", last_prompt="")
        for transcript in Transcript.objects.filter(session__in=sessions):
            reader.forget(transcript.state)
            transcript.save(update_fields=["state"])
        bounds.remove(rows)
