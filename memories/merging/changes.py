"""Whether a commit has some work's changes, by merge, squash or rebase. A failing Git raises GitError."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from memories import git
from memories.models import Work

MAX_PATHS = 200
MAX_COMMITS = 500  # of those since the work began that touch its files
NOT_OURS = ":(exclude).pilot"
PATCH = ("diff-tree", "-r", "-p", "-U0", "--no-renames", "--full-index")
HASHES = ("diff-tree", "-r", "--no-renames")
WHOLE_FILE_CHANGES = (b"new file mode", b"deleted file mode", b"new mode")

Edit = tuple[bytes, bytes]  # a file's header, and a line with its sign


@dataclass(frozen=True)
class Stretch:
    """The commits that lead to a tip from an earlier point. Work that they share nothing with cannot be in them."""

    commits: frozenset[str]
    paths: frozenset[str]

    def may_have(self, work: Work) -> bool:
        return work.tip in self.commits or not self.paths.isdisjoint(work.paths)


def stretch(repository: git.Repository, tips: list[str], since: list[str]) -> Stretch:
    commits = repository.lines("rev-list", "--ignore-missing", *tips, "--not", *since) if set(tips) - set(since) else []
    if not commits:
        return Stretch(frozenset(), frozenset())
    names = ("diff-tree", "--stdin", "-r", "--root", "--no-commit-id", "--no-renames", "--name-only", "-z")
    listing = repository.run(*names, stdin="".join(f"{commit}\n" for commit in commits).encode())
    return Stretch(frozenset(commits), frozenset(listing.decode(errors="replace").split("\0")))


def paths(repository: git.Repository, base: str, tip: str) -> list[str]:
    names = ("diff-tree", "-r", "--no-renames", "--name-only", "-z")
    return repository.lines(*names, base, tip, "--", NOT_OURS, separator="\0")[:MAX_PATHS]


def are_uncommitted(repository: git.Repository, with_new_files: bool = True) -> bool:
    untracked = "-unormal" if with_new_files else "-uno"
    return bool(repository.run("status", "--porcelain", untracked, "--", ".", NOT_OURS))


def are_in(repository: git.Repository, work: Work, commit: str) -> bool:
    """A squash is told by its lines: each one that the work adds or removes was added or removed there too."""
    if not (work.has_commits and commit and repository.has_commit(work.tip)):
        return False
    if repository.is_ancestor(work.tip, commit):
        return True
    if not (work.paths and repository.has_commit(work.base)):
        return False
    files = ["--", *(f":(literal){path}" for path in work.paths)]
    if not repository.is_partial():
        return _were_made(repository, work, commit, files, PATCH, _edits)
    try:
        return _were_made(repository, work, commit, files, PATCH, _edits)
    except git.GitError:  # the contents are not here, but their hashes are
        return _were_made(repository, work, commit, files, HASHES, _results)


def _were_made(
    repository: git.Repository,
    work: Work,
    commit: str,
    files: list[str],
    diff: tuple[str, ...],
    parse: Callable[[bytes], list[Edit]],
) -> bool:
    wanted = _net(parse(repository.run(*diff, work.base, work.tip, *files)))
    missing = wanted - set(parse(repository.run(*diff, work.base, commit, *files)))
    if missing:  # later commits may have changed those lines again
        since = repository.lines("rev-list", "--no-merges", "--reverse", f"{work.base}..{commit}", *files)
        commits = "".join(f"{one}\n" for one in since[:MAX_COMMITS]).encode()
        missing -= set(parse(repository.run(*diff, "--stdin", *files, stdin=commits)))
    return bool(wanted) and not missing


def _results(listing: bytes) -> list[Edit]:
    """Each changed file, with the hash that it came to have."""
    rows = [line.split(b"\t", 1) for line in listing.splitlines() if line.startswith(b":")]
    return [(path, change.split()[3]) for change, path in rows]


def _edits(patch: bytes) -> list[Edit]:
    found = []
    header, blob, is_in_hunk = b"", b"", False
    for line in patch.split(b"\n"):
        if line.startswith(b"diff --git "):
            header, is_in_hunk = line, False
        elif line.startswith(b"@@"):
            is_in_hunk = True
        elif line.startswith(b"index "):
            blob = line.partition(b"..")[2]
        elif line.startswith(b"Binary files "):
            found.append((header, blob))
        elif line.startswith((b"+", b"-") if is_in_hunk else WHOLE_FILE_CHANGES):
            found.append((header, line))
    return found


def _net(edits: list[Edit]) -> set[Edit]:
    """Without lines that only moved, since two diffs of one change need not agree on those."""
    counts = Counter(edits)
    opposite = {b"+": b"-", b"-": b"+"}
    net = {
        (header, line)
        for (header, line), count in counts.items()
        if count > counts[header, opposite.get(line[:1], b"") + line[1:]]
    }
    return net or set(edits)
