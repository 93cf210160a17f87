"""Whether a commit or a checkout has some work's changes, by merge, squash or rebase. A failing Git raises GitError."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memories.git import repos
from memories.git.repos import Repository
from memories.models import Work

MAX_PATHS = 200  # only this many of a work's files are compared
MAX_COMMITS = 500  # only this many commits that touch those files are searched for the work's squash
EXCLUDE_PILOT_FOLDER = ":(exclude).pilot"
DIFF = ("diff-tree", "-r", "--no-renames")
DIFF_NAMES = (*DIFF, "--name-only", "-z")
DIFF_LINES = (*DIFF, "-p", "-U0", "--full-index")
WHOLE_FILE_CHANGES = (b"new file mode", b"deleted file mode", b"new mode")
OPPOSITE_SIGN = {b"+": b"-", b"-": b"+"}

Edit = tuple[bytes, bytes]  # what names a file, and one change to it: a line with its sign, or a hash


@dataclass(frozen=True)
class CommitRange:
    """The commits that lead to a tip from an earlier point, and the files that they change."""

    commits: frozenset[str]
    paths: frozenset[str]

    def may_have(self, work: Work) -> bool:
        """Return False if the work is certainly not in this range. It spares most calls to `commit_has_work`."""
        return work.tip in self.commits or not self.paths.isdisjoint(work.paths)


def missing_work_ids(checkout: Repository, works: Iterable[Work]) -> frozenset[int]:
    """Return the ids of those works that a checkout does not have."""
    head = checkout.commit()
    branch = checkout.working_branch()
    ahead_of_default = None
    missing = set()
    for work in works:
        may_be_checked_out = work.branch in ("", branch)  # which spares reading HEAD again for every other work
        if work.is_on_default or (may_be_checked_out and is_checked_out(checkout, work)):
            continue
        if not head:
            has_work = False
        elif work.merged_in:
            is_pulled = checkout.has_commit(work.merged_in) and checkout.is_ancestor(work.merged_in, head)
            has_work = is_pulled or commit_has_work(checkout, work, head)
        elif work.has_commits and work.clone == str(checkout.common_dir):
            # This clone's default branch is known to lack the work, so only the commits ahead of it can have it.
            ahead_of_default = ahead_of_default or commits_since(checkout, [head], checkout.published_tips())
            has_work = ahead_of_default.may_have(work) and commit_has_work(checkout, work, head)
        else:
            has_work = commit_has_work(checkout, work, head)
        if not has_work:
            missing.add(work.pk)
    return frozenset(missing)


def is_checked_out(checkout: Repository, work: Work) -> bool:
    if work.is_ended or work.clone != str(checkout.common_dir) or checkout.working_branch() != work.branch:
        return False
    return bool(work.branch) or work.folder == str(checkout.root)


def commit_has_work(repository: Repository, work: Work, commit: str) -> bool:
    """Return whether a commit descends from the work, or makes every one of its edits, as a squash or rebase does."""
    if not (work.has_commits and commit and repository.has_commit(work.tip)):
        return False
    if repository.is_ancestor(work.tip, commit):
        return True
    if not (work.paths and repository.has_commit(work.base)):
        return False
    try:
        return _has_same_edits(repository, work, commit, DIFF_LINES, _changed_lines)
    except repos.GitError:
        if not repository.is_partial_clone():
            raise
    # A partial clone lacks the files' contents, but has their hashes.
    return _has_same_edits(repository, work, commit, DIFF, _new_hashes)


def _has_same_edits(
    repository: Repository, work: Work, commit: str, diff: tuple[str, ...], parse: Callable[[bytes], list[Edit]]
) -> bool:
    pathspecs = [f":(literal){path}" for path in work.paths]
    work_edits = parse(repository.run(*diff, work.base, work.tip, "--", *pathspecs))

    # Two diffs of one change need not agree on lines that only moved, so those count only if there is nothing else.
    counts = Counter(work_edits)
    net_edits = set()
    for (header, line), count in counts.items():
        opposite = OPPOSITE_SIGN.get(line[:1], b"") + line[1:]
        if count > counts[header, opposite]:
            net_edits.add((header, line))

    missing = net_edits or set(work_edits)
    missing.difference_update(parse(repository.run(*diff, work.base, commit, "--", *pathspecs)))
    if missing:  # later commits may have changed those lines again, so look at each commit by itself
        commits = repository.lines("rev-list", "--no-merges", "--reverse", f"{work.base}..{commit}", "--", *pathspecs)
        output = repository.run(*diff, "--stdin", "--", *pathspecs, stdin=repos.input_lines(commits[:MAX_COMMITS]))
        missing.difference_update(parse(output))
    return bool(work_edits) and not missing


def _changed_lines(patch: bytes) -> list[Edit]:
    """Parse a patch into its added and removed lines. A binary file counts by its new hash."""
    edits = []
    header = b""
    blob = b""
    is_in_hunk = False
    for line in patch.split(b"\n"):
        if line.startswith(b"diff --git "):
            header = line
            is_in_hunk = False
        elif line.startswith(b"@@"):
            is_in_hunk = True
        elif is_in_hunk:
            if line.startswith((b"+", b"-")):
                edits.append((header, line))
        elif line.startswith(b"index "):
            _, _, blob = line.partition(b"..")
        elif line.startswith(b"Binary files "):
            edits.append((header, blob))
        elif line.startswith(WHOLE_FILE_CHANGES):
            edits.append((header, line))
    return edits


def _new_hashes(listing: bytes) -> list[Edit]:
    """Parse a raw diff into each changed file and its new hash."""
    edits = []
    for line in listing.splitlines():
        if line.startswith(b":"):
            change, path = line.split(b"\t", 1)
            _old_mode, _new_mode, _old_hash, new_hash, _status = change.split()
            edits.append((path, new_hash))
    return edits


def commits_since(repository: Repository, tips: list[str], since: list[str]) -> CommitRange:
    commits = []
    if not set(tips).issubset(since):
        commits = repository.lines("rev-list", "--ignore-missing", *tips, "--not", *since)
    paths = []
    if commits:
        of_each_commit = ("--stdin", "--root", "--no-commit-id")
        paths = repository.lines(*DIFF_NAMES, *of_each_commit, separator="\0", stdin=repos.input_lines(commits))
    return CommitRange(frozenset(commits), frozenset(paths))


def changed_paths(repository: Repository, base: str, tip: str) -> list[str]:
    if base == tip:
        return []
    return repository.lines(*DIFF_NAMES, base, tip, "--", EXCLUDE_PILOT_FOLDER, separator="\0")[:MAX_PATHS]


def has_uncommitted_changes(checkout: Repository, with_new_files: bool = True) -> bool:
    untracked = "-unormal" if with_new_files else "-uno"
    return bool(checkout.run("status", "--porcelain", untracked, "--", ".", EXCLUDE_PILOT_FOLDER))
