"""Pilot's entries in an agent's configuration files. Everything here works on text, and writes nothing."""

import os
from pathlib import Path
from typing import Any

from memories.lib.errors import Refused
from pilot_site.agents import edits, launchers
from pilot_site.agents.edits import CAPTURE_EVENTS, ConfigFile, hook_places
from pilot_site.agents.registry import INTEGRATIONS

SUBAGENT_EVENT = "SubagentStart"
HOOK_SECONDS = 3  # the most that every agent allows at SessionEnd


def config_paths(agent: str) -> tuple[Path, Path]:
    """Where the hooks go, and where the MCP server does."""
    return INTEGRATIONS[agent].paths(os.environ)


def hook_groups(agent: str) -> dict[str, dict[str, Any]]:
    """Pilot's entry for each event. Those beyond EVENTS are only for hints at errors."""
    groups = {}
    for event in (*CAPTURE_EVENTS, SUBAGENT_EVENT):
        groups[event] = _group(launchers.hook_line(agent))
    for event in INTEGRATIONS[agent].shell_events:
        groups[event] = {"matcher": "Bash"} | _group(launchers.shell_hook_line(agent))
    return groups


def _group(line: str) -> dict[str, Any]:
    hook = {"type": "command", "command": line, "timeout": HOOK_SECONDS}
    return {"hooks": [hook]}


def missing_events(agent: str, hooks: ConfigFile) -> list[str]:
    hooked = {place.event for place in edits.own_hook_places(hooks)}
    return [event for event in hook_groups(agent) if event not in hooked]


def add_entries(agent: str, hooks: ConfigFile, servers: ConfigFile) -> None:
    is_first_time = not hook_places(hooks)
    _add_hooks(agent, hooks)
    INTEGRATIONS[agent].allow_tools(hooks, is_first_time)
    _add_server(agent, servers)


def _add_hooks(agent: str, hooks: ConfigFile) -> None:
    groups = hook_groups(agent)
    missing = missing_events(agent, hooks)
    for event in missing:  # at the end: an approval may be tied to a hook's position
        edits.add_value(hooks, ("hooks", event), None, groups[event])
    if missing:
        hooks.changes.append(f"added hooks for {', '.join(missing)}")


def _add_server(agent: str, servers: ConfigFile) -> None:
    integration = INTEGRATIONS[agent]
    existing = integration.server_entry(servers)
    bridges = launchers.bridges_in(existing)
    if existing is not None and not bridges:
        raise Refused(
            f"{servers.path} has another MCP server named pilot, so nothing was changed. Rename or remove it."
        )
    ours = str(launchers.launcher_path("mcp"))
    if ours not in bridges:
        bridges.insert(0, ours)
    entry = dict(existing or {})
    entry |= launchers.server_command(agent, bridges)
    entry |= integration.server_extras(servers)
    if entry == existing:
        return
    integration.set_server(servers, entry)
    if existing:
        servers.changes.append("updated the MCP server pilot")
    else:
        servers.changes.append("added the MCP server pilot")


def remove_entries(agent: str, hooks: ConfigFile, servers: ConfigFile) -> None:
    """What another Pilot has put there stays."""
    integration = INTEGRATIONS[agent]
    existing = integration.server_entry(servers) or {}
    bridges = launchers.bridges_in(existing)
    ours = str(launchers.launcher_path("mcp"))
    others = [bridge for bridge in bridges if bridge != ours]
    own_hooks = edits.own_hook_places(hooks)
    was_connected = bool(own_hooks) or ours in bridges
    if was_connected and not others:
        integration.disallow_tools(hooks)
    if own_hooks:
        _remove_hooks(hooks, own_hooks)
    if ours not in bridges:
        return
    if others:
        integration.set_server(servers, existing | launchers.server_command(agent, others))
        servers.changes.append("left the MCP server pilot to the other data folder")
    else:
        integration.remove_server(servers)
        servers.changes.append("removed the MCP server pilot")


def _remove_hooks(hooks: ConfigFile, places: list[edits.HookPlace]) -> None:
    for place in reversed(places):  # so that the positions still to come do not move
        group = edits.get_value(hooks, place.group_path)
        if len(group["hooks"]) == 1:
            edits.remove_value(hooks, place.group_path)
        else:
            edits.remove_value(hooks, place)
    hooks.changes.append("removed Pilot's hooks")


def server_entry(config: ConfigFile) -> dict[str, Any] | None:
    """Of whichever agent has files of this kind."""
    for integration in INTEGRATIONS.values():
        _, servers_path = integration.paths(os.environ)
        if servers_path.suffix == config.path.suffix:
            return integration.server_entry(config)
    return None
