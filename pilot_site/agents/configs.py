"""Pilot's entries in each agent's configuration files. Everything here works on text, and writes nothing."""

import json
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from capture import providers
from memories import files
from memories.errors import Refused
from pilot_site.agents import jsontext, launchers

EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SubagentStop", "PreCompact", "SessionEnd")
# Hints at an error need these too. Without them, everything else works.
SHELL_EVENTS = {"claude": ("PostToolUse", "PostToolUseFailure"), "codex": ("PostToolUse",)}
SUBAGENT_EVENT = "SubagentStart"
HOOK_SECONDS = 3  # the most that Codex allows at SessionEnd
PERMISSION = "mcp__pilot"
THEIR_PERMISSION = "the permission was there before"  # a note in `Config.made`
MAX_BYTES = 256 << 20  # ~/.claude.json has been known to reach tens of megabytes


@dataclass
class Config:
    path: Path
    original: str | None
    text: str
    made: list[str] = field(default_factory=list)  # what Pilot had to create, and so takes away again when empty
    changes: list[str] = field(default_factory=list)


def read(path: Path) -> Config:
    is_json = path.suffix == ".json"
    try:
        original = files.read_limited(path.resolve(), MAX_BYTES).decode() if path.exists() else None
        text = original or ""
        if is_json and not text.strip():
            text = "{}\n"
        if not isinstance(jsontext.load(text) if is_json else tomllib.loads(text.removeprefix("\ufeff")), dict):
            raise ValueError("it is not an object")
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"{path} does not parse, so nothing was changed: {error}") from error
    return Config(path, original, text)


def paths(agent: str) -> tuple[Path, Path]:
    """Where the hooks go, and where the MCP server does."""
    home = providers.home(agent)
    if agent == "codex":
        return home / "hooks.json", home / "config.toml"
    return home / "settings.json", (home if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


def hook_groups(agent: str) -> dict[str, dict[str, Any]]:
    """Pilot's entry for each event."""

    def group(line: str) -> dict[str, Any]:
        return {"hooks": [{"type": "command", "command": line, "timeout": HOOK_SECONDS}]}

    groups = {event: group(launchers.hook_line(agent)) for event in (*EVENTS, SUBAGENT_EVENT)}
    return groups | dict.fromkeys(SHELL_EVENTS[agent], {"matcher": "Bash"} | group(launchers.shell_hook_line(agent)))


def missing_events(agent: str, hooks: Config) -> list[str]:
    lines = (launchers.hook_line(agent), launchers.shell_hook_line(agent))
    hooked = {place[1] for place, line in hook_places(hooks).items() if line in lines}
    return [event for event in hook_groups(agent) if event not in hooked]


def install(agent: str, hooks: Config, servers: Config) -> None:
    is_first_time = not hook_places(hooks)
    _remove_hooks(hooks, keep=(launchers.hook_line(agent), launchers.shell_hook_line(agent)))
    if missing := missing_events(agent, hooks):
        for event in missing:  # at the end: Codex ties its approval to a hook's position
            _add(hooks, ("hooks", event), None, hook_groups(agent)[event])
        hooks.changes.append(f"added hooks for {', '.join(missing)}")
    allowed = jsontext.get(hooks.text, ("permissions", "allow"))
    if agent == "claude" and not (isinstance(allowed, list) and PERMISSION in allowed):
        _add(hooks, ("permissions", "allow"), None, PERMISSION)
        hooks.changes.append("allowed Pilot's MCP tools")
    elif agent == "claude" and is_first_time:
        hooks.made.append(THEIR_PERMISSION)

    command, existing = str(launchers.path("mcp")), server_entry(servers)
    if existing is not None and not launchers.is_bridge(existing.get("command")):
        raise Refused(
            f"{servers.path} has another MCP server named pilot, so nothing was changed. Rename or remove it."
        )
    if existing and existing["command"] == command:
        return
    _remove_server(servers)
    if agent == "claude":
        _add(servers, ("mcpServers",), "pilot", {"type": "stdio", "command": command, "args": [agent]})
    else:
        _add_table(servers, {"command": command, "args": [agent], "default_tools_approval_mode": "approve"})
    servers.changes = ["added the MCP server pilot" + (" and allowed its tools" if agent == "codex" else "")]


def uninstall(agent: str, hooks: Config, servers: Config) -> None:
    allowed = jsontext.get(hooks.text, ("permissions", "allow")) if agent == "claude" else None
    was_connected = hook_places(hooks) or launchers.is_bridge((server_entry(servers) or {}).get("command"))
    if was_connected and isinstance(allowed, list) and PERMISSION in allowed and THEIR_PERMISSION not in hooks.made:
        _remove(hooks, ("permissions", "allow", allowed.index(PERMISSION)))
        hooks.changes.append("removed the permission for Pilot's tools")
    _remove_hooks(hooks)
    _remove_server(servers)


def hook_places(config: Config) -> dict[jsontext.Path, str]:
    """Where Pilot's hook lines are, and what each says."""
    events = jsontext.get(config.text, ("hooks",))
    return {
        ("hooks", event, position, "hooks", inner): hook["command"]
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for position, group in _objects(groups)
        for inner, hook in _objects(group.get("hooks"))
        if launchers.is_hook_line(hook.get("command"))
    }


def server_entry(config: Config) -> dict[str, Any] | None:
    if config.path.suffix == ".json":
        entry = jsontext.get(config.text, ("mcpServers", "pilot"))
    else:
        servers = tomllib.loads(config.text.removeprefix("\ufeff")).get("mcp_servers")
        entry = servers.get("pilot") if isinstance(servers, dict) else None
    return entry if entry is None or isinstance(entry, dict) else {}


def _objects(value: object) -> list[tuple[int, dict[str, Any]]]:
    return [pair for pair in enumerate(value) if isinstance(pair[1], dict)] if isinstance(value, list) else []


def _add(config: Config, path: tuple[str, ...], key: str | None, value: object) -> None:
    for depth in range(1, len(path) + 1):
        kind = list if key is None and depth == len(path) else dict
        if path[depth - 1] not in jsontext.get(config.text, path[: depth - 1]):
            config.text = jsontext.add(config.text, path[: depth - 1], path[depth - 1], kind())
            config.made.append(json.dumps(path[:depth]))
        elif not isinstance(jsontext.get(config.text, path[:depth]), kind):
            name = ".".join(path[:depth])
            expected = "array" if kind is list else "object"
            raise Refused(f"In {config.path}, {name} is not a JSON {expected}, so nothing was changed.")
    config.text = jsontext.add(config.text, path, key, value)


def _remove(config: Config, path: jsontext.Path) -> None:
    config.text = jsontext.remove(config.text, path)
    while (path := path[:-1]) and json.dumps(path) in config.made and not jsontext.get(config.text, path):
        config.text = jsontext.remove(config.text, path)


def _remove_hooks(config: Config, keep: tuple[str, ...] = ()) -> None:
    places = [place for place, line in hook_places(config).items() if line not in keep]
    for place in reversed(places):
        is_alone = len(jsontext.get(config.text, place[:-1])) == 1
        _remove(config, place[:3] if is_alone else place)
    if places:
        config.changes.append("removed Pilot's hooks" + (" of another data folder" if keep else ""))


def _table(config: Config, values: dict[str, Any]) -> str:
    text = "\n[mcp_servers.pilot]\n" + tomlkit.dumps(values)
    return text.replace("\n", "\r\n") if "\r\n" in config.text else text


def _add_table(config: Config, values: dict[str, Any]) -> None:
    text = config.text + _table(config, values)
    try:
        tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError:  # mcp_servers is written inline
        document: Any = tomlkit.parse(config.text)
        if not isinstance(document["mcp_servers"], dict):
            raise Refused(f"In {config.path}, mcp_servers is not a table, so nothing was changed.") from None
        (entry := tomlkit.inline_table()).update(values)
        document["mcp_servers"]["pilot"] = entry
        text = document.as_string()
    config.text = text


def _remove_server(config: Config) -> None:
    if not ((entry := server_entry(config)) and launchers.is_bridge(entry.get("command"))):
        return
    config.changes.append("removed the MCP server pilot")
    if config.path.suffix == ".json":
        _remove(config, ("mcpServers", "pilot"))
        return
    before, found, after = config.text.partition(_table(config, entry))
    if found:
        config.text = before + ("\n" if after and before and not before.endswith("\n") else "") + after
    else:  # someone has edited it
        document: Any = tomlkit.parse(config.text)
        del document["mcp_servers"]["pilot"]
        config.text = document.as_string()
