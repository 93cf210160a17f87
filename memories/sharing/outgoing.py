"""Writing this person's lines into the repository, at a moment when that disturbs nothing."""

import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from memories import files, git, work
from memories.errors import Refused
from memories.models import Memory, Origin, Project, Retraction
from memories.sharing import branches, incoming, lines, team
from memories.sharing.lines import FOLDER, AnyLine

MAX_COMPANIONS = 6

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    written: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # how many lines for each reason


def author_folder(email: str) -> str:
    name = re.sub(r"\.{2,}", ".", re.sub(r"[^\w@.+-]", "_", email.lower())).strip(".")
    return f"{FOLDER}/{name[:60] or '_'}"


def unsettled(project: Project, email: str) -> tuple[QuerySet[Any], QuerySet[Any]]:
    """This person's lines that should reach the default branch and have not."""
    own = Q(origin=Origin.LOCAL) | (Q(origin=Origin.IMPORTED) & (Q(author="") | Q(author__iexact=email)))
    due = Q(project=project, settled__in=[False], personal=False) & own  # `in` lets SQLite use the index
    # What was taken back before anyone saw it stays here, unless it carries a correction.
    worth = Q(status=Memory.Status.ACTIVE) | (Q(status=Memory.Status.SUPERSEDED) & ~Q(supersedes=[])) | Q(held=True)
    published = Memory.objects.filter(Q(held=True) | Q(settled=True), project=project, uid=OuterRef("target"))
    return Memory.objects.filter(due, worth, purged=False), Retraction.objects.filter(due, Exists(published))


def count_waiting(project: Project, email: str) -> int:
    return sum(some.filter(held=False).count() for some in unsettled(project, email))


def export(project: Project, at_once: bool = False) -> Outcome:
    """Write the lines that can be written now. `at_once` writes them even where that dirties a clean tree."""
    checkouts = project.present_checkouts()
    repositories = [repository for checkout in checkouts if (repository := git.at(checkout.root))]
    if not (project.sharing and repositories and (email := repositories[0].email())):
        return Outcome()
    with work.lock(f"export-{project.uid}"):
        if not any(some.exists() for some in unsettled(project, email)):
            return Outcome()
        for checkout in checkouts:
            incoming.keep_up(checkout)
        clones = defaultdict(list)
        for repository in repositories:
            clones[repository.common_dir].append(repository)
        folder = author_folder(email)
        holdings: branches.Holdings = defaultdict(set)
        for group in clones.values():
            for path, uids in branches.holdings(group[0], group, folder).items():
                holdings[path] |= uids

        waiting = _review(project, email, repositories, holdings)
        outcome = Outcome()
        by_branch = defaultdict(list)
        for line in waiting:
            by_branch[line.branch].append(line)
        for branch, some in by_branch.items():
            try:
                _write(project, _checkout_for(branch, repositories), email, some, holdings, at_once, outcome)
            except (Refused, OSError) as reason:
                outcome.waiting[str(reason)] += sum(not line.held for line in some)
        if outcome.written:
            Project.objects.filter(pk=project.pk).update(exported_at=timezone.now())
        return outcome


def _review(
    project: Project, email: str, repositories: list[git.Repository], holdings: branches.Holdings
) -> list[AnyLine]:
    """Note where each unsettled line is by now, and return those that are nowhere."""
    places = {uid: path for path, uids in holdings.items() for uid in uids}
    for some in unsettled(project, email):
        for line in list(some.only("uid", "held", "source_file", "companions")):
            if line.uid in places:
                if not line.held:  # written just before a crash
                    _note([line], held=True, source_file=places[line.uid])
            elif line.held and (not line.source_file or line.source_file.startswith(f"{author_folder(email)}/")):
                _note([line], held=False, personal=any(_was_deleted_by_hand(line, one) for one in repositories))
    waiting: list[AnyLine] = [line for some in unsettled(project, email) for line in some.filter(held=False)]
    return sorted(waiting, key=lambda line: line.created_at)


def _was_deleted_by_hand(line: AnyLine, repository: git.Repository) -> bool:
    """Discarding changes takes every uncommitted line. Only a person takes one and leaves the rest."""
    if not (line.source_file and (left := incoming.uids_in(repository.root, line.source_file))):
        return False
    if left & set(line.companions):
        return True
    return bool(repository.ask("log", "-1", "--format=%H", f"-S{line.uid}", "HEAD", "--", line.source_file))


def _checkout_for(branch: str, repositories: list[git.Repository]) -> git.Repository:
    on = {repository.branch(): repository for repository in reversed(repositories)}
    if branch and branch in on:
        return on[branch]
    default = repositories[0].default_branch()
    alive = [one for one in repositories if branch and one.ref(f"refs/heads/{branch}")]
    if branch != default and any(not branches.is_merged(one, branch, default) for one in alive):
        raise Refused(f"Learned on the branch {branch}, which is not checked out.")
    if default and default in on:
        return on[default]
    if not branch and (named := [repository for name, repository in on.items() if name]):
        return named[-1]  # imported, or learned on no branch
    raise Refused(f"The default branch ({default or 'none was found'}) is not checked out.")


def _write(
    project: Project,
    repository: git.Repository,
    email: str,
    waiting: list[AnyLine],
    holdings: branches.Holdings,
    at_once: bool,
    outcome: Outcome,
) -> None:
    if repository.is_busy():
        raise Refused("A merge, rebase or bisect is under way.")
    if obstacle := team.obstacle(repository):
        raise Refused(obstacle)
    folder = author_folder(email)
    committed = branches.committed(repository, folder)
    tracked = set(repository.ask("ls-files", "-z", "--", folder).split("\0"))
    may_dirty = at_once or bool(repository.ask("status", "--porcelain", "-uno", "--", ".", ":(exclude).pilot"))

    by_day = defaultdict(list)
    for line in waiting:
        by_day[line.created_at.astimezone(UTC).date()].append(line)
    for day, some in by_day.items():
        # Where another branch has lines that this one lacks, two pull requests would clash.
        while holdings[path := f"{folder}/{day}.jsonl"] - (here := incoming.uids_in(repository.root, path)):
            day += timedelta(days=1)
            if day > timezone.now().date():
                outcome.waiting["Another branch has lines in today's file; a later day's will take them."] += len(some)
                break
        else:
            if (path in tracked or repository.is_linked()) and not may_dirty:
                outcome.waiting["The tree is clean; they will ride along with the next change."] += len(some)
                continue
            for line in some:
                line.author = email
            append(
                files.below(repository.root, path),
                [lines.to_record(one, project.name, repository.root) for one in some],
            )
            holdings[path] |= {line.uid for line in some}
            uncommitted = sorted(holdings[path] - committed.get(path, frozenset()))
            with transaction.atomic():
                earlier = Memory.objects.filter(project=project, uid__in=here & set(uncommitted))
                _note([*earlier], companions=uncommitted[:MAX_COMPANIONS])
                _note(some, held=True, source_file=path, author=email, companions=uncommitted[:MAX_COMPANIONS])
            outcome.written += len(some)


def append(path: Path, records: list[lines.Record]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(map(lines.encode, records))
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW, 0o644)) as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(data) > lines.MAX_FILE_BYTES:
            raise Refused(f"{path.name} would pass the limit of {lines.MAX_FILE_BYTES:,} bytes.")
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            data = b"\n" + data  # a torn line must not take the new one with it
        try:
            if file.write(data) != len(data):
                raise OSError(f"The disk is full; nothing was added to {path.name}.")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def _note(some: list[AnyLine], **values: object) -> None:
    for model in (Memory, Retraction):
        for batch in work.batched(line for line in some if isinstance(line, model)):
            model.objects.filter(pk__in=[line.pk for line in batch]).update(**values)
    for line in some:
        vars(line).update(values)
