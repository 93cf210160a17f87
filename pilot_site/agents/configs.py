"""Pilot's entries in an agent's configuration files. Everything here works on text, and writes nothing."""

import os
from pathlib import Path
from typing import Any

from memories.errors import Refused
from pilot_site.agents import edits, launchers
from pilot_site.agents.claude import PERMISSION as PERMISSION
from pilot_site.agents.claude import THEIR_PERMISSION as THEIR_PERMISSION
from pilot_site.agents.edits import EVENTS as EVENTS
from pilot_site.agents.edits import MAX_BYTES as MAX_BYTES
from pilot_site.agents.edits import Config as Config
from pilot_site.agents.edits import hook_places as hook_places
from pilot_site.agents.edits import read as read
from pilot_site.agents.registry import INTEGRATIONS

SUBAGENT_EVENT = "SubagentStart"
HOOK_SECONDS = 3  # the most that every agent allows at SessionEnd


def paths(agent: str) -> tuple[Path, Path]:
    """Where the hooks go, and where the MCP server does."""
    return INTEGRATIONS[agent].paths(os.environ)


def hook_groups(agent: str) -> dict[str, dict[str, Any]]:
    """Pilot's entry for each event. Those beyond EVENTS are only for hints at errors."""

    def group(line: str) -> dict[str, Any]:
        return {"hooks": [{"type": "command", "command": line, "timeout": HOOK_SECONDS}]}

    groups = {event: group(launchers.hook_line(agent)) for event in (*EVENTS, SUBAGENT_EVENT)}
    after_shell = {"matcher": "Bash"} | group(launchers.shell_hook_line(agent))
    return groups | dict.fromkeys(INTEGRATIONS[agent].shell_events, after_shell)


def missing_events(agent: str, hooks: Config) -> list[str]:
    hooked = {place[1] for place in edits.own_hook_places(hooks)}
    return [event for event in hook_groups(agent) if event not in hooked]


def install(agent: str, hooks: Config, servers: Config) -> None:
    integration, is_first_time = INTEGRATIONS[agent], not hook_places(hooks)
    if missing := missing_events(agent, hooks):
        for event in missing:  # at the end: an approval may be tied to a hook's position
            edits.add(hooks, ("hooks", event), None, hook_groups(agent)[event])
        hooks.changes.append(f"added hooks for {', '.join(missing)}")
    integration.allow_tools(hooks, is_first_time)

    existing = integration.server_entry(servers)
    bridges = launchers.bridges_in(existing)
    if existing is not None and not bridges:
        raise Refused(
            f"{servers.path} has another MCP server named pilot, so nothing was changed. Rename or remove it."
        )
    if (ours := str(launchers.path("mcp"))) not in bridges:
        bridges.insert(0, ours)
    entry = (existing or {}) | launchers.server_command(agent, bridges) | integration.server_extras(servers)
    if entry != existing:
        integration.set_server(servers, entry)
        servers.changes.append(f"{'updated' if existing else 'added'} the MCP server pilot")


def uninstall(agent: str, hooks: Config, servers: Config) -> None:
    """What another Pilot has put there stays."""
    integration, ours = INTEGRATIONS[agent], str(launchers.path("mcp"))
    existing = integration.server_entry(servers) or {}
    bridges = launchers.bridges_in(existing)
    others = [bridge for bridge in bridges if bridge != ours]
    own_hooks = edits.own_hook_places(hooks)
    if (own_hooks or ours in bridges) and not others:
        integration.disallow_tools(hooks)
    for place in reversed(own_hooks):
        is_alone = len(edits.get(hooks, place[:-1])) == 1
        edits.remove(hooks, place[:3] if is_alone else place)
    if own_hooks:
        hooks.changes.append("removed Pilot's hooks")
    if ours in bridges and others:
        integration.set_server(servers, existing | launchers.server_command(agent, others))
        servers.changes.append("left the MCP server pilot to the other data folder")
    elif ours in bridges:
        integration.remove_server(servers)
        servers.changes.append("removed the MCP server pilot")


def server_entry(config: Config) -> dict[str, Any] | None:
    """Of whichever agent has files of this kind."""
    owners = (one for one in INTEGRATIONS.values() if one.paths(os.environ)[1].suffix == config.path.suffix)
    return next(owners).server_entry(config)
