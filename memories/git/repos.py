"""A Git repository. Refs are read from its files, since a search cannot wait for a subprocess; the rest runs `git`."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memories.lib import caches, files

TIMEOUT_SECONDS = 60
BRANCH_PREFIX = "refs/heads/"
SYMBOLIC_PREFIX = "ref: "
BUSY_FILES = ("MERGE_HEAD", "rebase-merge", "rebase-apply", "BISECT_LOG")
BUSY_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
COMMIT_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")
# The server inherits these from whichever hook started it, and they would point Git at that one repository.
LOCATION_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}
NON_INTERACTIVE = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"}
EXIT_FOR_NO = 1
REGULAR_FILE_MODE = "100"  # begins 100644 and 100755
SMALL_FILE_BYTES = 4096
CACHED_PACKED_REFS = 16
CACHED_CONFIGS = 64
CACHED_REFTABLE_REFS = 256
CACHED_MERGE_BASES = 256
REMOTE_SECTION = re.compile(r'^\s*\[remote "([^"]+)"\]', re.MULTILINE)


class GitError(OSError):
    """Git failed. If it ran to its end, the error has its exit code and what it printed to standard error."""

    def __init__(self, message: str, code: int | None = None, stderr: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.stderr = stderr


class TreeEntry(NamedTuple):
    path: str
    blob: str
    size: int


@dataclass(frozen=True)
class Repository:
    """One working tree: a clone's main one, or a linked worktree."""

    root: Path
    git_dir: Path  # this worktree's own: HEAD, the index
    common_dir: Path  # shared by all worktrees of the clone: objects, branches, configuration

    def run(self, *arguments: str, stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS) -> bytes:
        """Run `git` here and return its output. Raises GitError if it fails, times out or is not installed."""
        inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        failure = f"git {arguments[0]} failed in {self.root}"
        try:
            process = subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *arguments],
                cwd=self.root,
                env=inherited | NON_INTERACTIVE,
                input=stdin,
                capture_output=True,
                timeout=timeout,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise GitError(failure, error.returncode, _decode(error.stderr)) from error
        except (OSError, subprocess.SubprocessError) as error:
            raise GitError(failure) from error
        return process.stdout

    def output_or_empty(self, *arguments: str) -> str:
        """Run `git` and return its stripped output, or "" if it fails in any way."""
        try:
            output = self.run(*arguments)
        except GitError:
            return ""
        return _decode(output).strip()

    def output_or_none(self, *arguments: str) -> str | None:
        """Run a command that exits with 1 to say "no". Return its output, or None for no. Other failures raise."""
        try:
            output = self.run(*arguments)
        except GitError as error:
            if error.code != EXIT_FOR_NO:
                raise
            return None
        return _decode(output).strip()

    def succeeds(self, *arguments: str) -> bool:
        try:
            self.run(*arguments)
        except GitError:
            return False
        return True

    def lines(
        self, *arguments: str, separator: str = "\n", stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS
    ) -> list[str]:
        """Run `git` and return the lines of its output that are not empty."""
        output = _decode(self.run(*arguments, stdin=stdin, timeout=timeout))
        return [line for line in output.split(separator) if line]

    def ref(self, name: str) -> str:
        """Return a ref's commit, `ref: <name>` for a symbolic ref, or "" if it does not exist."""
        if (self.common_dir / "reftable").is_dir():
            # Every commit, checkout, pull, stash and `git add` changes one of these.
            paths = [self.git_dir / file for file in ("HEAD", "index", "logs/HEAD", "reftable")]
            paths.append(self.common_dir / "reftable")
            return _reftable_ref(self, name, *map(files.file_signature, paths))
        loose = _read_small_file(self._folder_of(name) / name)
        if loose:
            return loose
        packed = self.common_dir / "packed-refs"
        return _packed_refs(packed, files.file_signature(packed)).get(name, "")

    def _folder_of(self, ref: str) -> Path:
        """Return the folder that stores a ref. Top-level refs such as HEAD belong to one worktree."""
        return self.common_dir if "/" in ref else self.git_dir

    def commit(self) -> str:
        """Return HEAD's commit, or "" before the first one."""
        head = self.ref("HEAD")
        if not head.startswith(SYMBOLIC_PREFIX):
            return head
        return self.ref(head.removeprefix(SYMBOLIC_PREFIX))

    def branch(self) -> str:
        """Return the branch that is checked out, or "" if HEAD is detached."""
        head = self.ref("HEAD")
        if not head.startswith(SYMBOLIC_PREFIX):
            return ""
        return head.removeprefix(SYMBOLIC_PREFIX + BRANCH_PREFIX)

    def working_branch(self) -> str:
        """Return the branch that is checked out or being rebased, or "" if there is none."""
        branch = self.branch()
        if branch:
            return branch
        for folder in ("rebase-merge", "rebase-apply"):
            rebased = _read_small_file(self.git_dir / folder / "head-name")
            if rebased.startswith(BRANCH_PREFIX):
                return rebased.removeprefix(BRANCH_PREFIX)
        return ""

    def default_branch(self) -> str:
        """Return the branch that a remote's HEAD names, or one with a usual name, or else the first that was made."""
        for remote in self.team_remotes():
            namespace = f"refs/remotes/{remote}/"
            name = self.ref(f"{namespace}HEAD").removeprefix(SYMBOLIC_PREFIX + namespace)
            if name and self.tips(name):
                return name
        for name in USUAL_DEFAULT_BRANCHES:
            if self.tips(name):
                return name
        if not self.commit():
            return self.branch()  # the first commit will create it
        signatures = map(files.file_signature, [self.common_dir / BRANCH_PREFIX, self.common_dir / "reftable"])
        return _first_logged_branch(self, *signatures)

    def default_tips(self) -> list[str]:
        return self.tips(self.default_branch())

    def published_tips(self) -> list[str]:
        """Return the default branch's commits on the team's remotes.

        The local branch can still be reset, so it counts only if no remote has that branch.
        """
        default = self.default_branch()
        on_remotes = set(self.remote_tips(default))
        return sorted(on_remotes) or self.tips(default)

    def tips(self, branch: str) -> list[str]:
        """Return a branch's distinct commits, here and on the team's remotes."""
        tips = set(self.remote_tips(branch))
        local = self.ref(BRANCH_PREFIX + branch)
        if local:
            tips.add(local)
        return sorted(tips)

    def remote_tips(self, branch: str) -> list[str]:
        tips = [self.ref(f"refs/remotes/{remote}/{branch}") for remote in self.team_remotes()]
        return [tip for tip in tips if tip]

    def team_remotes(self) -> list[str]:
        """Return the only remote, or else `origin` and `upstream`. Any other may be a stranger's fork."""
        config = self.common_dir / "config"
        names = _remote_names(config, files.file_signature(config))
        if len(names) == 1:
            return names
        if "upstream" in names:
            return ["origin", "upstream"]
        return ["origin"]

    def has_commit(self, commit: str) -> bool:
        if not commit:
            return False
        if commit == self.commit() or commit in self.default_tips():
            return True
        return self.output_or_none("rev-parse", "-q", "--verify", f"{commit}^{{commit}}") is not None

    def is_ancestor(self, commit: str, of: str) -> bool:
        if commit == of:
            return True
        return self.output_or_none("merge-base", "--is-ancestor", commit, of) is not None

    def merge_base(self, commit: str, others: list[str]) -> str:
        """Return the commit at which `commit` forked from the others, or "" if that is not known."""
        if not (commit and others):
            return ""
        if commit in others:
            return commit
        return _merge_base(self, (commit, *others), self.objects_signature())

    def objects_signature(self) -> str:
        """Return a string that changes when an answer about given commits can: a clone was deepened, or pruned."""
        return "".join(files.file_signature(self.common_dir / name) for name in ("shallow", "objects/pack"))

    def tree(self, revision: str, folder: str = ".") -> list[TreeEntry]:
        """Return the regular files below a folder of a commit."""
        entries = []
        for entry in self.lines("ls-tree", "-rlz", revision, "--", folder, separator="\0"):
            details, _, path = entry.partition("\t")
            mode, _, blob, size = details.split()
            if mode.startswith(REGULAR_FILE_MODE) and size.isdigit():
                entries.append(TreeEntry(path, blob, int(size)))
        return entries

    def reflog_paths(self, ref: str) -> list[Path]:
        """Return paths of which one changes with the ref's reflog, whether refs are files or a reftable."""
        folder = self._folder_of(ref)
        return [folder / "logs" / ref, folder / "reftable"]

    def reflog_signature(self, ref: str) -> str:
        """Return a string that changes whenever the ref's reflog does."""
        return "".join(map(files.file_signature, self.reflog_paths(ref)))

    def head_moved_at(self) -> float:
        """Return when something was last committed or checked out here."""
        return max(map(files.modified_at, self.reflog_paths("HEAD")))

    def is_busy(self) -> bool:
        """Return whether a merge, rebase, bisect, cherry-pick or revert is under way."""
        return any((self.git_dir / name).exists() for name in BUSY_FILES) or any(map(self.ref, BUSY_REFS))

    def is_linked(self) -> bool:
        """Return whether this is a worktree that was added to a clone, and not the clone's main one."""
        return self.git_dir != self.common_dir

    def is_partial_clone(self) -> bool:
        """Return whether the repository was cloned with a filter, and so lacks some files' contents."""
        return any(self.common_dir.glob("objects/pack/*.promisor"))

    def worktrees(self) -> list[Path]:
        """Return the linked worktrees that Git has on record, whether or not their folders still exist."""
        roots = []
        for pointer in (self.common_dir / "worktrees").glob("*/gitdir"):
            # The path in it may be relative to its own folder.
            dot_git = os.path.normpath(pointer.parent / _read_small_file(pointer))
            roots.append(Path(dot_git).parent)
        return roots


def repository_at(root: Path) -> Repository | None:
    """Return the repository whose top folder is `root`, if there is one."""
    git_dir = root / ".git"
    pointer = _read_small_file(git_dir)
    if pointer.startswith("gitdir:"):
        target = pointer.removeprefix("gitdir:").strip()
        git_dir = (root / target).resolve()
    if not os.path.isfile(git_dir / "HEAD"):
        return None
    common = _read_small_file(git_dir / "commondir")
    if not common:
        return Repository(root, git_dir, git_dir)
    return Repository(root, git_dir, (git_dir / common).resolve())


def repository_containing(folder: Path) -> Repository | None:
    """Return the innermost repository that a folder is in, if any."""
    repository = repository_at(folder)
    if repository:  # the usual case, which need not list the parents
        return repository
    return next(filter(None, map(repository_at, folder.parents)), None)


def _decode(output: bytes) -> str:
    return output.decode(errors="replace")


def input_lines(items: Iterable[str]) -> bytes:
    """Return standard input for a command that takes one item on each line."""
    return "".join(f"{item}\n" for item in items).encode()


def _read_small_file(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return _decode(file.read(SMALL_FILE_BYTES)).strip()
    except (OSError, ValueError):
        return ""


@caches.memoize(CACHED_PACKED_REFS)
def _packed_refs(path: Path, signature: str) -> dict[str, str]:
    if not signature:
        return {}
    commits = {}
    for line in _decode(path.read_bytes()).splitlines():
        commit, _, name = line.partition(" ")
        commits[name] = commit
    return commits


@caches.memoize(CACHED_CONFIGS)
def _remote_names(config: Path, signature: str) -> list[str]:
    if not signature:
        return []
    text = files.decode_text(config.read_bytes(), "replace")
    return sorted(set(REMOTE_SECTION.findall(text)))


@caches.memoize(CACHED_REFTABLE_REFS)
def _reftable_ref(repository: Repository, name: str, *signatures: str) -> str:
    if name.startswith("refs/"):
        return _reftable_refs(repository, *signatures).get(name, "")
    target = repository.output_or_empty("symbolic-ref", "-q", name)
    if target:
        return SYMBOLIC_PREFIX + target
    return repository.output_or_empty("rev-parse", "-q", "--verify", name)


@caches.memoize(CACHED_PACKED_REFS)
def _reftable_refs(repository: Repository, *signatures: str) -> dict[str, str]:
    value = f"%(if)%(symref)%(then){SYMBOLIC_PREFIX}%(symref)%(else)%(objectname)%(end)"
    rows = repository.output_or_empty("for-each-ref", f"--format=%(refname) {value}").split("\n")
    return dict(row.split(" ", 1) for row in rows if row)


@caches.memoize(CACHED_MERGE_BASES)
def _merge_base(repository: Repository, commits: tuple[str, ...], signature: str) -> str:
    return repository.output_or_none("merge-base", *commits) or ""


@caches.memoize(CACHED_CONFIGS)
def _first_logged_branch(repository: Repository, *signatures: str) -> str:
    """Return the branch that the first commit or the clone created, according to the reflogs."""
    first_entries = ("--grep-reflog=^commit (initial)", "--grep-reflog=^clone: ", "--basic-regexp")
    selectors = repository.output_or_empty(
        "log", "-g", "--branches", "--no-show-signature", "--format=%gD", *first_entries
    )
    ref, _, _ = selectors.partition("@{")
    return ref.removeprefix(BRANCH_PREFIX)
