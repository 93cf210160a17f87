"""An agent's configuration file as text, and changes to it that can be undone exactly. Nothing here writes."""

import errno
import json
import os
import stat
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from capture.connections import jsontext, launchers
from memories.lib import files
from memories.lib.errors import Refused

MAX_BYTES = 256 << 20  # such a file has been known to reach tens of megabytes
CAPTURE_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SubagentStop", "PreCompact", "SessionEnd")
EMPTY_JSON = "{}\n"


@dataclass
class ConfigFile:
    path: Path
    original: str | None  # None if there was no file
    text: str
    made: list[str] = field(default_factory=list)  # what Pilot had to create, and so takes away again when empty
    changes: list[str] = field(default_factory=list)  # in words, for the user
    content: bytes | None = None  # the file as it was read

    def __post_init__(self) -> None:
        self._unedited = self.text

    @property
    def is_edited(self) -> bool:
        return self.text != self._unedited

    def parsed(self) -> Any:
        if _is_json(self.path):
            return jsontext.load(self.text)
        return tomllib.loads(self.text)

    def encode(self, text: str) -> bytes:
        """With the encoding and byte order mark that the file had."""
        return files.encode_like(text, like=self.content or b"")


class HookPlace(NamedTuple):
    """The JSON path of a hook: `hooks.<event>[group].hooks[position]`."""

    events_key: str
    event: str
    group: int
    hooks_key: str
    position: int

    @property
    def group_path(self) -> jsontext.JsonPath:
        return (self.events_key, self.event, self.group)


def _is_json(path: Path) -> bool:
    return path.suffix == ".json"


def blank_config(path: Path) -> ConfigFile:
    text = EMPTY_JSON if _is_json(path) else ""
    return ConfigFile(path, original=None, text=text)


def read_config_file(path: Path) -> ConfigFile:
    try:
        config = _read_text(path)
        if not isinstance(config.parsed(), dict):
            raise ValueError("it is not an object")
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"{path} does not parse, so nothing was changed: {error}") from error
    return config


def _read_text(path: Path) -> ConfigFile:
    if not path.exists():
        return blank_config(path)
    content = files.read_limited(path.resolve(), MAX_BYTES)
    if b"\0" in content:  # UTF-16, in which hooks would look installed though the agent may not read the file
        raise ValueError("it is not UTF-8")
    original = files.decode_text(content)
    text = original
    if _is_json(path) and not original.strip():
        text = EMPTY_JSON
    return ConfigFile(path, original, text, content=content)


def get_value(config: ConfigFile, path: jsontext.JsonPath) -> Any:
    return jsontext.get_value(config.text, path)


def add_value(config: ConfigFile, path: tuple[str, ...], key: str | None, value: object) -> None:
    """Add to the object, or with no key the array, at `path`. What is missing on the way there is created."""
    for depth in range(1, len(path) + 1):
        is_array = key is None and depth == len(path)
        _ensure(config, path[:depth], list if is_array else dict)
    config.text = jsontext.add_member(config.text, path, key, value)


def _ensure(config: ConfigFile, path: tuple[str, ...], container: type) -> None:
    parent = path[:-1]
    name = path[-1]
    if name not in get_value(config, parent):
        config.text = jsontext.add_member(config.text, parent, name, container())
        config.made.append(_as_noted(path))
    elif not isinstance(get_value(config, path), container):
        expected = "array" if container is list else "object"
        dotted = ".".join(path)
        raise Refused(f"In {config.path}, {dotted} is not a JSON {expected}, so nothing was changed.")


def remove_value(config: ConfigFile, path: jsontext.JsonPath) -> None:
    """The containers above it go too, as far as Pilot made them and they are now empty."""
    config.text = jsontext.remove_member(config.text, path)
    parent = path[:-1]
    while _as_noted(parent) in config.made and not get_value(config, parent):
        config.text = jsontext.remove_member(config.text, parent)
        parent = parent[:-1]


def _as_noted(path: jsontext.JsonPath) -> str:
    """A container's name in `Config.made`, which is stored between releases."""
    return json.dumps(path)


def hook_places(config: ConfigFile) -> dict[HookPlace, str]:
    """Where any Pilot's hook lines are, and what each says."""
    events = get_value(config, ("hooks",))
    if not isinstance(events, dict):
        return {}
    places = {}
    for event, groups in events.items():
        for number, group in _objects(groups):
            for position, hook in _objects(group.get("hooks")):
                if launchers.is_hook_line(hook.get("command")):
                    place = HookPlace("hooks", event, number, "hooks", position)
                    places[place] = hook["command"]
    return places


def own_hook_places(config: ConfigFile) -> list[HookPlace]:
    """Those of this data folder. A container that shares the agent's home has its own."""
    places = hook_places(config)
    return [place for place in places if launchers.is_own_hook_line(places[place])]


def _objects(array: object) -> Iterator[tuple[int, dict[str, Any]]]:
    """Its members that are objects, with their positions."""
    if not isinstance(array, list):
        return
    for position, member in enumerate(array):
        if isinstance(member, dict):
            yield position, member


# JOINED: Writing agents' configuration files, all or none.

CANNOT_REPLACE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)

Contents = dict[Path, bytes | None]  # None stands for no file


def is_writable(path: Path) -> bool:
    """The mode is looked at too, since root may write what its owner has made read-only."""
    nearest = path.resolve()
    while not nearest.exists():
        nearest = nearest.parent
    owner_may_write = bool(nearest.stat().st_mode & stat.S_IWUSR)
    return owner_may_write and os.access(nearest, os.W_OK)


def write_all_or_none(contents: Contents, originals: Contents) -> None:
    attempted = []
    try:
        for path, content in contents.items():
            attempted.append(path)
            _write_file(path, content)
    except OSError as error:
        for path in attempted:
            with suppress(OSError):
                _write_file(path, originals[path])
        raise Refused(f"{attempted[-1]} cannot be written, so nothing was changed: {error.strerror}.") from error


def _write_file(path: Path, content: bytes | None) -> None:
    real = path.resolve()  # it may be a link into dotfiles
    if content is None:
        real.unlink(missing_ok=True)
        return
    if _must_keep_inode(real):
        real.write_bytes(content)
        return
    try:
        files.write_atomically(real, content, 0o600)
    except OSError as error:
        if error.errno not in CANNOT_REPLACE or not real.exists():
            raise
        real.write_bytes(content)  # a file that is mounted by itself can only be written in place


def _must_keep_inode(path: Path) -> bool:
    """Replacing the file would break its hard links, or change its owner."""
    if not path.exists():
        return False
    info = path.stat()
    return info.st_nlink > 1 or info.st_uid != os.geteuid()
