"""The index's background work."""

from huey.contrib.djhuey import db_task

from memories.lib import jobs
from memories.search import index, vectors


@db_task()
def update_index() -> None:
    with jobs.hold_lock("vectors", timeout=0) as mine:
        if mine:
            vectors.embed_all()


@db_task()
def embed_newest(part_id: int) -> None:
    """Embed one batch of a part that a search found behind. A server then goes on with the rest."""
    with jobs.hold_lock("vectors", timeout=0) as mine:
        if not mine:  # whoever has the lock is embedding already
            return
        part = index.by_id(part_id)
        if part:
            vectors.embed_batch(part)
    jobs.queue_task(update_index)
