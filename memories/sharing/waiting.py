"""Where a line could be written, or else why it waits."""

from collections import Counter

from django.db import transaction
from django.db.models import Count

from memories import git, history
from memories.errors import Refused
from memories.merging import binding, origins, works
from memories.models import Memory, Project, Retraction
from memories.sharing import due, team
from memories.sharing.sites import BUSY, Site

CLEAN = "The tree is clean; they will ride along with the next change."
READY = "They are about to be written."
NOT_MERGED = "Their work is not merged, so they stay local."
NOT_PULLED = "Their work is merged, and no checkout has pulled that yet."
NO_BRANCH = "No branch is checked out."

SitesByClone = dict[str, list[Site]]


def sites_by_clone(project: Project) -> SitesByClone:
    """Of the clones that have an author."""
    clones = works.clones(project)
    _place_earlier_lines(project, clones)
    works.refresh(project)
    open_works = list(works.open_in(project.pk))
    emails = {clone: checkouts[0].email() for clone, checkouts in clones.items()}
    return {
        clone: [Site(checkout, emails[clone], open_works) for checkout in checkouts]
        for clone, checkouts in clones.items()
        if emails[clone]
    }


def home(clone: str, clones: SitesByClone, usual: str) -> str:
    """A line goes in the clone where it was learned, under that one's address."""
    return clone if clone in clones else usual


def able_sites(work_id: int | None, sites: list[Site]) -> list[Site]:
    """Raises Refused, with the reason, if there is none."""
    if all(site.obstacle for site in sites):  # whatever else is in the way, this must be mended first
        raise Refused(sites[0].obstacle)
    having = [site for site in sites if site.has_work(work_id)]
    if not having:
        work = next(one for one in sites[0].open_works if one.pk == work_id)
        raise Refused(NOT_PULLED if work.merged_in else NOT_MERGED)
    if able := [site for site in having if site.is_on_a_branch() and not site.obstacle]:
        return able
    first = having[0]
    raise Refused(first.obstacle or (BUSY if first.repository.is_busy() else NO_BRANCH))


def reasons(project: Project) -> Counter[str]:
    """How many lines wait for each. It writes nothing."""
    found: Counter[str] = Counter()
    if not due.has_any(project):
        return found
    if not (clones := sites_by_clone(project)):
        checkout = next(iter(project.present_checkouts()), history.nowhere(project))
        return found + Counter({team.missing(checkout.root): sum(one.count() for one in due.unwritten(project, ""))})
    usual = next(iter(clones))
    for some in due.unwritten(project, clones[usual][0].email):
        for clone, work_id, count in some.values_list("clone", "work").annotate(count=Count("pk")):
            found[_reason(work_id, clones[home(clone, clones, usual)])] += count
    return found


def _reason(work_id: int | None, sites: list[Site]) -> str:
    try:
        able = able_sites(work_id, sites)
        if all(site.is_busy() for site in able):
            return BUSY
        return READY if any(site.changes.unstaged for site in able) else CLEAN
    except Refused as reason:
        return str(reason)
    except git.GitError as error:
        return team.git_failure(error)


def _place_earlier_lines(project: Project, clones: works.Clones) -> None:
    """Release 0.1 noted only a line's branch. Its work is looked for when the line is first due."""
    earlier = Memory.objects.filter(project=project, withheld__in=[False], settled__in=[False], is_placed=False)
    for clone, branch in set(earlier.values_list("clone", "branch")) if clones else ():
        some = earlier.filter(clone=clone, branch=branch)
        latest, checkouts = some.latest("created_at"), clones.get(clone) or next(iter(clones.values()))
        place = (branch, latest.commit, latest.created_at)
        work = origins.of(project, checkouts[0], *place, has_edits=True) if branch else None
        with transaction.atomic():
            if work:
                binding.unbind(project.pk, some, Retraction.objects.none())
            some.update(work=work, is_placed=True)
