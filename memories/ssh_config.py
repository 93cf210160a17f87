"""Where an SSH alias leads. The files are read here, since `ssh -G` may be missing and would run `Match exec`."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from memories import files

SYSTEM_FILE = Path("/etc/ssh/ssh_config")
MAX_FILE_BYTES = 4 << 20
SETTING = re.compile(r"\s*(host|match|include|hostname|port)(?:\s*=\s*|\s+)(.*)", re.IGNORECASE)


@dataclass
class Destination:
    """The first value that is given for a setting holds."""

    alias: str
    host_name: str = ""
    port: str = ""

    @property
    def host(self) -> str:
        return self.host_name or self.alias


def destination(alias: str) -> Destination:
    found = Destination(alias.lower())
    for path in (Path.home() / ".ssh/config", SYSTEM_FILE):
        _apply(path, path.parent, found, read=set())
    return found


def _apply(path: Path, folder: Path, found: Destination, read: set[str]) -> None:
    real = os.path.realpath(path)
    if real in read:
        return
    read.add(real)
    applies = True
    for keyword, words in _settings(Path(real)):
        if keyword == "host":
            applies = _matches(found.alias, words)
        elif keyword == "match":
            applies = _meets(found, words)
        elif applies and keyword == "include":
            for included in _expand(words, folder):
                _apply(included, folder, found, read)
        elif applies and keyword == "hostname":
            found.host_name = found.host_name or words[0].replace("%h", found.alias).lower()
        elif applies and keyword == "port":
            found.port = found.port or words[0]


def _settings(path: Path) -> Iterator[tuple[str, list[str]]]:
    try:
        text = files.read_limited(path, MAX_FILE_BYTES).decode(errors="replace")
    except OSError:
        return
    for setting in filter(None, map(SETTING.match, text.splitlines())):
        try:
            words = shlex.split(setting[2].replace("\0", ""), comments=True)
        except ValueError:
            return  # ssh refuses such a file, and what follows might be taken for another host's
        if words:
            yield setting[1].lower(), words


def _expand(patterns: list[str], folder: Path) -> Iterator[Path]:
    for pattern in patterns:
        yield from map(Path, sorted(glob.glob(os.path.join(glob.escape(str(folder)), os.path.expanduser(pattern)))))


def _matches(host: str, patterns: list[str]) -> bool:
    matching = [pattern for pattern in patterns if fnmatchcase(host, pattern.removeprefix("!").lower())]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _meets(found: Destination, criteria: list[str]) -> bool:
    """A `Match` that asks about anything but the host is taken not to apply."""
    hosts = {"host": found.host, "originalhost": found.alias}
    words = (word.lower() for criterion in criteria for word in criterion.split("=", 1))
    for word in words:
        if word != "all" and not (word in hosts and _matches(hosts[word], next(words, "").split(","))):
            return False
    return True
