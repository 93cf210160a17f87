"""An agent's configuration file as text, and changes to it that can be undone exactly. Nothing here writes."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memories import files
from memories.errors import Refused
from pilot_site.agents import jsontext, launchers

MAX_BYTES = 256 << 20  # such a file has been known to reach tens of megabytes
EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SubagentStop", "PreCompact", "SessionEnd")


@dataclass
class Config:
    path: Path
    original: str | None
    text: str
    made: list[str] = field(default_factory=list)  # what Pilot had to create, and so takes away again when empty
    changes: list[str] = field(default_factory=list)

    def parsed(self) -> Any:
        is_json = self.path.suffix == ".json"
        return jsontext.load(self.text) if is_json else tomllib.loads(self.text.removeprefix("\ufeff"))


def blank(path: Path) -> Config:
    return Config(path, None, "{}\n" if path.suffix == ".json" else "")


def read(path: Path) -> Config:
    config = blank(path)
    try:
        if path.exists():
            config.original = files.read_limited(path.resolve(), MAX_BYTES).decode()
        if config.original and (config.original.strip() or not config.text):
            config.text = config.original
        if not isinstance(config.parsed(), dict):
            raise ValueError("it is not an object")
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"{path} does not parse, so nothing was changed: {error}") from error
    return config


def get(config: Config, path: jsontext.Path) -> Any:
    return jsontext.get(config.text, path)


def add(config: Config, path: tuple[str, ...], key: str | None, value: object) -> None:
    for depth in range(1, len(path) + 1):
        kind = list if key is None and depth == len(path) else dict
        if path[depth - 1] not in get(config, path[: depth - 1]):
            config.text = jsontext.add(config.text, path[: depth - 1], path[depth - 1], kind())
            config.made.append(json.dumps(path[:depth]))
        elif not isinstance(get(config, path[:depth]), kind):
            name = ".".join(path[:depth])
            expected = "array" if kind is list else "object"
            raise Refused(f"In {config.path}, {name} is not a JSON {expected}, so nothing was changed.")
    config.text = jsontext.add(config.text, path, key, value)


def remove(config: Config, path: jsontext.Path) -> None:
    config.text = jsontext.remove(config.text, path)
    while (path := path[:-1]) and json.dumps(path) in config.made and not get(config, path):
        config.text = jsontext.remove(config.text, path)


def hook_places(config: Config) -> dict[jsontext.Path, str]:
    """Where any Pilot's hook lines are, and what each says."""
    events = get(config, ("hooks",))
    return {
        ("hooks", event, position, "hooks", inner): hook["command"]
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for position, group in _objects(groups)
        for inner, hook in _objects(group.get("hooks"))
        if launchers.is_hook_line(hook.get("command"))
    }


def own_hook_places(config: Config) -> dict[jsontext.Path, str]:
    """Those of this data folder. A container that shares the agent's home has its own."""
    return {place: line for place, line in hook_places(config).items() if launchers.is_own_hook_line(line)}


def _objects(value: object) -> list[tuple[int, dict[str, Any]]]:
    return [pair for pair in enumerate(value) if isinstance(pair[1], dict)] if isinstance(value, list) else []
