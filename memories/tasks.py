"""The background tasks of this app, and the signals that queue them."""

import threading
from typing import Any

from django.dispatch import receiver
from huey.contrib.djhuey import db_task

from memories.archives import incoming
from memories.index import embedding, indexer
from memories.index.vectors import update_index
from memories.lib import jobs
from memories.models import Checkout, Project
from memories.sharing import last_look, outgoing
from memories.versions import statuses


def fetch_model() -> None:
    """Download the embedding model in a thread. A download can hang, and a stopping server waits for its workers."""

    def fetch() -> None:
        with jobs.hold_lock("model", timeout=0) as is_locked:
            if is_locked and embedding.download_model():
                jobs.queue_task(update_index)

    threading.Thread(target=fetch, daemon=True).start()


@db_task()
def read_archives(checkout_id: int) -> None:
    checkout = Checkout.objects.filter(pk=checkout_id).first()
    if checkout:
        incoming.read_archives(checkout, timeout=0)
        indexer.index_project(checkout.project)


@db_task()
def write_shared_lines(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id, sharing=True).first()
    if project:
        outgoing.write_due_lines(project)


@db_task()
def look_at_project(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id).first()
    if project:
        last_look.look_if_changed(project)


@receiver(statuses.memories_changed)
def queue_after_change(project_id: int, **kwargs: Any) -> None:
    jobs.queue_task(update_index)
    jobs.queue_task(write_shared_lines, project_id)


@receiver(incoming.reading_deferred)
def queue_archive_reading(checkout_id: int, **kwargs: Any) -> None:
    jobs.queue_task(read_archives, checkout_id)
