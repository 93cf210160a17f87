"""Whether a commit has some work's changes, by merge, squash or rebase. A failing Git raises GitError."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from memories.git import repos
from memories.models import Work

MAX_PATHS = 200
MAX_COMMITS = 500  # of those since the work began that touch its files
EXCLUDE_PILOT_FOLDER = ":(exclude).pilot"
DIFF = ("diff-tree", "-r", "--no-renames")
DIFF_NAMES = (*DIFF, "--name-only", "-z")
WHOLE_FILE_CHANGES = (b"new file mode", b"deleted file mode", b"new mode")
OPPOSITE_SIGN = {b"+": b"-", b"-": b"+"}

Edit = tuple[bytes, bytes]  # what names a file, and one change to it: a line with its sign, or a hash


@dataclass(frozen=True)
class CommitRange:
    """The commits that lead to a tip from an earlier point, and the files that they change."""

    commits: frozenset[str]
    paths: frozenset[str]

    def may_have(self, work: Work) -> bool:
        """A cheap test before `commit_has_work`. False is certain."""
        return work.tip in self.commits or not self.paths.isdisjoint(work.paths)


@dataclass(frozen=True)
class Comparison:
    """One way to ask Git what has changed."""

    command: tuple[str, ...]
    parse: Callable[[bytes], list[Edit]]

    def edits(self, repository: repos.Repository, *arguments: str, stdin: bytes = b"") -> list[Edit]:
        output = repository.run(*self.command, *arguments, stdin=stdin)
        return self.parse(output)


def commits_since(repository: repos.Repository, tips: list[str], since: list[str]) -> CommitRange:
    commits = []
    if not set(tips).issubset(since):
        commits = repository.lines("rev-list", "--ignore-missing", *tips, "--not", *since)
    if not commits:
        return CommitRange(frozenset(), frozenset())
    of_each_commit = ("--stdin", "--root", "--no-commit-id")
    changed = repository.lines(*DIFF_NAMES, *of_each_commit, separator="\0", stdin=repos.input_lines(commits))
    return CommitRange(frozenset(commits), frozenset(changed))


def changed_paths(repository: repos.Repository, base: str, tip: str) -> list[str]:
    changed = repository.lines(*DIFF_NAMES, base, tip, "--", EXCLUDE_PILOT_FOLDER, separator="\0")
    return changed[:MAX_PATHS]


def has_uncommitted_changes(repository: repos.Repository, with_new_files: bool = True) -> bool:
    untracked = "-unormal" if with_new_files else "-uno"
    return bool(repository.run("status", "--porcelain", untracked, "--", ".", EXCLUDE_PILOT_FOLDER))


def commit_has_work(repository: repos.Repository, work: Work, commit: str) -> bool:
    """A squash is told by its lines: each one that the work adds or removes was added or removed there too."""
    if not (work.has_commits and commit and repository.has_commit(work.tip)):
        return False
    if repository.is_ancestor(work.tip, commit):
        return True
    if not (work.paths and repository.has_commit(work.base)):
        return False
    try:
        return _has_same_edits(repository, work, commit, BY_LINES)
    except repos.GitError:
        if not repository.is_partial():
            raise
    return _has_same_edits(
        repository, work, commit, BY_HASHES
    )  # a partial clone lacks the contents, but has their hashes


def _has_same_edits(repository: repos.Repository, work: Work, commit: str, comparison: Comparison) -> bool:
    pathspecs = [f":(literal){path}" for path in work.paths]
    wanted = _without_moves(comparison.edits(repository, work.base, work.tip, "--", *pathspecs))
    made = comparison.edits(repository, work.base, commit, "--", *pathspecs)
    missing = wanted.difference(made)
    if missing:  # later commits may have changed those lines again, so look at each commit by itself
        span = f"{work.base}..{commit}"
        since = repository.lines("rev-list", "--no-merges", "--reverse", span, "--", *pathspecs)
        commits = repos.input_lines(since[:MAX_COMMITS])
        made = comparison.edits(repository, "--stdin", "--", *pathspecs, stdin=commits)
        missing = missing.difference(made)
    return bool(wanted) and not missing


def _without_moves(edits: list[Edit]) -> set[Edit]:
    """Two diffs of one change need not agree on the lines that only moved. They count if there is nothing else."""
    counts = Counter(edits)
    net = set()
    for (header, line), count in counts.items():
        opposite = OPPOSITE_SIGN.get(line[:1], b"") + line[1:]
        if count > counts[header, opposite]:
            net.add((header, line))
    return net or set(edits)


def _changed_lines(patch: bytes) -> list[Edit]:
    found = []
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
                found.append((header, line))
        elif line.startswith(b"index "):
            _, _, blob = line.partition(b"..")
        elif line.startswith(b"Binary files "):
            found.append((header, blob))
        elif line.startswith(WHOLE_FILE_CHANGES):
            found.append((header, line))
    return found


def _new_hashes(listing: bytes) -> list[Edit]:
    """Each changed file, with the hash that it came to have."""
    found = []
    for line in listing.splitlines():
        if line.startswith(b":"):
            change, path = line.split(b"\t", 1)
            _old_mode, _new_mode, _old_hash, new_hash, _status = change.split()
            found.append((path, new_hash))
    return found


BY_LINES = Comparison((*DIFF, "-p", "-U0", "--full-index"), _changed_lines)
BY_HASHES = Comparison(DIFF, _new_hashes)


def is_checked_out(repository: repos.Repository, work: Work) -> bool:
    if work.is_ended or work.clone != str(repository.common_dir):
        return False
    if repository.working_branch() != work.branch:
        return False
    return bool(work.branch) or work.folder == str(repository.root)


def missing_work_ids(repository: repos.Repository, works: Iterable[Work]) -> frozenset[int]:
    """The ids of those that a checkout does not have. Raises GitError if Git fails."""
    head = _Head(repository, repository.commit())
    return frozenset(work.pk for work in works if not head.has(work))


@dataclass
class _Head:
    """What a checkout has checked out."""

    repository: repos.Repository
    commit: str

    @cached_property
    def branch(self) -> str:
        return self.repository.working_branch()

    @cached_property
    def ahead_of_default(self) -> CommitRange:
        return commits_since(self.repository, [self.commit], self.repository.published_tips())

    def has(self, work: Work) -> bool:
        repository = self.repository
        may_be_its_own = work.branch in ("", self.branch)  # which spares reading HEAD for every other
        if work.is_on_default or (may_be_its_own and is_checked_out(repository, work)):
            return True
        if not self.commit:
            return False
        if work.merged_in:
            is_pulled = repository.has_commit(work.merged_in) and repository.is_ancestor(work.merged_in, self.commit)
            return is_pulled or commit_has_work(repository, work, self.commit)
        if not work.has_commits:
            return False
        # The default branch of the work's own clone is known to lack it. That of another clone was not asked.
        if work.clone == str(repository.common_dir) and not self.ahead_of_default.may_have(work):
            return False
        return commit_has_work(repository, work, self.commit)
