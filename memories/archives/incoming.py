"""Keeping the database up to date with a repository's day files. This is automatic, and needs no sharing switch."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path

from django.core.cache import cache
from django.db.models import Exists, OuterRef
from django.dispatch import Signal
from huey.contrib.djhuey import db_task
from typing_extensions import TypedDict

from memories.archives import loader, signatures
from memories.branches import discards
from memories.git import repos
from memories.lib import jobs
from memories.lib.errors import Refused
from memories.models import ArchiveFile, Checkout, Memory, Origin, Project, Replacement, Retraction
from memories.projects.resolver import checkout_for
from memories.text.jsonl import ARCHIVE_FOLDER

INLINE_FILES = 200  # more changed files than this are read in the background
INLINE_BYTES = 2 << 20
FULL_SCAN_SECONDS = 30  # with many day files, only folders and Git's state are watched, and each file this often
FULL_SCAN_KEY = "archives-fully-read:{}"  # in the cache for that long, with a checkout's id
WAIT_SECONDS = 1  # how long a search waits for another process that is reading
MAX_REGISTERED = 200  # repositories below one folder
MAX_FILES_WITH_PROBLEMS = 100
STILL_READING = "Coworkers' memories are still being read, so some may be missing."

logger = logging.getLogger(__name__)
reading_deferred = Signal()  # with checkout_id: every file is due to be checked, and indexed, in the background
erasure_requested = Signal()  # with project and uids: their authors ask that these coworkers' memories be erased
_projects_with_backlog: set[int] = set()  # those that this process is reading many files for just now


class UnreadableLine(TypedDict):
    checkout: str
    file: str
    line: int  # 0 if the whole file could not be read
    message: str


def read_if_changed(checkout: Checkout) -> str:
    """Read the day files that have changed, before a search. Return a notice if that goes on in the background."""
    signature = signatures.current_signature(checkout.path)
    if not signature:
        return ""
    if checkout.project_id in _projects_with_backlog:
        return STILL_READING
    if signature == checkout.archive_signature:
        has_many_files = signatures.watcher_of(checkout.path).has_many_files
        if has_many_files and cache.add(FULL_SCAN_KEY.format(checkout.pk), True, FULL_SCAN_SECONDS):
            reading_deferred.send(Checkout, checkout_id=checkout.pk)
        return ""
    if read_archives(checkout, timeout=WAIT_SECONDS, only_if_small=True):
        return ""
    if not jobs.queue_or_run(read_backlog, checkout.pk):
        return STILL_READING
    earlier = checkout.archive_signature
    checkout.refresh_from_db(fields=["archive_signature"])
    return STILL_READING if checkout.archive_signature == earlier else ""  # it is unchanged if Git failed


@db_task()
def read_backlog(checkout_id: int) -> None:
    checkout = Checkout.objects.filter(pk=checkout_id).first()
    if checkout:
        with _marked_as_backlog(checkout.project_id):  # also while it waits, so that no second worker joins it
            read_archives(checkout)
        reading_deferred.send(Checkout, checkout_id=checkout.pk)  # or the next search would index the last of it


@contextmanager
def _marked_as_backlog(project_id: int) -> Iterator[None]:
    """Make the project's searches answer at once, with a notice, instead of waiting for the reading."""
    _projects_with_backlog.add(project_id)
    try:
        yield
    finally:
        _projects_with_backlog.discard(project_id)


def read_archives(checkout: Checkout, timeout: float = jobs.WAIT_FOREVER, only_if_small: bool = False) -> bool:
    """Bring the project's shared memories up to date with this checkout. Return whether that was done."""
    repository = repos.repository_at(checkout.root)
    if not repository:
        return True
    with jobs.hold_lock(f"archives-{checkout.project.uid}", timeout) as is_locked:
        if not is_locked:
            return False
        project = Project.objects.get(pk=checkout.project_id)
        backlog = loader.find_backlog(project, checkout, repository)
        is_small = _is_small(backlog.on_default or []) and _is_small(backlog.in_checkout)
        if only_if_small and not is_small:
            return False
        with nullcontext() if is_small else _marked_as_backlog(project.pk):
            try:
                loader.read_default_branch(backlog)
                loader.read_checkout(backlog)
                if backlog.signature and not jobs.stopping.is_set():
                    discards.detect_discarded_work(project, repository)
                    loader.drop_departed_lines(project, checkout)
            except repos.GitError:
                logger.exception("Could not read the archives")
                return False
            if not jobs.stopping.is_set() and backlog.signature != checkout.archive_signature:
                Checkout.objects.filter(pk=checkout.pk).update(archive_signature=backlog.signature)
                checkout.archive_signature = backlog.signature
            cache.set(FULL_SCAN_KEY.format(checkout.pk), True, FULL_SCAN_SECONDS)
    uids = _uids_to_erase(project)
    if uids:
        erasure_requested.send(Project, project=project, uids=uids)
    return True


def _is_small(changed: list[loader.ChangedFile]) -> bool:
    return len(changed) <= INLINE_FILES and sum(file.size for file in changed) <= INLINE_BYTES


def _uids_to_erase(project: Project) -> set[str]:
    """Return the memories that an erasing retraction on the default branch names, if they came from the repository."""
    targets = Retraction.objects.filter(project=project, erase=True, settled=True).values("target")
    named = Memory.objects.filter(project=project, uid__in=targets)
    # A restored memory is the same text in a new line, and keeps its author and time.
    original = named.filter(uid=OuterRef("target"), created_at=OuterRef("memory__created_at"))
    restored = Replacement.objects.filter(Exists(original), target__in=targets)
    ids = [*named.values_list("pk", flat=True), *restored.values_list("memory", flat=True)]
    copies = Memory.objects.filter(pk__in=ids, origin=Origin.SHARED, purged=False)
    return {uid for uid, owner in copies.values_list("uid", "project") if owner == project.pk}


def register_shared_repositories(folder: Path) -> Checkout | None:
    """Register the repositories around and just below a folder that have day files. Return the one around it."""
    enclosing = repos.repository_containing(folder)
    checkout = _register_if_shared(enclosing.root) if enclosing else None
    for marker in islice(folder.glob("*/.pilot"), MAX_REGISTERED):
        _register_if_shared(marker.parent)
    return checkout


def _register_if_shared(root: Path) -> Checkout | None:
    with suppress(Refused, OSError):
        repository = repos.repository_at(root)
        if repository and (
            (root / ARCHIVE_FOLDER).is_dir() or repository.output_or_empty("ls-tree", "HEAD", "--", ARCHIVE_FOLDER)
        ):
            return checkout_for(str(root))
    return None


def unreadable_lines(project: Project | None = None) -> list[UnreadableLine]:
    day_files = ArchiveFile.objects.filter(problems__isnull=False, checkout__isnull=False)
    if project:
        day_files = day_files.filter(project=project)
    rows = day_files.values_list("checkout__path", "path", "problems")[:MAX_FILES_WITH_PROBLEMS]
    return [
        UnreadableLine(checkout=checkout, file=path, line=line, message=message)
        for checkout, path, problems in rows
        for line, message in problems or ()
    ]
