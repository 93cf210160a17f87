"""Reading a repository's archives. This is automatic, and does not depend on the switch."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.dispatch import Signal

from memories import bulk, files, git, history, work
from memories.errors import Refused
from memories.merging import binding
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Replacement, Retraction
from memories.projects import checkout_for
from memories.sharing import lines, watching
from memories.sharing.lines import FOLDER, AnyLine
from memories.sharing.lines import uids_in as uids_in
from memories.sharing.watching import STAT_FILES as STAT_FILES

INLINE_FILES = 200  # more changed files than this are read in the background
INLINE_BYTES = 2 << 20
FULL_LOOK_SECONDS = 30  # in a large tree, folders and Git's state are watched, and every file only this often
WAIT_SECONDS = 1
GROUP_FILES = 100
GROUP_BYTES = 1_000_000
BATCH_LINES = 1000
MAX_NOTICED = 200
MAX_PROBLEMS = 20  # kept for each file

logger = logging.getLogger(__name__)
deferred = Signal()  # with checkout_id: there is reading to do in the background
withdrawn = Signal()  # with project and uids: their authors ask that these coworkers' memories be erased
_last_full_look: dict[str, float] = {}
_in_bulk: set[int] = set()


@dataclass
class Pending:
    """A file that has changed since it was read."""

    path: str
    signature: str
    size: int


def keep_up(checkout: Checkout) -> str:
    """Read what has changed, before a search. Returns a notice if that goes on in the background."""
    if not (signature := watching.current_signature(checkout.path)):
        return ""
    notice = "Coworkers' memories are still being read, so some may be missing."
    if checkout.project_id in _in_bulk:
        return notice
    if signature == checkout.archive_signature:
        unseen_seconds = time.monotonic() - _last_full_look.get(checkout.path, 0)
        if watching.is_large(checkout.path) and unseen_seconds > FULL_LOOK_SECONDS:
            _last_full_look[checkout.path] = time.monotonic()
            deferred.send(Checkout, checkout_id=checkout.pk)
        return ""
    serving = work.serving.is_set()
    if read(checkout, timeout=WAIT_SECONDS if serving else work.WAIT, only_if_small=serving):
        return ""
    deferred.send(Checkout, checkout_id=checkout.pk)
    return notice


def read(checkout: Checkout, timeout: float = work.WAIT, only_if_small: bool = False) -> bool:
    """Bring the project's shared memories up to date with this checkout. Returns whether that was done."""
    if not (repository := git.at(checkout.root)):
        return True
    with work.lock(f"archives-{checkout.project.uid}", timeout) as mine:
        if not mine:
            return False
        project = Project.objects.get(pk=checkout.project_id)
        signature = watching.signature(repository)
        tips = " ".join(repository.tips(repository.default_branch()))
        try:
            on_default = _changed_on_default(project, repository, tips)
        except git.GitError:  # the working files can still be read, and the next search asks again
            on_default, signature = None, ""
        known = dict(ArchiveFile.objects.filter(checkout=checkout).values_list("path", "signature"))
        present = dict(_working_files(repository.root))
        here = [Pending(path, now, int(now.split(":")[0])) for path, now in present.items() if known.get(path) != now]

        if any(
            len(some) > INLINE_FILES or sum(f.size for f in some) > INLINE_BYTES for some in (on_default or [], here)
        ):
            if only_if_small:
                return False
            _in_bulk.add(project.pk)
        try:
            if on_default is not None:
                _read_default(project, repository, on_default, tips)
            _read_working(project, checkout, here, [path for path in known if path not in present])
            if signature and not work.stopping.is_set():
                _let_go(project, checkout)
        except git.GitError:
            logger.exception("Could not read the archives")
            return False
        finally:
            _in_bulk.discard(project.pk)
        if not work.stopping.is_set() and signature != checkout.archive_signature:
            Checkout.objects.filter(pk=checkout.pk).update(archive_signature=signature)
            checkout.archive_signature = signature
        _last_full_look[checkout.path] = time.monotonic()
    if uids := _due_to_be_erased(project):
        withdrawn.send(Project, project=project, uids=uids)
    return True


def _due_to_be_erased(project: Project) -> set[str]:
    """Only copies that came from the repository, and only once the request is on the default branch."""
    asked = Retraction.objects.filter(project=project, erase=True, settled=True).values("target")
    named = Memory.objects.filter(project=project, uid__in=asked)
    # A restored memory is the same text in a new line, and keeps its author and time.
    original = named.filter(uid=OuterRef("target"), created_at=OuterRef("memory__created_at"))
    restored = Replacement.objects.filter(Exists(original), target__in=asked).values("memory")
    copies = [*named.values_list("pk", flat=True), *restored.values_list("memory", flat=True)]
    due = Memory.objects.filter(pk__in=copies, origin=Origin.SHARED, purged=False).values_list("uid", "project")
    return {uid for uid, owner in due if owner == project.pk}


def notice_around(folder: Path) -> Checkout | None:
    """Get to know the repositories in and just below a folder whose teams share. Returns the one that it is in."""
    here = git.around(folder)
    own = [here.root] if here else []
    below = [marker.parent for marker in islice(folder.glob("*/.pilot"), MAX_NOTICED)]
    noticed = {}
    for root in [*own, *below]:
        with suppress(Refused, OSError):
            repository = git.at(root)
            if repository and ((root / FOLDER).is_dir() or repository.ask("ls-tree", "HEAD", "--", FOLDER)):
                noticed[root] = checkout_for(str(root))
    return noticed.get(here.root) if here else None


def _working_files(root: Path) -> Iterator[tuple[str, str]]:
    if folder := watching.folder_in(root):
        yield from files.walk(folder, ".jsonl", f"{FOLDER}/")


def _changed_on_default(project: Project, repository: git.Repository, tips: str) -> list[Pending] | None:
    """The day files on the default branch that have not been read, or None if the branch has not moved."""
    if tips == project.default_tips:
        return None
    seen = set(ArchiveFile.objects.filter(project=project, checkout=None).values_list("signature", flat=True))
    entries = {entry for tip in tips.split() for entry in repository.tree(tip, FOLDER)}
    return [Pending(*entry) for entry in sorted(entries) if entry[0].endswith(".jsonl") and entry[1] not in seen]


def _groups(pending: list[Pending]) -> Iterator[list[Pending]]:
    group: list[Pending] = []
    size = 0
    for file in pending:
        group.append(file)
        size += file.size
        if len(group) >= GROUP_FILES or size > GROUP_BYTES:
            yield group
            group, size = [], 0
        if work.stopping.is_set():
            return
    if group:
        yield group


def _record(project: Project, checkout_id: int | None, file: Pending) -> ArchiveFile:
    place = {"project_id": project.pk, "checkout_id": checkout_id}
    return bulk.build(ArchiveFile, **place, path=file.path, signature=file.signature)


def _parse(record: ArchiveFile, content: bytes) -> list[AnyLine]:
    found, problems = [], []
    for entry in lines.read(lines.split(content), record.path):
        if isinstance(entry, lines.Problem):
            problems.append([entry.line, entry.message])
        else:
            entry.source_file = record.path
            entry.author = entry.author or Path(record.path).parent.name
            found.append(entry)
    record.problems = problems[:MAX_PROBLEMS] or None
    return found


def _read_default(project: Project, repository: git.Repository, pending: list[Pending], tips: str) -> None:
    for group in _groups([file for file in pending if file.size <= lines.MAX_FILE_BYTES]):
        records = [_record(project, None, file) for file in group]
        contents = repository.blobs([file.signature for file in group])
        found = [line for record, content in zip(records, contents, strict=True) for line in _parse(record, content)]
        _take(project, repository.root, found, settled=True)
        bulk.create(records)
    if not work.stopping.is_set():
        Project.objects.filter(pk=project.pk).update(default_tips=tips)


def _read_working(project: Project, checkout: Checkout, pending: list[Pending], removed: list[str]) -> None:
    default = ArchiveFile.objects.filter(project=project, checkout=None)
    on_default = dict(default.values_list("signature", "problems")) if pending else {}
    mine = ArchiveFile.objects.filter(checkout=checkout)
    earlier = dict(mine.values_list("path", "pk")) if pending or removed else {}
    for group in _groups(pending):
        records, found = [], []
        for file in group:
            record = _record(project, checkout.pk, file)
            records.append(record)
            try:
                content = files.read_limited(checkout.root / file.path, lines.MAX_FILE_BYTES)
            except OSError as error:
                record.problems = [[0, error.strerror]]
                continue
            blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
            if blob in on_default:
                record.problems = on_default[blob]
            else:
                found += (parsed := _parse(record, content))
                record.uids = [line.uid for line in parsed]
        _take(project, checkout.root, found, settled=False)
        with transaction.atomic():
            ArchiveFile.objects.filter(pk__in=[earlier[f.path] for f in group if f.path in earlier]).delete()
            bulk.create(records)
    for paths in work.batched(removed):
        ArchiveFile.objects.filter(pk__in=[earlier[path] for path in paths]).delete()


def _take(project: Project, root: Path, found: list[AnyLine], settled: bool) -> None:
    for batch in work.batched(found, BATCH_LINES):
        for line in batch:
            line.origin, line.settled, line.held = Origin.SHARED.value, settled, True
        added = {line.uid for line in history.add_missing(project, batch, root)}
        known = [line for line in batch if line.uid not in added]
        if settled and known:
            _settle(project, known)


def _settle(project: Project, known: list[AnyLine]) -> None:
    """These lines, which the project had already, have reached the default branch."""
    uids = bulk.among(line.uid for line in known)
    memories = Memory.objects.filter(project=project, uid__in=uids)
    retractions = Retraction.objects.filter(project=project, uid__in=uids)
    for rows in (memories, retractions):
        rows.filter(Q(origin=Origin.SHARED) | Q(held=False)).update(settled=True)  # export settles the rest
    erasing = [line.uid for line in known if isinstance(line, Retraction) and line.erase]
    Retraction.objects.filter(project=project, uid__in=erasing).update(erase=True)  # 0.1 read them without
    binding.bind(project.pk, memories.filter(origin=Origin.SHARED), retractions.filter(origin=Origin.SHARED))


def _let_go(project: Project, checkout: Checkout) -> None:
    """Drop coworkers' lines that never reached the default branch and are no longer checked out anywhere."""
    passing = {"project": project, "origin": Origin.SHARED, "settled__in": [False], "clone": ""}  # NOT uses no index
    memories = dict(Memory.objects.filter(**passing, purged=False).values_list("uid", "pk"))
    retractions = dict(Retraction.objects.filter(**passing).values_list("uid", "pk"))
    if not (memories or retractions):
        return
    held: set[str] = set()
    for other in project.present_checkouts():
        records = ArchiveFile.objects.filter(checkout=other).exclude(uids=[])
        for path, signature, uids in records.values_list("path", "signature", "uids"):
            if other == checkout or files.stamp(other.root / path) == signature:
                held.update(uids)
            else:  # changed since that checkout was last read
                held |= uids_in(other.root, path)
    for gone in work.batched((memories.keys() | retractions.keys()) - held):
        with transaction.atomic():
            dropped = Memory.objects.filter(pk__in=[memories[uid] for uid in gone if uid in memories])
            gone_retractions = Retraction.objects.filter(
                pk__in=[retractions[uid] for uid in gone if uid in retractions]
            )
            named = {uid for uids in dropped.values_list("supersedes", flat=True) for uid in uids}
            named |= set(gone_retractions.values_list("target", flat=True))
            Change.record(project.pk, "memory", dropped.values_list("pk", flat=True))
            dropped.delete()
            gone_retractions.delete()
            Change.record(project.pk, "memory", history.with_uids(project, named).values_list("pk", flat=True))
            history.update_status(project, named)


def problems(project: Project | None = None) -> list[dict[str, object]]:
    """The archive lines that could not be read."""
    records = ArchiveFile.objects.filter(problems__isnull=False, checkout__isnull=False)
    rows = (records.filter(project=project) if project else records).values_list("checkout__path", "path", "problems")
    return [
        {"checkout": checkout, "file": path, "line": line, "message": message}
        for checkout, path, found in rows[:100]
        for line, message in found or ()
    ]
