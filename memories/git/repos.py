"""Reading a Git repository: from its files where a search is waiting, and through `git` otherwise."""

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
REMOTE_SECTION = re.compile(r'^\s*\[remote "([^"]+)"\]', re.MULTILINE)


class GitError(OSError):
    def __init__(self, message: str, code: int | None = None, complaint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.complaint = complaint


class TreeEntry(NamedTuple):
    path: str
    blob: str
    size: int


@dataclass(frozen=True)
class Repository:
    root: Path
    git_dir: Path
    common_dir: Path

    def run(self, *arguments: str, stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        failure = f"git {arguments[0]} failed in {self.root}"
        try:
            done = subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *arguments],
                cwd=self.root,
                env=inherited | NON_INTERACTIVE,
                input=stdin,
                capture_output=True,
                timeout=timeout,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise GitError(failure, error.returncode, decode_output(error.stderr)) from error
        except (OSError, subprocess.SubprocessError) as error:
            raise GitError(failure) from error
        return done.stdout

    def ask(self, *arguments: str, timeout: float = TIMEOUT_SECONDS) -> str:
        """For questions where failing means "none"."""
        try:
            output = self.run(*arguments, timeout=timeout)
        except GitError:
            return ""
        return decode_output(output).strip()

    def succeeds(self, *arguments: str) -> bool:
        try:
            self.run(*arguments)
        except GitError:
            return False
        return True

    def answer(self, *arguments: str) -> str | None:
        """For commands that exit with 1 to say "no", which gives None. Any other failure is raised."""
        try:
            output = self.run(*arguments)
        except GitError as error:
            if error.code != EXIT_FOR_NO:
                raise
            return None
        return decode_output(output).strip()

    def lines(
        self, *arguments: str, separator: str = "\n", stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS
    ) -> list[str]:
        """The lines of the output that are not empty."""
        output = decode_output(self.run(*arguments, stdin=stdin, timeout=timeout))
        return [line for line in output.split(separator) if line]

    def has_commit(self, commit: str) -> bool:
        if not commit:
            return False
        return self.answer("rev-parse", "-q", "--verify", f"{commit}^{{commit}}") is not None

    def is_ancestor(self, commit: str, of: str) -> bool:
        if commit == of:
            return True
        return self.answer("merge-base", "--is-ancestor", commit, of) is not None

    def merge_base(self, commit: str, others: list[str]) -> str:
        """Where a commit parted from the others; empty if that is not known."""
        if not (commit and others):
            return ""
        return self.answer("merge-base", commit, *others) or ""

    def default_tips(self) -> list[str]:
        return self.tips(self.default_branch())

    def published_tips(self) -> list[str]:
        """The default branch as the team has it. A local one can still be reset, so it counts only with no remote."""
        default = self.default_branch()
        on_remotes = set(self.remote_tips(default))
        return sorted(on_remotes) or self.tips(default)

    def is_partial(self) -> bool:
        """Whether it was cloned without some files' contents."""
        return any(self.common_dir.glob("objects/pack/*.promisor"))

    def working_branch(self) -> str:
        """The one that is checked out, or that is being rebased."""
        branch = self.branch()
        if branch:
            return branch
        for folder in ("rebase-merge", "rebase-apply"):
            rebased = _read_small_file(self.git_dir / folder / "head-name")
            if rebased.startswith(BRANCH_PREFIX):
                return rebased.removeprefix(BRANCH_PREFIX)
        return ""

    def ref(self, name: str) -> str:
        """A commit, `ref: <name>` for a symbolic ref, or nothing."""
        if (self.common_dir / "reftable").is_dir():
            return _reftable_ref(self, name, self.stamp())
        loose = _read_small_file(self._folder_of(name) / name)
        if loose:
            return loose
        packed = self.common_dir / "packed-refs"
        return _packed_refs(packed, files.file_signature(packed)).get(name, "")

    def _folder_of(self, ref: str) -> Path:
        """Refs such as HEAD belong to one worktree."""
        return self.common_dir if "/" in ref else self.git_dir

    def log_paths(self, ref: str) -> list[Path]:
        """One of these changes when the ref's reflog does, whichever format the repository keeps its refs in."""
        folder = self._folder_of(ref)
        return [folder / "logs" / ref, folder / "reftable"]

    def log_stamp(self, ref: str) -> str:
        return "".join(map(files.file_signature, self.log_paths(ref)))

    def moved_at(self) -> float:
        """When something was last committed or checked out here."""
        return max(map(files.modified_at, self.log_paths("HEAD")))

    def stamp(self) -> str:
        """Changes with every commit, checkout, pull, stash and `git add`."""
        paths = [self.git_dir / name for name in ("HEAD", "index", "logs/HEAD", "reftable")]
        paths.append(self.common_dir / "reftable")
        return ",".join(map(files.file_signature, paths))

    def branch(self) -> str:
        head = self.ref("HEAD")
        if not head.startswith(SYMBOLIC_PREFIX):
            return ""
        return head.removeprefix(SYMBOLIC_PREFIX + BRANCH_PREFIX)

    def commit(self) -> str:
        head = self.ref("HEAD")
        if not head.startswith(SYMBOLIC_PREFIX):
            return head
        return self.ref(head.removeprefix(SYMBOLIC_PREFIX))

    def default_branch(self) -> str:
        for remote in self.team_remotes():
            namespace = f"refs/remotes/{remote}/"
            name = self.ref(f"{namespace}HEAD").removeprefix(SYMBOLIC_PREFIX + namespace)
            if name and self.tips(name):
                return name
        for name in USUAL_DEFAULT_BRANCHES:
            if self.tips(name):
                return name
        return self._first_branch()

    def _first_branch(self) -> str:
        """The one that the first commit or the clone made, or that the first commit will make."""
        if not self.commit():
            return self.branch()
        stamps = map(files.file_signature, [self.common_dir / BRANCH_PREFIX, self.common_dir / "reftable"])
        return _first_logged_branch(self, *stamps)

    def tips(self, branch: str) -> list[str]:
        """A branch's commit here and on the team's remotes."""
        found = set(self.remote_tips(branch))
        local = self.ref(BRANCH_PREFIX + branch)
        if local:
            found.add(local)
        return sorted(found)

    def remote_tips(self, branch: str) -> list[str]:
        found = []
        for remote in self.team_remotes():
            tip = self.ref(f"refs/remotes/{remote}/{branch}")
            if tip:
                found.append(tip)
        return found

    def team_remotes(self) -> list[str]:
        """Those with the usual names, or else the only one. Any other may be a stranger's fork."""
        config = self.common_dir / "config"
        names = _remotes(config, files.file_signature(config))
        if len(names) == 1:
            return names
        if "upstream" in names:
            return ["origin", "upstream"]
        return ["origin"]

    def email(self) -> str:
        return self.ask("config", "user.email")

    def is_busy(self) -> bool:
        return any((self.git_dir / name).exists() for name in BUSY_FILES) or any(map(self.ref, BUSY_REFS))

    def is_linked(self) -> bool:
        return self.git_dir != self.common_dir

    def worktrees(self) -> list[Path]:
        """The linked ones that Git has on record, whether or not their folders are still there."""
        roots = []
        for pointer in (self.common_dir / "worktrees").glob("*/gitdir"):
            dot_git = os.path.normpath(
                pointer.parent / _read_small_file(pointer)
            )  # it may be relative to its own folder
            roots.append(Path(dot_git).parent)
        return roots

    def tree(self, revision: str, folder: str = ".") -> list[TreeEntry]:
        """The regular files in a folder of a commit."""
        found = []
        for entry in self.lines("ls-tree", "-rlz", revision, "--", folder, separator="\0"):
            details, _, path = entry.partition("\t")
            mode, _, blob, size = details.split()
            if mode.startswith(REGULAR_FILE_MODE) and size.isdigit():
                found.append(TreeEntry(path, blob, int(size)))
        return found

    def blobs(self, hashes: list[str]) -> list[bytes]:
        """Git gives each as a header line that ends with its size, then its content, then a line end."""
        output = self.run("cat-file", "--batch", stdin=input_lines(hashes))
        contents = []
        position = 0
        for _ in hashes:
            start = output.index(b"\n", position) + 1
            header = output[position:start]
            size = header.split()[-1]
            if not size.isdigit():
                raise GitError(f"An object is missing in {self.root}")
            end = start + int(size)
            contents.append(output[start:end])
            position = end + 1
        return contents


def repository_at(root: Path) -> Repository | None:
    """The repository whose top folder this is."""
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
    """The repository that a folder is in."""
    repository = repository_at(folder)
    if repository:
        return repository
    for parent in folder.parents:
        repository = repository_at(parent)
        if repository:
            return repository
    return None


def user_email_at(root: Path) -> str:
    """This person's address in the repository whose top folder this is; empty if there is none."""
    repository = repository_at(root)
    if not repository:
        return ""
    return repository.email()


def decode_output(output: bytes) -> str:
    """What Git wrote, as its output or in a ref or a log."""
    return output.decode(errors="replace")


def input_lines(items: Iterable[str]) -> bytes:
    """Standard input for a command that takes one item on each line."""
    return "".join(f"{item}\n" for item in items).encode()


def _read_small_file(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return decode_output(file.read(SMALL_FILE_BYTES)).strip()
    except (OSError, ValueError):
        return ""


@caches.memoize(CACHED_PACKED_REFS)
def _packed_refs(path: Path, stamp: str) -> dict[str, str]:
    if not stamp:
        return {}
    commits = {}
    for line in decode_output(path.read_bytes()).splitlines():
        commit, _, name = line.partition(" ")
        commits[name] = commit
    return commits


@caches.memoize(CACHED_CONFIGS)
def _remotes(config: Path, stamp: str) -> list[str]:
    if not stamp:
        return []
    text = files.decode_text(config.read_bytes(), "replace")
    return sorted(set(REMOTE_SECTION.findall(text)))


@caches.memoize(CACHED_REFTABLE_REFS)
def _reftable_ref(repository: Repository, name: str, stamp: str) -> str:
    target = repository.ask("symbolic-ref", "-q", name)
    if target:
        return SYMBOLIC_PREFIX + target
    return repository.ask("rev-parse", "-q", "--verify", name)


@caches.memoize(CACHED_CONFIGS)
def _first_logged_branch(repository: Repository, *stamps: str) -> str:
    first_entries = ("--grep-reflog=^commit (initial)", "--grep-reflog=^clone: ", "--basic-regexp")
    selectors = repository.ask("log", "-g", "--branches", "--no-show-signature", "--format=%gD", *first_entries)
    ref, _, _ = selectors.partition("@{")
    return ref.removeprefix(BRANCH_PREFIX)
