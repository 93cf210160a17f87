"""Where an SSH alias leads. The files are read here, since `ssh -G` may be missing and would run `Match exec`."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from memories.lib import files

SYSTEM_SSH_CONFIG = Path("/etc/ssh/ssh_config")
MAX_SSH_CONFIG_BYTES = 4 << 20
SSH_SETTING = re.compile(r"\s*(?P<keyword>host|match|include|hostname|port)(?:\s*=\s*|\s+)(?P<value>.*)", re.IGNORECASE)


@dataclass
class SshDestination:
    """As in ssh, the first value that is given for a setting wins."""

    alias: str
    host_name: str = ""
    port: str = ""

    @property
    def host(self) -> str:
        return self.host_name or self.alias


def ssh_destination(alias: str) -> SshDestination:
    found = SshDestination(alias.lower())
    for path in (Path.home() / ".ssh/config", SYSTEM_SSH_CONFIG):
        _apply_ssh_config(path, path.parent, found, already_read=set())
    return found


def _apply_ssh_config(path: Path, folder: Path, found: SshDestination, already_read: set[str]) -> None:
    """Fill in `found` from one file. Relative includes start at `folder`."""
    real = os.path.realpath(path)
    if real in already_read:
        return
    already_read.add(real)
    applies = True
    for keyword, words in _ssh_settings(Path(real)):
        if keyword == "host":
            applies = _host_matches(found.alias, words)
        elif keyword == "match":
            applies = _match_block_applies(found, words)
        elif not applies:
            continue
        elif keyword == "include":
            for included in _expand(words, folder):
                _apply_ssh_config(included, folder, found, already_read)
        elif keyword == "hostname" and not found.host_name:
            found.host_name = words[0].replace("%h", found.alias).lower()
        elif keyword == "port" and not found.port:
            found.port = words[0]


def _ssh_settings(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each keyword that matters here, with its arguments."""
    try:
        content = files.read_limited(path, MAX_SSH_CONFIG_BYTES)
    except OSError:
        return
    for line in files.decode_text(content, "replace").splitlines():
        setting = SSH_SETTING.match(line)
        if not setting:
            continue
        try:
            words = shlex.split(setting["value"].replace("\0", ""), comments=True)
        except ValueError:
            return  # ssh refuses such a file, and what follows might be taken for another host's
        if words:
            yield setting["keyword"].lower(), words


def _expand(patterns: list[str], folder: Path) -> Iterator[Path]:
    start = glob.escape(str(folder))
    for pattern in patterns:
        absolute = os.path.join(start, os.path.expanduser(pattern))
        for name in sorted(glob.glob(absolute)):
            yield Path(name)


def _host_matches(host: str, patterns: list[str]) -> bool:
    """One pattern must match, and no negated one may."""
    is_matched = False
    for pattern in patterns:
        if fnmatchcase(host, pattern.removeprefix("!").lower()):
            if pattern.startswith("!"):
                return False
            is_matched = True
    return is_matched


def _match_block_applies(found: SshDestination, criteria: list[str]) -> bool:
    """A `Match` that asks about anything but the host is taken not to apply."""
    hosts = {"host": found.host, "originalhost": found.alias}
    words = _words(criteria)
    for word in words:
        if word == "all":
            continue
        if word not in hosts:
            return False
        patterns = next(words, "").split(",")
        if not _host_matches(hosts[word], patterns):
            return False
    return True


def _words(criteria: list[str]) -> Iterator[str]:
    """`host=a` means the same as `host a`."""
    for criterion in criteria:
        yield from criterion.lower().split("=", 1)
