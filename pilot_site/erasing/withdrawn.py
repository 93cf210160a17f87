"""Erasing the copies of memories that were purged elsewhere in the team."""

from typing import Any

from django.dispatch import receiver
from huey.contrib.djhuey import db_task

from capture.evidence import erasure_log
from capture.evidence.erasure_log import Erasure
from memories.archives import incoming
from memories.lib import jobs
from memories.models import Project
from pilot_site.erasing import scrubbing


@receiver(incoming.erasure_requested)
def erase_withdrawn_memories(project: Project, uids: set[str], **kwargs: Any) -> None:
    erasure_log.record_erasure(project, Erasure(memories=uids))
    jobs.queue_or_run(finish_project_erasures, project.pk)  # in the server, a search is waiting for this to return


@db_task()
def finish_project_erasures(project_id: int) -> None:
    scrubbing.finish_erasures(Project.objects.get(pk=project_id))
