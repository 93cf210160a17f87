"""Opening or forgetting something by its id, for an agent in a folder. With no folder, any project's id will do."""

from pathlib import Path

from memories import recalls
from memories.archives import incoming
from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.kinds import KINDS, OpenOptions
from memories.models import Checkout, Memory, Recall, Replacement, Retraction, Source
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.projects.resolver import checkout_to_read
from memories.results import memory_rows
from memories.schemas import FileRow, MemoryDetail, Opened, RetractionRow, SourceRow
from memories.sharing import withdrawal
from memories.store import actions, lookup
from memories.text.timestamps import iso_utc
from memories.versions import duplicates

DEFAULT_DEPTH = 5
MAX_DEPTH = 50
DEFAULT_OPTIONS = OpenOptions()


def direct_successors(memory: Memory) -> list[Memory]:
    """The memories of its project that name it as the one they replace."""
    replacements = Replacement.objects.filter(target=memory.uid).select_related("memory")
    found = []
    for replacement in replacements.order_by("pk"):
        if replacement.memory.project_id == memory.project_id:
            found.append(replacement.memory)
    return found


def replacements_of(memory: Memory, seen_from: Visibility) -> list[Memory]:
    """What has taken its place in that checkout: a correction of it, or of a memory that says the same."""
    status = seen_from.status(memory)
    if status == Memory.Status.ACTIVE:
        return []
    own = direct_successors(memory)
    if own or status != Memory.Status.SUPERSEDED:
        return own
    of_repeats = []
    for repeat in duplicates.copies_of(memory):
        of_repeats += direct_successors(repeat)
    return list(dict.fromkeys(of_repeats))


def retraction_of(memory: Memory) -> Retraction | None:
    for retraction in Retraction.objects.filter(target=memory.uid, for_others=False):
        if retraction.project_id == memory.project_id:
            return retraction
    return None


def source_rows(memory: Memory) -> list[SourceRow]:
    stored = list(memory.sources.all())
    evidence_ids = _evidence_ids(memory.project_id, stored)
    found = []
    for source in stored:
        source_row = SourceRow(
            kind=source.kind,
            excerpt=source.excerpt,
            agent=source.agent,
            session=source.session,
            branch=source.branch,
            commit=source.commit,
            at=iso_utc(source.at),
        )
        if source.digest in evidence_ids:
            source_row["id"] = evidence_ids[source.digest]
        found.append(source_row)
    return found


def _evidence_ids(project_id: int, stored: list[Source]) -> dict[int, str]:
    """By digest, for the sources whose evidence is still kept."""
    digests = [source.digest for source in stored]
    ids: dict[int, str] = {}
    for kind in KINDS.values():
        if kind.cited and digests:
            ids |= kind.cited(project_id, digests)
    return ids


def memory_detail(memory: Memory, checkout: Checkout | None = None) -> MemoryDetail:
    root = _root_to_compare_with(memory, checkout)
    seen_from = visibility.visibility_in(memory.project_id, root)
    superseded = lookup.memories_with_uids(memory.project, memory.supersedes)
    return {
        **memory_rows.short_row(memory, root),
        "project": memory.project.name,
        "subtitle": memory.subtitle,
        "narrative": memory.narrative,
        "facts": memory.facts,
        "notices": [],
        "rule": memory.rule,
        "errors": memory.errors,
        "concepts": memory.tags,
        "files": memory.files,
        "file_states": _file_rows(memory, root),
        "commit": memory.commit,
        "purged": memory.purged,
        "withheld": memory.withheld,
        "supersedes": list(superseded.values_list("pk", flat=True)),
        "superseded_by": [later.pk for later in replacements_of(memory, seen_from)],
        "retraction": _retraction_row(memory, seen_from),
        "sources": source_rows(memory),
    }


def _root_to_compare_with(memory: Memory, checkout: Checkout | None) -> Path | None:
    if checkout and checkout.project_id == memory.project_id:
        return checkout.root
    return ProjectCheckouts(memory.project).root_of(memory)


def _file_rows(memory: Memory, root: Path | None) -> list[FileRow]:
    found = []
    for file in freshness.file_states(memory, root):
        found.append(FileRow(path=file.path, state=file.state, moved_to=file.moved_to, missing=file.missing))
    return found


def _retraction_row(memory: Memory, seen_from: Visibility) -> RetractionRow | None:
    if seen_from.status(memory) != Memory.Status.RETRACTED:
        return None
    retraction = retraction_of(memory)
    if not retraction:
        return None
    return RetractionRow(
        author=retraction.author,
        reason=retraction.reason,
        at=iso_utc(retraction.created_at),
    )


def open_by_id(
    one: str, checkout: Checkout | None, anywhere: bool = False, view: OpenOptions = DEFAULT_OPTIONS
) -> Opened:
    """A memory, or whatever else has an id of this form. Unless `anywhere`, only from the checkout's project."""
    refresh = KINDS["memory"].refresh
    if refresh and checkout and checkout.pk:
        refresh(checkout)  # a coworker may quote one that has only just been pulled
    within = None
    project = None
    if checkout and not anywhere:
        within = checkout
        project = checkout.project
    if not lookup.find_by_uid_prefix(one, project):  # a uid can start like the id of evidence
        opened = _open_other_kind(one, within, view)
        if opened:
            return opened
    return memory_detail(lookup.get_visible_memory(within, one), checkout)


def _open_other_kind(one: str, within: Checkout | None, view: OpenOptions) -> Opened | None:
    for kind in KINDS.values():
        if kind.open:
            opened = kind.open(one, within, view)
            if opened:
                return opened
    return None


def open_and_log(id: str, cwd: str = "", context: int = 0, offset: int = 0) -> Opened:
    """A memory, evidence or a session. That it was opened is noted among the recalls."""
    checkout = asking_checkout(cwd)
    opened = open_by_id(id, checkout, view=OpenOptions(context, offset))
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
    return {**memory_detail(memory, checkout), "notices": notices}


def asking_checkout(cwd: str) -> Checkout | None:
    if not cwd:
        return None
    return checkout_to_read(cwd)
