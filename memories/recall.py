"""Memories as the API, the commands and the Console give them out."""

import json
from collections.abc import Collection
from pathlib import Path

from django.db.models import QuerySet

from memories import disputes, folding
from memories.branches import visibility
from memories.branches.visibility import Visibility
from memories.kinds import KINDS, OpenOptions
from memories.lib import bulk
from memories.models import Checkout, Memory, Replacement, Retraction, Source
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.schemas import FileRow, MemoryDetail, MemoryRow, Opened, RetractionRow, SourceRow
from memories.store import lookup
from memories.text import strings
from memories.text.timestamps import iso_utc
from memories.versions import duplicates

DEFAULT_DEPTH = 5
MAX_DEPTH = 50
ROW_FIELDS = (
    "uid",
    "type",
    "title",
    "subtitle",
    "narrative",
    "facts",
    "created_at",
    "author",
    "agent",
    "origin",
    "source_file",
    "personal",
    "status",
    "files_read",
    "files_modified",
    "anchors",
    "session",
    "branch",
    "project",
    "work",
    "clone",
    "settled",
    "supersedes",
    "gist",
    "everywhere",
)
PLAIN = OpenOptions()


def load_for_rows(refs: Collection[int]) -> dict[int, Memory]:
    """With the fields that a row needs."""
    memories = bulk.select_rows(Memory, ROW_FIELDS, f"id {bulk.IN_LIST}", json.dumps(list(refs)))
    return {memory.pk: memory for memory in memories}


def full_row(memory: Memory, root: Path | None) -> MemoryRow:
    [found] = full_rows([memory], root)
    folding.add_other_authors([found], memory.project_id, root)
    return found


def full_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    """Search rows of one project, as that checkout sees them. Each snippet is the whole body, for the caller to cut."""
    if not memories:
        return []
    seen_from = visibility.visibility_in(memories[0].project_id, root)
    return [_row(memory, root, seen_from) for memory in memories]


def set_freshness_from_own_checkout(row: MemoryRow, memory: Memory, homes: ProjectCheckouts) -> None:
    """Set a row's freshness from the checkout that has its work, and name that checkout if there are several."""
    home = homes.of(memory)
    if not home:
        row["freshness"] = freshness.worst_file_state(memory, None)
        return
    row["freshness"] = freshness.worst_file_state(memory, home.root)
    if row["freshness"] and len(homes.all) > 1:
        row["compared_with"] = str(home.root)


def short_rows(memories: list[Memory], root: Path | None) -> list[MemoryRow]:
    return [_shortened(found) for found in full_rows(memories, root)]


def short_row(memory: Memory, root: Path | None) -> MemoryRow:
    return _shortened(full_row(memory, root))


def _shortened(found: MemoryRow) -> MemoryRow:
    found["snippet"] = strings.cut_snippet(found["snippet"])
    return found


def _row(memory: Memory, root: Path | None, seen_from: Visibility) -> MemoryRow:
    return {
        "kind": "memory",
        "id": memory.pk,
        "uid": memory.uid,
        "type": memory.type,
        "title": memory.title,
        "snippet": memory.body,
        "created_at": iso_utc(memory.created_at),
        "author": memory.author,
        "agent": memory.agent,
        "origin": memory.origin,
        "source_file": memory.source_file,
        "personal": memory.personal,
        "everywhere": memory.everywhere,
        "status": seen_from.status(memory),
        "freshness": freshness.worst_file_state(memory, root),
        "session": memory.session,
        "branch": memory.branch,
        "short_uid": memory.short_uid,
        "unmerged": seen_from.lacks(memory),
        "also_by": [],
        "disagrees_with": [rival.pk for rival in disputes.disagreeing_memories(memory, seen_from)],
    }


def successors(memory: Memory) -> list[Memory]:
    """The memories of its project that name it as the one they replace."""
    replacements = Replacement.objects.filter(target=memory.uid).select_related("memory")
    found = []
    for replacement in replacements.order_by("pk"):
        if replacement.memory.project_id == memory.project_id:
            found.append(replacement.memory)
    return found


def replaced_by(memory: Memory, seen_from: Visibility) -> list[Memory]:
    """What has taken its place in that checkout: a correction of it, or of a memory that says the same."""
    status = seen_from.status(memory)
    if status == Memory.Status.ACTIVE:
        return []
    own = successors(memory)
    if own or status != Memory.Status.SUPERSEDED:
        return own
    of_repeats = []
    for repeat in duplicates.copies_of(memory):
        of_repeats += successors(repeat)
    return list(dict.fromkeys(of_repeats))


def retraction_of(memory: Memory) -> Retraction | None:
    for retraction in Retraction.objects.filter(target=memory.uid, for_others=False):
        if retraction.project_id == memory.project_id:
            return retraction
    return None


def sources(memory: Memory) -> list[SourceRow]:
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


def detail(memory: Memory, checkout: Checkout | None = None) -> MemoryDetail:
    root = _root_to_compare_with(memory, checkout)
    seen_from = visibility.visibility_in(memory.project_id, root)
    superseded = lookup.memories_with_uids(memory.project, memory.supersedes)
    return {
        **short_row(memory, root),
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
        "superseded_by": [later.pk for later in replaced_by(memory, seen_from)],
        "retraction": _retraction_row(memory, seen_from),
        "sources": sources(memory),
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


def open_by_id(one: str, checkout: Checkout | None, anywhere: bool = False, view: OpenOptions = PLAIN) -> Opened:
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
    return detail(lookup.get_visible_memory(within, one), checkout)


def _open_other_kind(one: str, within: Checkout | None, view: OpenOptions) -> Opened | None:
    for kind in KINDS.values():
        if kind.open:
            opened = kind.open(one, within, view)
            if opened:
                return opened
    return None


def around(anchor: Memory, among: QuerySet[Memory], before: int, after: int) -> list[Memory]:
    """The anchor with its neighbours in time, oldest first. Those of the same moment go by id."""
    at = anchor.created_at
    earlier = among.filter(created_at__lte=at).exclude(created_at=at, pk__gte=anchor.pk)
    later = among.filter(created_at__gte=at).exclude(created_at=at, pk__lte=anchor.pk)
    nearest_earlier = list(earlier.order_by("-created_at", "-pk")[:before])
    nearest_later = list(later.order_by("created_at", "pk")[:after])
    return [*reversed(nearest_earlier), anchor, *nearest_later]


def current_memories(checkout: Checkout) -> QuerySet[Memory]:
    """Those that are current in this checkout."""
    retired_here = visibility.visibility_in(checkout.project_id, checkout.root).status_here
    memories = Memory.objects.filter(project=checkout.project_id, status=Memory.Status.ACTIVE)
    return memories.exclude(pk__in=retired_here)
