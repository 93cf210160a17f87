"""Reading a Git repository: from its files where a search is waiting, and through `git` otherwise."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memories import files

TIMEOUT_SECONDS = 60
HEADS = "refs/heads/"
BUSY_MARKS = ("MERGE_HEAD", "rebase-merge", "rebase-apply", "BISECT_LOG", "CHERRY_PICK_HEAD", "REVERT_HEAD")
# The server inherits these from whichever hook started it, and they would point Git at that one repository.
LOCATION_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}


class GitError(OSError):
    def __init__(self, message: str, code: int | None = None, complaint: str = "") -> None:
        super().__init__(message)
        self.code, self.complaint = code, complaint


@dataclass(frozen=True)
class Repository:
    root: Path
    git_dir: Path
    common_dir: Path

    def run(self, *arguments: str, stdin: bytes = b"", timeout: float = TIMEOUT_SECONDS) -> bytes:
        environment = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"}
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        try:
            done = subprocess.run(
                command, cwd=self.root, env=environment, input=stdin, capture_output=True, timeout=timeout, check=True
            )
        except subprocess.CalledProcessError as error:
            complaint = error.stderr.decode(errors="replace")
            raise GitError(f"git {arguments[0]} failed in {self.root}", error.returncode, complaint) from error
        except (OSError, subprocess.SubprocessError) as error:
            raise GitError(f"git {arguments[0]} failed in {self.root}") from error
        return done.stdout

    def ask(self, *arguments: str, timeout: float = TIMEOUT_SECONDS) -> str:
        """For questions where failing means "none"."""
        try:
            return self.run(*arguments, timeout=timeout).decode(errors="replace").strip()
        except GitError:
            return ""

    def succeeds(self, *arguments: str) -> bool:
        try:
            self.run(*arguments)
        except GitError:
            return False
        return True

    def answer(self, *arguments: str) -> str | None:
        """For commands that exit with 1 to say "no", which gives None. Any other failure is raised."""
        try:
            return self.run(*arguments).decode(errors="replace").strip()
        except GitError as error:
            if error.code != 1:
                raise
            return None

    def lines(self, *arguments: str, separator: str = "\n") -> list[str]:
        return [line for line in self.run(*arguments).decode(errors="replace").split(separator) if line]

    def has_commit(self, commit: str) -> bool:
        return bool(commit) and self.answer("rev-parse", "-q", "--verify", f"{commit}^{{commit}}") is not None

    def is_ancestor(self, commit: str, of: str) -> bool:
        return commit == of or self.answer("merge-base", "--is-ancestor", commit, of) is not None

    def default_tips(self) -> list[str]:
        return self.tips(self.default_branch())

    def published_tips(self) -> list[str]:
        """The default branch as the team has it. A local one can still be reset, so it counts only with no remote."""
        default = self.default_branch()
        return sorted(set(self.remote_tips(default))) or self.tips(default)

    def is_partial(self) -> bool:
        """Whether it was cloned without some files' contents."""
        return any(self.common_dir.glob("objects/pack/*.promisor"))

    def working_branch(self) -> str:
        """The one that is checked out, or that is being rebased."""
        rebased = (_read(self.git_dir / name / "head-name") for name in ("rebase-merge", "rebase-apply"))
        return self.branch() or next((name[len(HEADS) :] for name in rebased if name.startswith(HEADS)), "")

    def ref(self, name: str) -> str:
        """A commit, `ref: <name>` for a symbolic ref, or nothing."""
        if (self.common_dir / "reftable").is_dir():
            return _reftable_ref(self, name, self.stamp())
        folder = self.git_dir if name == "HEAD" else self.common_dir
        packed = self.common_dir / "packed-refs"
        return _read(folder / name) or _packed_refs(packed, files.stamp(packed)).get(name, "")

    def stamp(self) -> str:
        """Changes with every commit, checkout, pull, stash and `git add`."""
        paths = [self.git_dir / name for name in ("HEAD", "index", "logs/HEAD", "reftable")]
        return ",".join(files.stamp(path) for path in [*paths, self.common_dir / "reftable"])

    def branch(self) -> str:
        head = self.ref("HEAD")
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else ""

    def commit(self) -> str:
        head = self.ref("HEAD")
        return self.ref(head.removeprefix("ref: ")) if head.startswith("ref: ") else head

    def default_branch(self) -> str:
        for remote in self.team_remotes():
            name = self.ref(f"refs/remotes/{remote}/HEAD").removeprefix(f"ref: refs/remotes/{remote}/")
            if name and self.tips(name):
                return name
        for name in ("main", "master", "trunk", "develop"):
            if self.tips(name):
                return name
        # An unusual name: take the branch that the first commit or the clone made.
        logs = self.common_dir / "logs/refs/heads"
        for name, _ in files.walk(logs):
            if any(word in _read(logs / name).partition("\n")[0] for word in ("\tcommit (initial)", "\tclone: ")):
                return name
        return "" if self.commit() else self.branch()

    def tips(self, branch: str) -> list[str]:
        """A branch's commit here and on the team's remotes."""
        return sorted({self.ref(HEADS + branch), *self.remote_tips(branch)} - {""})

    def remote_tips(self, branch: str) -> list[str]:
        return [tip for remote in self.team_remotes() if (tip := self.ref(f"refs/remotes/{remote}/{branch}"))]

    def team_remotes(self) -> list[str]:
        """Those with the usual names, or else the only one. Any other may be a stranger's fork."""
        config = self.common_dir / "config"
        names = _remotes(config, files.stamp(config))
        return names if len(names) == 1 else ["origin", *(["upstream"] if "upstream" in names else [])]

    def email(self) -> str:
        return self.ask("config", "user.email")

    def is_busy(self) -> bool:
        return any((self.git_dir / name).exists() for name in BUSY_MARKS)

    def is_linked(self) -> bool:
        return self.git_dir != self.common_dir

    def worktrees(self) -> list[Path]:
        """The linked ones that Git has on record, whether or not their folders are still there."""
        pointers = (self.common_dir / "worktrees").glob("*/gitdir")  # each may be relative to its own folder
        return [Path(os.path.normpath(pointer.parent / _read(pointer))).parent for pointer in pointers]

    def tree(self, revision: str, folder: str = ".") -> list[tuple[str, str, int]]:
        """The path, hash and size of each regular file in a folder of a commit."""
        found = []
        for entry in self.run("ls-tree", "-rlz", revision, "--", folder).decode(errors="replace").split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            mode, _, blob, size = details.split()
            if mode.startswith("100") and size.isdigit():
                found.append((path, blob, int(size)))
        return found

    def blobs(self, hashes: list[str]) -> list[bytes]:
        output = self.run("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in hashes).encode())
        contents, position = [], 0
        for _ in hashes:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise GitError(f"An object is missing in {self.root}")
            contents.append(output[start : start + int(size)])
            position = start + int(size) + 1
        return contents


def at(root: Path) -> Repository | None:
    """The repository whose top folder this is."""
    git_dir = root / ".git"
    if (pointer := _read(git_dir)).startswith("gitdir:"):
        git_dir = (root / pointer.removeprefix("gitdir:").strip()).resolve()
    if not os.path.isfile(git_dir / "HEAD"):
        return None
    common = _read(git_dir / "commondir")
    return Repository(root, git_dir, (git_dir / common).resolve() if common else git_dir)


def around(folder: Path) -> Repository | None:
    """The repository that a folder is in."""
    return at(folder) or next(filter(None, map(at, folder.parents)), None)


def _read(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(4096).decode(errors="replace").strip()
    except (OSError, ValueError):
        return ""


@lru_cache(maxsize=16)
def _packed_refs(path: Path, stamp: str) -> dict[str, str]:
    lines = path.read_text(errors="replace").splitlines() if stamp else []
    return {name: commit for commit, _, name in (line.partition(" ") for line in lines)}


@lru_cache(maxsize=64)
def _remotes(config: Path, stamp: str) -> list[str]:
    text = config.read_text(errors="replace") if stamp else ""
    return sorted(set(re.findall(r'^\s*\[remote "([^"]+)"\]', text, re.MULTILINE)))


@lru_cache(maxsize=256)
def _reftable_ref(repository: Repository, name: str, stamp: str) -> str:
    target = repository.ask("symbolic-ref", "-q", name)
    return f"ref: {target}" if target else repository.ask("rev-parse", "-q", "--verify", name)
