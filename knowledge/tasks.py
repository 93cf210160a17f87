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
    """Synchronize now if few files have changed, and hand the work over if many. Returns a notice, if one is due."""
    if not layout.has_bundles(checkout) and not _has_rows(checkout):
        return ""
    # The stand-in for a missing folder has no id to give to a task.
    changed = sync.sync_concepts(checkout, only_if_few=layout.has_folder(checkout))
    if changed is None:
        is_done = jobs.queue_or_run(synchronize, checkout.pk)
        if not is_done:
            return STILL_READING
    elif changed:
        jobs.queue_task(vectors.update_index)
    return _errors_notice(checkout)


def _has_rows(checkout: Checkout) -> bool:
    return bool(bulk.select_rows(Concept, ("project",), "project_id = %s LIMIT 1", checkout.project_id))


def _errors_notice(checkout: Checkout) -> str:
    broken = Concept.objects.filter(project=checkout.project_id).exclude(problem="")
    count = 0
    for checkout_id in broken.values_list("checkout", flat=True):
        if checkout_id in (None, checkout.pk):
            count += 1
    if not count:
        return ""
    files_have = plural(count, "concept file has", "concept files have")
    return f"{files_have} errors; see `pilot-memory knowledge validate`."
