"""Opening or forgetting something by its id, for an agent in a folder. With no folder, any project's id will do."""

from memories import recall, recalls
from memories.archives import incoming
from memories.kinds import OpenOptions
from memories.models import Checkout, Memory, Recall
from memories.projects.resolver import checkout_to_read
from memories.schemas import MemoryDetail, Opened
from memories.sharing import withdrawal
from memories.store import actions, lookup


def open_and_log(id: str, cwd: str = "", context: int = 0, offset: int = 0) -> Opened:
    """A memory, evidence or a session. That it was opened is noted among the recalls."""
    checkout = asking_checkout(cwd)
    opened = recall.open_by_id(id, checkout, view=OpenOptions(context, offset))
    if not checkout:
        recalls.log_recall(None, Recall.Kind.OPEN, [opened["id"]])
        return opened
    recalls.log_recall(checkout.project_id, Recall.Kind.OPEN, [opened["id"]])
    if opened["kind"] == "memory":
        project = lookup.get_memory(opened["id"]).project
        if project.pk != checkout.project_id:  # its paths are that project's
            opened["from_project"] = project.name
            opened["from_project_id"] = project.pk
    return opened


def forget_memory(id: str, cwd: str = "", reason: str = "") -> MemoryDetail:
    checkout = asking_checkout(cwd)
    if checkout:
        incoming.read_if_changed(checkout)
    memory = lookup.get_visible_memory(checkout, id)
    if checkout and checkout.project_id != memory.project_id:
        checkout = None  # the retraction is then made in the memory's own project
    forgotten = actions.forget_memory(memory, reason, checkout, with_work=bool(checkout))
    return detail_after_change(forgotten, checkout)


def detail_after_change(memory: Memory, checkout: Checkout | None = None) -> MemoryDetail:
    """A memory that has just been acted on, with what its user should know of the text that this took back."""
    notices = withdrawal.notices_after_change(memory)
    memory.refresh_from_db()
    return {**recall.detail(memory, checkout), "notices": notices}


def asking_checkout(cwd: str) -> Checkout | None:
    if not cwd:
        return None
    return checkout_to_read(cwd)
