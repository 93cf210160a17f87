import threading
from typing import Any

from django.dispatch import receiver
from huey.contrib.djhuey import db_task

from memories import statuses, work
from memories.merging import works
from memories.models import Checkout, Project
from memories.search import embedding, index
from memories.search.tasks import update_index
from memories.sharing import incoming, outgoing


def fetch_model() -> None:
    """In a thread of its own, since the server waits for its workers when it stops, and a download can hang."""

    def fetch() -> None:
        with work.hold_lock("model", timeout=0) as mine:
            if mine and embedding.download():
                work.queue_task(update_index)

    threading.Thread(target=fetch, daemon=True).start()


@db_task()
def read_archives(checkout_id: int) -> None:
    checkout = Checkout.objects.filter(pk=checkout_id).first()
    if checkout:
        incoming.read(checkout, timeout=0)
        index.update(checkout.project)


@db_task()
def export(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id, sharing=True).first()
    if project:
        outgoing.export(project)


@db_task()
def follow_work(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id).first()
    if project:
        works.refresh(project)


@receiver(statuses.changed)
def follow_history(project_id: int, **kwargs: Any) -> None:
    work.queue_task(update_index)
    work.queue_task(export, project_id)


@receiver(incoming.deferred)
def read_later(checkout_id: int, **kwargs: Any) -> None:
    work.queue_task(read_archives, checkout_id)
