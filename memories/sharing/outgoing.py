"""Writing this person's lines into the repository, where their work is and when that disturbs nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import cache
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from memories import files, git, history, work
from memories.errors import Refused
from memories.models import Memory, Origin, Project, Retraction, Work
from memories.sharing import agreement, branches, dayfiles, due, incoming, lines, review, team, waiting
from memories.sharing.branches import Carrier, Holder
from memories.sharing.dayfiles import append as append
from memories.sharing.due import author_folder as author_folder
from memories.sharing.due import unsettled as unsettled
from memories.sharing.lines import AnyLine
from memories.sharing.sites import BUSY, Site

MAX_COMPANIONS = 6
OVERTAKEN_BY = 5  # later branches of this person's that are merged first


@dataclass
class Outcome:
    written: int = 0
    waiting: Counter[str] = field(default_factory=Counter)  # how many lines for each reason


@dataclass
class Export:
    """One clone's turn."""

    project: Project
    sites: list[Site]
    holders: Callable[[], list[Holder]]
    at_once: bool
    asking: Path | None
    outcome: Outcome


def count_waiting(project: Project, email: str) -> int:
    return sum(some.count() for some in due.unwritten(project, email))


def export(project: Project, at_once: bool = False, asking: Path | None = None) -> Outcome:
    """Write the lines that can be written now. `at_once` does so even in a clean tree, the asking one first."""
    outcome = Outcome()
    if not (project.sharing and due.has_any(project)):
        return outcome
    with work.lock(f"export-{project.uid}"):
        if not (clones := waiting.sites_by_clone(project)):
            return outcome
        usual, email = next((clone, sites[0].email) for clone, sites in clones.items())
        for checkout in project.present_checkouts():
            incoming.keep_up(checkout)
        agreement.take_back_replaced(project, email)
        for clone, sites in clones.items():
            export = Export(project, sites, _holders(sites, clones), at_once, asking, outcome)
            try:
                _export(
                    export, email, is_its=lambda line, clone=clone: clone == waiting.home(line.clone, clones, usual)
                )
            except git.GitError as error:
                outcome.waiting[team.git_failure(error)] += count_waiting(project, email)
        if outcome.written:
            Project.objects.filter(pk=project.pk).update(exported_at=timezone.now())
    return outcome


def _holders(sites: list[Site], clones: dict[str, list[Site]]) -> Callable[[], list[Holder]]:
    """Looked for only if they are needed. Other clones push to the same remote, so theirs count too."""

    def of(some: list[Site]) -> list[Holder]:
        return branches.holders(some[0].repository, [site.repository for site in some], sites[0].folder)

    @cache
    def holders() -> list[Holder]:
        found = of(sites)
        for others in clones.values():
            with suppress(git.GitError):
                found += of(others) if others is not sites else []
        return found

    return holders


def _export(export: Export, email: str, is_its: Callable[..., bool]) -> None:
    held = [line for some in due.own(export.project, email) for line in some.filter(held=True) if is_its(line)]
    review.find_again(held, export.sites, export.holders)
    review.take_out_misplaced([line for line in held if not line.settled], export.sites)

    by_work: dict[int | None, list[AnyLine]] = defaultdict(list)
    open_ids = {one.pk for one in export.sites[0].open_works}
    for some in due.unsettled(export.project, email):
        for line in filter(is_its, some):
            if not line.held or _is_stranded(line):
                by_work[line.work_id if line.work_id in open_ids else None].append(line)
    by_site: dict[Path, list[AnyLine]] = defaultdict(list)
    for work_id, some_lines in by_work.items():
        try:
            by_site[_site_for(work_id, export).repository.root] += some_lines
        except Refused as reason:
            export.outcome.waiting[str(reason)] += sum(not line.held for line in some_lines)
    for site in export.sites:
        if going := sorted(by_site[site.repository.root], key=lambda line: line.created_at):
            try:
                _write(export, site, going)
            except git.GitError:
                raise
            except (Refused, OSError) as reason:
                export.outcome.waiting[str(reason)] += sum(not line.held for line in going)
    export.outcome.waiting += Counter()  # which drops the reasons that have no line


def _is_stranded(line: AnyLine) -> bool:
    is_current = not isinstance(line, Memory) or line.status == Memory.Status.ACTIVE
    return is_current and bool(line.carrier) and _is_given_up(line, review.carrier_of(line), line.source_file)


def _is_given_up(line: AnyLine, carrier: Carrier, path: str) -> bool:
    """Git does not say that a pull request was rejected. If it was not, the line is there twice, which is harmless."""
    if carrier.is_idle(path):
        return True
    if not carrier.ref:
        return False
    if review.carrier_of(line).is_waived or (isinstance(line, Retraction) and (line.erase or line.for_others)):
        return True
    later = Work.objects.filter(project=line.project_id, began__gt=carrier.at, has_commits=True).exclude(merged_in="")
    return later.count() >= OVERTAKEN_BY


def _site_for(work_id: int | None, export: Export) -> Site:
    """Its own branch, if that is being worked on. Else wherever the latest changes are."""
    able = waiting.able_sites(work_id, export.sites)
    if len(able) == 1:
        return able[0]

    def rank(site: Site) -> tuple[bool, bool, float, bool]:
        is_asking = export.at_once and site.repository.root == export.asking
        is_own = site.is_own_branch(work_id) and bool(site.changed_at)
        latest = site.changed_at if site.changes.unstaged or site.repository.is_linked() else 0
        return is_asking, is_own, latest, not site.repository.is_linked()

    return max(able, key=rank)


def _write(export: Export, site: Site, going: list[AnyLine]) -> None:
    by_day = defaultdict(list)
    for line in going:
        by_day[line.created_at.astimezone(UTC).date()].append(line)
    ground = cache(lambda: dayfiles.shared_ground(site))
    for day, some in by_day.items():
        if not _may_write(export, site, f"{site.folder}/{day}.jsonl"):
            export.outcome.waiting[waiting.CLEAN] += sum(not line.held for line in some)
            continue
        new = [line for line in some if not _is_written_already(line, site, export.holders())]
        path = dayfiles.choose(site, day, ground(), export.holders())
        if new and not _may_write(export, site, path):
            export.outcome.waiting[waiting.CLEAN] += sum(not line.held for line in new)
        elif new:
            _add_lines(export, site, path, new)
            export.outcome.written += len(new)


def _may_write(export: Export, site: Site, path: str) -> bool:
    return export.at_once or not site.is_in_the_way(path) or site.has_company(path)


def _is_written_already(line: AnyLine, site: Site, holders: list[Holder]) -> bool:
    """As just before a crash, or on a branch that has come back."""
    if not (found := review.place_of(line, holders)):
        return False
    carrier, path = found
    if _is_given_up(line, carrier, path) and line.uid not in lines.uids_in(site.repository.root, path):
        return False
    due.note([line], held=True, source_file=path, carrier=carrier.model_dump())
    return True


def _add_lines(export: Export, site: Site, path: str, new: list[AnyLine]) -> None:
    project, root = export.project, site.repository.root
    signed = [line for line in new if line.origin != Origin.SHARED]
    for line in signed:
        line.author = site.email
    for line in new:
        if isinstance(line, Memory):
            line.supersedes = agreement.ancestors(project, line.supersedes)
    records = [lines.to_record(line, project.name, root) for line in new]
    earlier = site.unstaged_uids(path)
    if site.is_busy():
        raise Refused(BUSY)
    append(files.below(root, path), records)
    companions = [line.uid for line in new][:MAX_COMPANIONS]
    carrier = Carrier(root=str(root), is_forced=export.at_once)
    clone = str(site.repository.common_dir)
    with transaction.atomic():
        due.note(history.with_uids(project, earlier), companions=companions)
        due.note(new, held=True, source_file=path, companions=companions, carrier=carrier.model_dump(), clone=clone)
        due.note(signed, author=site.email)
