from huey.contrib.djhuey import db_task

from knowledge import bundles, sync
from knowledge.models import Concept
from memories import bulk, tasks, work
from memories.models import Checkout
from memories.text import plural


@db_task()
def synchronize(checkout_id: int) -> None:
    if checkout := Checkout.objects.filter(pk=checkout_id).first():
        sync.run(checkout)
        work.soon(tasks.update_index)


def keep_up(checkout: Checkout) -> str:
    """Synchronize now if few files have changed, and in the background if many. Returns a notice, if one is due."""
    if not (bundles.exist(checkout) or _any_concept(checkout)):
        return ""
    can_be_queued = work.serving.is_set() and bundles.has_folder(checkout)
    changed = sync.run(checkout, only_if_few=can_be_queued)
    if changed is None:
        work.soon(synchronize, checkout.pk)
        return "Many concepts have changed and are still being read, so some may be missing."
    if changed:
        work.soon(tasks.update_index)
    broken = Concept.objects.filter(project=checkout.project_id).exclude(problem="").values_list("checkout", flat=True)
    if count := sum(where in (None, checkout.pk) for where in broken):
        return (
            f"{plural(count, 'concept file has', 'concept files have')} errors; see `pilot-memory knowledge validate`."
        )
    return ""


def _any_concept(checkout: Checkout) -> bool:
    return bool(bulk.select(Concept, ("project",), "project_id = %s LIMIT 1", checkout.project_id))
