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

from memories import files, git, history, work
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
    worth = Q(status=Memory.Status.ACTIVE) | Q(held=True)  # what was taken back before anyone saw it stays here
    published = Memory.objects.filter(Q(held=True) | Q(settled=True), project=project, uid=OuterRef("target"))
    return Memory.objects.filter(due, worth, purged=False), Retraction.objects.filter(due, Exists(published))


def count_waiting(project: Project, email: str) -> int:
    return sum(some.filter(held=False).count() for some in unsettled(project, email))


def export(project: Project, at_once: bool = False) -> Outcome:
    """Write the lines that can be written now. `at_once` writes them even where that dirties a clean tree."""
    checkouts = project.present_checkouts()
    repositories = [repository for checkout in checkouts if (repository := git.at(checkout.root))]
    if not (project.sharing and repositories):
        return Outcome()
    clones = defaultdict(list)
    for repository in repositories:
        clones[str(repository.common_dir)].append(repository)
    emails = {clone: group[0].email() for clone, group in clones.items()}
    if not (usual := next(filter(emails.get, clones), None)):
        return Outcome()
    with work.lock(f"export-{project.uid}"):
        if not any(some.exists() for some in unsettled(project, emails[usual])):
            return Outcome()
        for checkout in checkouts:
            incoming.keep_up(checkout)
        holdings: branches.Holdings = defaultdict(set)
        settled: set[str] = set()
        for clone, group in clones.items():
            settled |= branches.on_default(group[0], folder := author_folder(emails[clone]))
            for path, uids in branches.holdings(group[0], group, folder).items():
                holdings[path] |= uids
        _review(
            project, emails[usual], [author_folder(email) for email in emails.values()], repositories, holdings, settled
        )

        outcome, by_place = Outcome(), defaultdict(list)
        waiting = [line for some in unsettled(project, emails[usual]) for line in some.filter(held=False)]
        for line in sorted(waiting, key=lambda line: line.created_at):
            by_place[line.clone if line.clone in clones else usual, line.branch].append(line)
        for (clone, branch), some in by_place.items():
            try:
                _write(project, _checkout_for(branch, clones[clone]), emails[clone], some, holdings, at_once, outcome)
            except (Refused, OSError) as reason:
                outcome.waiting[str(reason)] += sum(not line.held for line in some)
        if outcome.written:
            Project.objects.filter(pk=project.pk).update(exported_at=timezone.now())
        return outcome


def _review(
    project: Project,
    email: str,
    folders: list[str],
    repositories: list[git.Repository],
    holdings: branches.Holdings,
    settled: set[str],
) -> None:
    """Note where each unsettled line is by now."""
    places = {uid: path for path, uids in holdings.items() for uid in uids}
    for some in unsettled(project, email):
        found = list(some.only("uid", "held", "source_file", "companions"))
        for line in found:
            if line.uid in places:
                if not line.held:  # written just before a crash
                    _note([line], held=True, source_file=places[line.uid])
            elif line.held and line.source_file.rpartition("/")[0] in folders:
                _note([line], held=False, personal=any(_was_deleted_by_hand(line, one) for one in repositories))
        _note([line for line in found if line.uid in settled], settled=True, companions=[])


def _was_deleted_by_hand(line: AnyLine, repository: git.Repository) -> bool:
    """Discarding changes takes every unstaged line. Only a person takes one and leaves the rest."""
    if not (left := incoming.uids_in(repository.root, line.source_file)):
        return False
    if left & set(line.companions):
        return True
    removal = repository.ask("log", "-1", "--format=%h %s", f"-S{line.uid}", "HEAD", "--", line.source_file)
    return bool(removal) and not removal.partition(" ")[2].startswith("Revert ")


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
    if obstacle := team.missing(repository.root) or team.obstacle(repository):
        raise Refused(obstacle)
    folder = author_folder(email)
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
            _add_lines(project, repository, email, path, some, here)
            holdings[path] |= {line.uid for line in some}
            outcome.written += len(some)


def _add_lines(
    project: Project, repository: git.Repository, email: str, path: str, new: list[AnyLine], here: frozenset[str]
) -> None:
    for line in new:
        line.author = email
        if isinstance(line, Memory):
            line.supersedes = _with_unpublished_ancestors(project, line.supersedes)
    append(files.below(repository.root, path), [lines.to_record(line, project.name, repository.root) for line in new])
    unstaged = here - lines.uids(repository.ask("show", f":{path}").encode())
    companions = sorted({*unstaged, *(line.uid for line in new)})[:MAX_COMPANIONS]
    with transaction.atomic():
        _note([*history.with_uids(project, unstaged)], companions=companions)
        _note(new, held=True, source_file=path, author=email, companions=companions)


def _with_unpublished_ancestors(project: Project, uids: list[str]) -> list[str]:
    """Coworkers never see a version that was replaced before it was written, so name what that one replaced too."""
    found, latest = list(uids), uids
    while latest:
        skipped = history.with_uids(project, latest).filter(held=False, settled=False)
        latest = [uid for some in skipped.values_list("supersedes", flat=True) for uid in some if uid not in found]
        found += latest
    return found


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
