"""Keeps the `Concept` rows current: within a request if that is quick, and otherwise in the background."""

from huey.contrib.djhuey import db_task

from knowledge.bundles import layout, sync
from knowledge.models import Concept
from memories.index import vectors
from memories.lib import bulk, jobs
from memories.models import Checkout
from memories.text.strings import plural

STILL_READING = "Many concepts have changed and are still being read, so some may be missing."


@db_task()
def synchronize(checkout_id: int) -> None:
    checkout = Checkout.objects.filter(pk=checkout_id).first()
    if checkout is None:
        return
    sync.sync_concepts(checkout)
    jobs.queue_task(vectors.update_index)


def refresh_concepts(checkout: Checkout) -> str:
    """Sync now if few files have changed, and queue the sync if many. Returns a notice for the user, or ""."""
    # Every search asks, and the ORM takes ten times as long.
    has_rows = bulk.has_row(Concept, "project_id = %s", checkout.project_id)
    if not has_rows and not layout.has_bundles(checkout):
        return ""
    # The placeholder for a missing folder has no id to give to a task, so it is synced here however long that takes.
    changed = sync.sync_concepts(checkout, only_if_few=layout.has_folder(checkout))
    if changed is None:
        is_done = jobs.queue_or_run(synchronize, checkout.pk)
        if not is_done:
            return STILL_READING
    elif changed:
        jobs.queue_task(vectors.update_index)

    broken = Concept.objects.filter(project=checkout.project_id).exclude(problem="")
    count = sum(owner in (None, checkout.pk) for owner in broken.values_list("checkout", flat=True))
    if not count:
        return ""
    files_have = plural(count, "concept file has", "concept files have")
    return f"{files_have} errors; see `pilot-memory knowledge validate`."
