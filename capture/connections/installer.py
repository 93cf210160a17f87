"""`connect_agents` and `disconnect_agents`."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from django.conf import settings

from capture.connections import checks, config_files, integration, launchers
from capture.connections.config_files import ConfigFile, hook_places
from capture.connections.integration import INTEGRATIONS, Integration
from capture.models import Transcript
from capture.providers import installations
from memories.lib import files
from memories.lib.errors import Refused

# JOINED: Pilot's entries in an agent's configuration files. Everything here works on text, and writes nothing.


def config_paths(agent: str) -> tuple[Path, Path]:
    """Where the hooks go, and where the MCP server does."""
    return INTEGRATIONS[agent].paths(os.environ)


def add_entries(agent: str, hooks: ConfigFile, servers: ConfigFile) -> None:
    is_first_time = not hook_places(hooks)
    _add_hooks(agent, hooks)
    INTEGRATIONS[agent].allow_tools(hooks, is_first_time)
    _add_server(agent, servers)


def _add_hooks(agent: str, hooks: ConfigFile) -> None:
    groups = integration.hook_groups(agent)
    missing = integration.missing_hook_events(agent, hooks)
    for event in missing:  # at the end: an approval may be tied to a hook's position
        config_files.add_value(hooks, ("hooks", event), None, groups[event])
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
    own_hooks = config_files.own_hook_places(hooks)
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


def _remove_hooks(hooks: ConfigFile, places: list[config_files.HookPlace]) -> None:
    for place in reversed(places):  # so that the positions still to come do not move
        group = config_files.get_value(hooks, place.group_path)
        if len(group["hooks"]) == 1:
            config_files.remove_value(hooks, place.group_path)
        else:
            config_files.remove_value(hooks, place)
    hooks.changes.append("removed Pilot's hooks")


def server_entry(config: ConfigFile) -> dict[str, Any] | None:
    """Of whichever agent has files of this kind."""
    for integration in INTEGRATIONS.values():
        _, servers_path = integration.paths(os.environ)
        if servers_path.suffix == config.path.suffix:
            return integration.server_entry(config)
    return None


UNDO_FILE = "connections.json"


class UndoRecord(TypedDict, total=False):
    """What `disconnect_agents` must know to undo `connect_agents` in one file. Never the file's contents, which may hold keys."""

    made: list[str]  # see `Config.made`
    blank: str | None  # only for a file that was missing (None) or had nothing but space in it


UndoRecords = dict[str, UndoRecord]  # by path


@dataclass(frozen=True)
class AgentConfig:
    """An agent's configuration: the file with its hooks, and the one with its MCP servers. It may be one file."""

    agent: Integration
    hooks: ConfigFile
    servers: ConfigFile

    @property
    def configs(self) -> list[ConfigFile]:
        if self.hooks is self.servers:
            return [self.hooks]
        return [self.hooks, self.servers]

    @property
    def edited(self) -> list[ConfigFile]:
        return [config for config in self.configs if config.is_edited]


def connect_agents(agents: list[str]) -> list[str]:
    """Returns what changed. Every file is read and edited before any is written."""
    setups = _read_all(agents)
    for setup in setups:
        add_entries(setup.agent.name, setup.hooks, setup.servers)
    launchers.write_launchers()
    _refuse_read_only(setups)
    _record_undo(_edited(setups))
    _write(_edited(setups), {})
    for name, integration in INTEGRATIONS.items():
        if name in agents:
            installations.connect_home(integration)
        elif not installations.connected_homes(integration) and not checks.is_set_up(name, os.environ):
            installations.disallow_agent(integration)
    return [*_report(setups, "is connected already"), *_other_pilots(setups)]


def disconnect_agents(agents: list[str]) -> list[str]:
    for agent in agents:  # first, so that no evidence goes there even if its files cannot be edited
        _stop_capturing(INTEGRATIONS[agent])
    setups = _read_all(agents)
    for setup in setups:
        remove_entries(setup.agent.name, setup.hooks, setup.servers)
    edited = _edited(setups)
    read_only = [str(config.path) for config in edited if not config_files.is_writable(config.path)]
    if read_only:
        raise Refused(
            f"Nothing more is sent, but no file was changed, since {' and '.join(read_only)} cannot be written. "
            f"Take out the entries that name {launchers.launcher_path('hook').parent} by hand, "
            "then run `pilot-memory disconnect` again."
        )
    notes = _read_undo_records()
    _write(edited, notes)
    for setup in setups:
        for config in setup.configs:
            notes.pop(str(config.path), None)
    _save_undo_records(notes)
    return [*_report(setups, "was not connected"), *_other_homes(agents)]


def _stop_capturing(agent: Integration) -> None:
    """In the home that this process's environment names."""
    installations.disconnect_home(agent)
    watched = Transcript.objects.filter(session__agent=agent.name)
    for other_home in installations.connected_homes(agent):
        watched = watched.exclude(path__startswith=f"{other_home}/")
    watched.update(watched_at=None)


def _read_all(agents: list[str]) -> list[AgentConfig]:
    notes = _read_undo_records()
    setups = []
    for agent in dict.fromkeys(agents):
        hooks_path, servers_path = config_paths(agent)
        by_path = {path: config_files.read_config_file(path) for path in (hooks_path, servers_path)}
        for path, config in by_path.items():
            note = notes.get(str(path), {})
            config.made = note.get("made", [])
        setups.append(AgentConfig(INTEGRATIONS[agent], by_path[hooks_path], by_path[servers_path]))
    return setups


def _edited(setups: list[AgentConfig]) -> list[ConfigFile]:
    edited = []
    for setup in setups:
        edited += setup.edited
    return edited


def _refuse_read_only(setups: list[AgentConfig]) -> None:
    requests = []
    for setup in setups:
        for config in setup.edited:
            if not config_files.is_writable(config.path):
                requests.append(f"{config.path} is read-only. Add this to it:\n\n{_entries_to_paste(setup, config)}")
    if requests:
        raise Refused("\n".join([*requests, "Then run `pilot-memory connect` again. So far, nothing was changed."]))


def _entries_to_paste(setup: AgentConfig, config: ConfigFile) -> str:
    """Pilot's own entries in that file, and none of the user's, which may hold keys."""
    agent = setup.agent
    blanks = {one.path: config_files.blank_config(one.path) for one in setup.configs}
    blank_servers = blanks[setup.servers.path]
    add_entries(agent.name, blanks[setup.hooks.path], blank_servers)
    if config is setup.servers:
        entry = agent.server_entry(config) or {}
        own_keys = {"command", "args", *agent.server_extras(config)}
        own_entry = {key: entry[key] for key in entry if key in own_keys}
        agent.set_server(blank_servers, own_entry)
    return blanks[config.path].text.lstrip()


def _record_undo(edited: list[ConfigFile]) -> None:
    notes = _read_undo_records()
    for config in edited:
        note = notes.setdefault(str(config.path), {})
        note["made"] = sorted(set(config.made))
        if config.original is None or not config.original.strip():
            note["blank"] = config.original
    _save_undo_records(notes)


def _write(edited: list[ConfigFile], notes: UndoRecords) -> None:
    contents = {}
    originals = {}
    for config in edited:
        note = notes.get(str(config.path), {})
        contents[config.path] = _new_content(config, note)
        originals[config.path] = config.content
    config_files.write_all_or_none(contents, originals)


def _new_content(config: ConfigFile, note: UndoRecord) -> bytes | None:
    """A file that is left with nothing in it goes back to what it was before `connect_agents`: blank, or not there."""
    text: str | None = config.text
    if config.text.strip() in ("", "{}"):
        text = note.get("blank", config.text)
    if text is None:
        return None
    return config.encode(text)


def _report(setups: list[AgentConfig], otherwise: str) -> Iterator[str]:
    for setup in setups:
        title = setup.agent.title
        for config in setup.edited:
            changes = "; ".join(config.changes)
            yield f"{title}: {changes} in {config.path}"
        if not setup.edited:
            yield f"{title} {otherwise}."


def _other_pilots(setups: list[AgentConfig]) -> Iterator[str]:
    data_folders = set()
    for setup in setups:
        entry = setup.agent.server_entry(setup.servers)
        for bridge in launchers.bridges_in(entry):
            data_folders.add(Path(bridge).parent.parent)
    for folder in sorted(data_folders - {settings.DATA_DIR}):
        yield (
            f"The Pilot in {folder} stays connected too, as one in a container or on its host should. "
            f"If it is one that you have left: `PILOT_MEMORY_DATA_DIR={folder} pilot-memory disconnect`."
        )


def _other_homes(agents: list[str]) -> Iterator[str]:
    for name in agents:
        agent = INTEGRATIONS[name]
        for home in installations.connected_homes(agent):
            yield f"{agent.title} is still connected in {home}. To undo that too, set {agent.home_variable} to it."


def _read_undo_records() -> UndoRecords:
    try:
        notes = json.loads((settings.DATA_DIR / UNDO_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return notes if isinstance(notes, dict) else {}


def _save_undo_records(notes: UndoRecords) -> None:
    files.write_atomically(settings.DATA_DIR / UNDO_FILE, json.dumps(notes).encode(), 0o600)
