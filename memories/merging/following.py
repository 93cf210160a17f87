"""Following one piece of work in Git: where its branch has got to, also after that is gone."""

from pathlib import Path

from memories import files, git
from memories.merging import changes, reflogs
from memories.merging.reflogs import Spell
from memories.models import Work

UNKNOWN = -1  # when a work began, if Git failed just then


def stamp(repository: git.Repository, work: Work) -> str:
    """Read from files, so that work which has not moved costs no process."""
    if not work.branch:
        worktree = git.at(Path(work.folder))
        return f"{worktree.commit()} {worktree.working_branch()}" if worktree else "gone"
    log = files.stamp(repository.common_dir / "logs" / git.HEADS / work.branch)
    moves = files.stamp(checkout.git_dir / "logs/HEAD") if (checkout := _with_its_edits(work)) else ""
    return " ".join([*repository.tips(work.branch), log, moves])


def is_checked_out(repository: git.Repository, work: Work) -> bool:
    if work.is_ended or work.clone != str(repository.common_dir):
        return False
    return repository.working_branch() == work.branch and (bool(work.branch) or work.folder == str(repository.root))


def spell_at(checkouts: list[git.Repository], branch: str, commit: str, at: int | None) -> Spell:
    """The use of this name in which something was learned: at that time, or else now."""
    spells = reflogs.spells(checkouts[0], branch)
    if spells and at is None:
        return spells[-1]
    if begun := [spell for spell in spells if at is not None and spell.began <= at]:
        return begun[-1]
    earlier = [visit for visit in _visits(checkouts, branch) if at is None or visit.began <= at]
    return next(iter([*earlier[-1:], *spells[:1]]), Spell(commit, 0, commit))


def advance(checkouts: list[git.Repository], work: Work) -> None:
    """Bring it up to date, without saving it. `checkouts` are those of its clone."""
    repository = checkouts[0]
    _follow_edits(work)
    if not work.branch:
        _advance_detached(work)
    elif not work.is_on_default:
        _advance_branch(checkouts, work)
    work.stamp = stamp(repository, work)
    if not work.is_on_default and repository.has_commit(work.tip):
        _measure(repository, work)


def _with_its_edits(work: Work) -> git.Repository | None:
    """The checkout in which it had uncommitted edits, until HEAD has moved there."""
    return git.at(Path(work.folder)) if work.log_size else None


def _follow_edits(work: Work) -> None:
    """Edits go along to a new branch that is made before anything else happens."""
    checkout = _with_its_edits(work)
    move = reflogs.next_move(checkout, work.log_size) if checkout else None
    if checkout and not move:
        return
    work.log_size = 0
    switch = reflogs.SWITCH.match(move.message) if move else None
    if checkout and move and switch and move.commit == work.tip and switch[2] != checkout.default_branch():
        spell = spell_at([checkout], switch[2], move.commit, move.at)
        if spell.start == move.commit and spell.began >= move.at - 1:
            work.branch, work.start, work.began, work.is_on_default = switch[2], spell.start, spell.began, False


def _advance_branch(checkouts: list[git.Repository], work: Work) -> None:
    spells = reflogs.spells(checkouts[0], work.branch)
    if work.began == UNKNOWN:
        spell = spell_at(checkouts, work.branch, work.tip, None)
        work.start, work.began = spell.start, spell.began
    if not _own_among(spells, work) and not work.is_ended:
        names = {reflogs.new_name(_head_log(one), work.branch, work.began) for one in checkouts} - {work.branch}
        for name in names:
            if _own_among(renamed := reflogs.spells(checkouts[0], name), work):
                work.branch, spells = name, renamed
    if own := _own_among(spells, work):
        work.tip, work.has_commits, work.is_ended = own.tip, own.has_commits, own.ended is not None
    elif not work.is_ended:
        _find_last_tip(checkouts, work, reused_at=spells[0].began if spells else None)
        work.is_ended = True


def _own_among(spells: list[Spell], work: Work) -> Spell | None:
    return next((spell for spell in spells if (spell.start, spell.began) == (work.start, work.began)), None)


def _find_last_tip(checkouts: list[git.Repository], work: Work, reused_at: int | None) -> None:
    """Its last commits may have come and gone between two looks."""
    repository, reached = checkouts[0], {work.start, work.tip}
    since = [visit for visit in _visits(checkouts, work.branch) if work.began <= visit.began]
    own = [visit for visit in since if reused_at is None or visit.began < reused_at]
    work.has_edits |= not own  # a worktree takes its reflog with it
    for visit in own:
        if visit.start in reached and (visit.has_commits or visit.tip != visit.start):
            work.tip, work.has_commits = visit.tip, work.has_commits or visit.has_commits
            reached = {visit.tip, *reached} - {work.start}
    pushed = next(iter(repository.remote_tips(work.branch)), "")
    if reused_at is None and pushed and pushed != work.tip:
        if not repository.has_commit(work.tip) or repository.is_ancestor(work.tip, pushed):
            work.tip, work.has_commits = pushed, True


def _advance_detached(work: Work) -> None:
    """It goes on while its worktree builds on it, and takes the name of the branch that it is given."""
    worktree = git.at(Path(work.folder))
    if work.is_ended or not (worktree and worktree.is_ancestor(work.tip, worktree.commit())):
        work.is_ended = work.has_edits = True
        return
    branch = worktree.working_branch()
    spells = reflogs.spells(worktree, branch) if branch else []
    if not branch:
        work.tip = worktree.commit()
    elif spells and spells[-1].began >= work.began and branch != worktree.default_branch():
        work.branch, work.start, work.began, work.tip = branch, spells[-1].start, spells[-1].began, spells[-1].tip
        work.has_commits |= spells[-1].has_commits
    else:
        work.is_ended = True


def _measure(repository: git.Repository, work: Work) -> None:
    tips = repository.default_tips()
    fork = (repository.answer("merge-base", work.tip, *tips) if tips else None) or ""
    work.has_commits |= fork != work.tip and bool(fork or work.tip != work.start)
    work.has_commits &= work.tip != work.after
    # A shallow clone may not reach back to the fork, and work that is merged has none.
    work.base = fork if fork not in ("", work.tip) else work.base or work.start or work.tip
    work.paths = changes.paths(repository, work.base, work.tip) if repository.has_commit(work.base) else []
    work.checked = ""


def _visits(checkouts: list[git.Repository], branch: str) -> list[Spell]:
    visits = [visit for checkout in checkouts for visit in reflogs.visits(_head_log(checkout), branch)]
    return sorted(visits, key=lambda visit: visit.began)


def _head_log(checkout: git.Repository) -> list[reflogs.Entry]:
    return reflogs.read(checkout, "HEAD") if checkout.commit() else []
