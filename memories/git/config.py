"""The settings that Pilot needs from Git's configuration. Git is asked again only when one of its files has changed."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memories.git import repos
from memories.lib import caches, files

KEYS = r"^(user\.email|remote\..*\.url|url\..*\.insteadof|include\.path|includeif\..*\.path)$"
CACHED_CHECKOUTS = 256


class Setting(NamedTuple):
    file: Path | None  # None if it comes from the environment
    key: str
    value: str


@dataclass
class _LastAnswer:
    signatures: dict[Path, str] | None = None  # of the files that it depends on, from before Git was asked
    settings: tuple[Setting, ...] = ()


def read_settings(repository: repos.Repository) -> tuple[Setting, ...]:
    """Return the settings with one of the KEYS, in the order in which Git reads them, or none if Git fails."""
    last = _last_answer(repository)
    signatures = {path: files.file_signature(path) for path in _files_behind(last.settings, repository)}
    if signatures == last.signatures:
        return last.settings
    try:
        output = repository.output_or_none("config", "-z", "--show-origin", "--get-regexp", KEYS) or ""
    except repos.GitError:
        return ()
    fields = output.split("\0")
    settings = []
    for origin, setting in zip(fields[0::2], fields[1::2], strict=False):
        file = repository.root / origin.removeprefix("file:") if origin.startswith("file:") else None
        key, _, value = setting.partition("\n")
        settings.append(Setting(file, key, value))
    last.settings = tuple(settings)
    last.signatures = signatures  # if the answer names other files, the next call asks once more
    return tuple(settings)


def user_email(repository: repos.Repository) -> str:
    emails = [setting.value for setting in read_settings(repository) if setting.key == "user.email"]
    return emails[-1].strip() if emails else ""


def user_email_at(root: Path) -> str:
    """Return `user.email` in the repository whose top folder is `root`, or "" if there is none."""
    repository = repos.repository_at(root)
    if not repository:
        return ""
    return user_email(repository)


def global_files() -> list[Path]:
    """Return the usual places of the system's and the user's configuration, whether or not they exist."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [
        Path(os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig"),
        Path(os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig"),
        config_home / "git/config",
    ]


def _files_behind(settings: tuple[Setting, ...], repository: repos.Repository) -> set[Path]:
    """Return the files that could change these settings: the usual ones, their own, and those that they include."""
    paths = {*global_files(), repository.common_dir / "config", repository.git_dir / "config.worktree"}
    for setting in settings:
        if setting.file:
            paths.add(setting.file)
        if setting.key.startswith("include"):
            folder = setting.file.parent if setting.file else repository.root
            paths.add(folder / os.path.expanduser(setting.value))
        if setting.key.startswith("includeif.onbranch:"):
            paths.update([repository.git_dir / "HEAD", *repository.reflog_paths("HEAD")])
    return paths


@caches.memoize(CACHED_CHECKOUTS)
def _last_answer(repository: repos.Repository) -> _LastAnswer:
    return _LastAnswer()
