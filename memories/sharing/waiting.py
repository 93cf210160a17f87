"""Where a line could be written, or else why it waits."""

from collections import Counter

from django.db import transaction
from django.db.models import Count, QuerySet

from memories.branches import origins, tracker
from memories.git import repos
from memories.lib.errors import Refused
from memories.models import Memory, Project, Retraction
from memories.sharing import due, team
from memories.sharing.sites import BUSY, TargetCheckout
from memories.store import actions
from memories.versions import statuses

CLEAN = "The tree is clean; they will ride along with the next change."
READY = "They are about to be written."
NOT_MERGED = "Their work is not merged, so they stay local."
NOT_PULLED = "Their work is merged, and no checkout has pulled that yet."
NO_BRANCH = "No branch is checked out."

TargetsByClone = dict[str, list[TargetCheckout]]


def refresh_waiting_works(project: Project) -> tracker.Clones:
    """Bring the work of the waiting lines up to date. Returns the clones that were asked."""
    clones = tracker.checkouts_by_clone(project)
    if clones:
        _place_earlier_lines(project, clones)
    tracker.refresh_works(project)
    return clones


def targets_by_clone(project: Project) -> TargetsByClone:
    """The sites of each clone that has an author."""
    clones = refresh_waiting_works(project)
    open_works = list(tracker.open_works(project.pk))
    found = {}
    for clone, checkouts in clones.items():
        email = checkouts[0].email()
        if email:
            found[clone] = [TargetCheckout(checkout, email, open_works) for checkout in checkouts]
    return found


def clone_to_write_in(clone: str, clones: TargetsByClone) -> str:
    """A line goes in the clone where it was learned, under that one's address. If that is gone, in the first."""
    if clone in clones:
        return clone
    return next(iter(clones))


def usual_email(clones: TargetsByClone) -> str:
    first_clones_sites = next(iter(clones.values()))
    return first_clones_sites[0].email


def usable_targets(work_id: int | None, sites: list[TargetCheckout]) -> list[TargetCheckout]:
    """The sites where this work's lines could be written. Raises Refused, with the reason, if there is none."""
    if all(site.obstacle for site in sites):  # whatever else is in the way, this must be mended first
        raise Refused(sites[0].obstacle)
    having = [site for site in sites if site.has_work(work_id)]
    if not having:
        work = next(one for one in sites[0].open_works if one.pk == work_id)
        raise Refused(NOT_PULLED if work.merged_in else NOT_MERGED)
    able = [site for site in having if site.is_on_a_branch() and not site.obstacle]
    if able:
        return able
    first = having[0]
    if first.obstacle:
        raise Refused(first.obstacle)
    if first.repository.is_busy():
        raise Refused(BUSY)
    raise Refused(NO_BRANCH)


def waiting_reasons(project: Project) -> Counter[str]:
    """How many lines wait for each reason. It writes no file."""
    if not due.has_unsettled_lines(project):
        return Counter()
    clones = targets_by_clone(project)
    if not clones:
        return _reason_without_an_author(project)
    found: Counter[str] = Counter()
    for table in due.unwritten_lines(project, usual_email(clones)):
        groups = table.values_list("clone", "work").annotate(count=Count("pk"))
        for clone, work_id, count in groups:
            sites = clones[clone_to_write_in(clone, clones)]
            found[_reason(work_id, sites)] += count
    return found


def _reason_without_an_author(project: Project) -> Counter[str]:
    count = due.unwritten_lines(project, "").total()
    if not count:
        return Counter()
    checkouts = project.present_checkouts() or [actions.placeholder_checkout(project)]
    reason = team.missing_requirement(checkouts[0].root)
    return Counter({reason: count})


def _reason(work_id: int | None, sites: list[TargetCheckout]) -> str:
    try:
        able = usable_targets(work_id, sites)
        if all(site.is_busy() for site in able):
            return BUSY
        if any(site.changes.unstaged for site in able):
            return READY
    except Refused as reason:
        return str(reason)
    except repos.GitError as error:
        return team.describe_git_failure(error)
    return CLEAN


def _place_earlier_lines(project: Project, clones: tracker.Clones) -> None:
    """Release 0.1 noted only a line's branch. Its work is looked for when the line is first due."""
    earlier = Memory.objects.filter(due.NOT_WITHHELD, due.UNSETTLED, project=project, is_placed=False)
    first_clone = next(iter(clones.values()))
    for clone, branch in set(earlier.values_list("clone", "branch")):
        checkouts = clones.get(clone, first_clone)
        _place(project, checkouts[0], branch, earlier.filter(clone=clone, branch=branch))


def _place(project: Project, repository: repos.Repository, branch: str, memories: QuerySet[Memory]) -> None:
    work = None
    if branch:
        latest = memories.latest("created_at")
        work = origins.find_or_create_work(
            project, repository, branch, latest.commit, latest.created_at, has_edits=True
        )
    with transaction.atomic():
        if work:
            statuses.unbind_corrections(project.pk, memories, Retraction.objects.none())
        memories.update(work=work, is_placed=True)
