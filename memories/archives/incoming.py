"""Keeping up with a repository's archives. This is automatic, and does not depend on the switch."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from django.core.cache import cache
from django.db.models import Exists, OuterRef
from django.dispatch import Signal
from huey.contrib.djhuey import db_task
from typing_extensions import TypedDict

from memories.archives import loader, signatures
from memories.archives.loader import ChangedFile
from memories.branches import discards
from memories.git import repos
from memories.lib import jobs
from memories.lib.errors import Refused
from memories.models import ArchiveFile, Checkout, Memory, Origin, Project, Replacement, Retraction
from memories.projects.resolver import checkout_for
from memories.text.jsonl import ARCHIVE_FOLDER

INLINE_FILES = 200  # more changed files than this are read in the background
INLINE_BYTES = 2 << 20
FULL_SCAN_SECONDS = 30  # in a large tree, folders and Git's state are watched, and every file only this often
WAIT_SECONDS = 1
MAX_REGISTERED = 200
MAX_FILES_WITH_PROBLEMS = 100
STILL_READING = "Coworkers' memories are still being read, so some may be missing."

logger = logging.getLogger(__name__)
reading_deferred = Signal()  # with checkout_id: every file is due to be checked, and indexed, in the background
erasure_requested = Signal()  # with project and uids: their authors ask that these coworkers' memories be erased
_in_bulk: set[int] = set()  # the projects that this process is reading a backlog for just now


class UnreadableLine(TypedDict):
    checkout: str
    file: str
    line: int  # 0 if the whole file could not be read
    message: str


def read_if_changed(checkout: Checkout) -> str:
    """Read what has changed, before a search. Returns a notice if that goes on in the background."""
    signature = signatures.current_signature(checkout.path)
    if not signature:
        return ""
    if checkout.project_id in _in_bulk:
        return STILL_READING
    if signature == checkout.archive_signature:
        if signatures.has_many_day_files(checkout.path) and _claim_full_look(checkout):
            reading_deferred.send(Checkout, checkout_id=checkout.pk)
        return ""
    if read_archives(checkout, timeout=WAIT_SECONDS, only_if_small=True):
        return ""
    if jobs.queue_or_run(read_backlog, checkout.pk) and _has_been_read_since(checkout):
        return ""
    return STILL_READING


def _full_look_key(checkout: Checkout) -> str:
    return f"archives-fully-read:{checkout.pk}"


def _claim_full_look(checkout: Checkout) -> bool:
    """True at most once in FULL_LOOK_SECONDS."""
    return cache.add(_full_look_key(checkout), True, FULL_SCAN_SECONDS)


def _has_been_read_since(checkout: Checkout) -> bool:
    """Also brings the caller's row up to date. False means that Git failed."""
    earlier = checkout.archive_signature
    checkout.refresh_from_db(fields=["archive_signature"])
    return checkout.archive_signature != earlier


@db_task()
def read_backlog(checkout_id: int) -> None:
    checkout = Checkout.objects.filter(pk=checkout_id).first()
    if checkout:
        with _reading_in_bulk(checkout.project_id):  # also while it waits, so that no second worker joins it
            read_archives(checkout)
        reading_deferred.send(
            Checkout, checkout_id=checkout.pk
        )  # or the next search would have to index the last of it


@contextmanager
def _reading_in_bulk(project_id: int) -> Iterator[None]:
    """Meanwhile, searches answer at once with a notice."""
    _in_bulk.add(project_id)
    try:
        yield
    finally:
        _in_bulk.discard(project_id)


def read_archives(checkout: Checkout, timeout: float = jobs.WAIT_FOREVER, only_if_small: bool = False) -> bool:
    """Bring the project's shared memories up to date with this checkout. Returns whether that was done."""
    repository = repos.repository_at(checkout.root)
    if not repository:
        return True
    with jobs.hold_lock(f"archives-{checkout.project.uid}", timeout) as mine:
        if not mine:
            return False
        project = Project.objects.get(pk=checkout.project_id)
        backlog = loader.find_backlog(project, checkout, repository)
        if _is_small(backlog.on_default or []) and _is_small(backlog.in_checkout):
            is_done = _read_backlog_now(backlog)
        elif only_if_small:
            is_done = False
        else:
            with _reading_in_bulk(project.pk):
                is_done = _read_backlog_now(backlog)
    if not is_done:
        return False
    uids = _due_to_be_erased(project)
    if uids:
        erasure_requested.send(Project, project=project, uids=uids)
    return True


def _is_small(pending: list[ChangedFile]) -> bool:
    size = sum(file.size for file in pending)
    return len(pending) <= INLINE_FILES and size <= INLINE_BYTES


def _read_backlog_now(backlog: loader.Backlog) -> bool:
    checkout = backlog.checkout
    try:
        loader.read_default_branch(backlog)
        loader.read_checkout(backlog)
        if backlog.signature and not jobs.stopping.is_set():
            discards.detect_discarded_work(backlog.project, backlog.repository)
            loader.drop_departed_lines(backlog.project, checkout)
    except repos.GitError:
        logger.exception("Could not read the archives")
        return False
    if not jobs.stopping.is_set() and backlog.signature != checkout.archive_signature:
        Checkout.objects.filter(pk=checkout.pk).update(archive_signature=backlog.signature)
        checkout.archive_signature = backlog.signature
    cache.set(_full_look_key(checkout), True, FULL_SCAN_SECONDS)
    return True


def _due_to_be_erased(project: Project) -> set[str]:
    """Only copies that came from the repository, and only once the request is on the default branch."""
    requests = Retraction.objects.filter(project=project, erase=True, settled=True)
    targets = requests.values("target")
    named = Memory.objects.filter(project=project, uid__in=targets)
    # A restored memory is the same text in a new line, and keeps its author and time.
    original = named.filter(uid=OuterRef("target"), created_at=OuterRef("memory__created_at"))
    restored = Replacement.objects.filter(Exists(original), target__in=targets)
    copy_ids = list(named.values_list("pk", flat=True))
    copy_ids += restored.values_list("memory", flat=True)
    copies = Memory.objects.filter(pk__in=copy_ids, origin=Origin.SHARED, purged=False)
    return {uid for uid, owner in copies.values_list("uid", "project") if owner == project.pk}


def register_shared_repositories(folder: Path) -> Checkout | None:
    """Register the repositories in and just below a folder whose teams share. Returns the one that it is in."""
    enclosing = repos.repository_containing(folder)
    own = None
    if enclosing:
        own = _register_if_shared(enclosing.root)
    for marker in islice(folder.glob("*/.pilot"), MAX_REGISTERED):
        _register_if_shared(marker.parent)
    return own


def _register_if_shared(root: Path) -> Checkout | None:
    with suppress(Refused, OSError):
        repository = repos.repository_at(root)
        if not repository:
            return None
        if (root / ARCHIVE_FOLDER).is_dir() or repository.ask("ls-tree", "HEAD", "--", ARCHIVE_FOLDER):
            return checkout_for(str(root))
    return None


def unreadable_lines(project: Project | None = None) -> list[UnreadableLine]:
    """The archive lines that could not be read."""
    records = ArchiveFile.objects.filter(problems__isnull=False, checkout__isnull=False)
    if project:
        records = records.filter(project=project)
    rows = records.values_list("checkout__path", "path", "problems")
    unreadable = []
    for checkout, path, found in rows[:MAX_FILES_WITH_PROBLEMS]:
        for line, message in found or ():
            unreadable.append(UnreadableLine(checkout=checkout, file=path, line=line, message=message))
    return unreadable
