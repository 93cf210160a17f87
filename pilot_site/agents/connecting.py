"""`connect_agents` and `disconnect_agents`."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from django.conf import settings

from capture.models import Transcript
from capture.providers import installations
from capture.registry import Environment
from memories.lib import files
from memories.lib.errors import Refused
from pilot_site.agents import configs, edits, launchers, writing
from pilot_site.agents.base import Integration
from pilot_site.agents.edits import ConfigFile
from pilot_site.agents.registry import INTEGRATIONS

AGENTS = INTEGRATIONS.keys()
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


def found() -> list[str]:
    return [name for name, agent in INTEGRATIONS.items() if is_installed(agent)]


def is_installed(agent: Integration) -> bool:
    """Its program can be found, or it has left transcripts."""
    if shutil.which(agent.name) or installations.find_program(agent):
        return True
    return any(agent.reader.history(agent.home(os.environ)))


def is_new(agent: str) -> bool:
    """Not connected, or not with all of today's hooks, and not disconnected on purpose either."""
    if not installations.get_provider(agent).allowed:
        return False
    return not _is_set_up(agent, os.environ) or _lacks_new_hooks(agent)


def connect_agents(agents: list[str]) -> list[str]:
    """Returns what changed. Every file is read and edited before any is written."""
    setups = _read_all(agents)
    for setup in setups:
        configs.add_entries(setup.agent.name, setup.hooks, setup.servers)
    launchers.write_launchers()
    _refuse_read_only(setups)
    _record_undo(_edited(setups))
    _write(_edited(setups), {})
    for name, integration in INTEGRATIONS.items():
        if name in agents:
            installations.connect_home(integration)
        elif not installations.connected_homes(integration) and not _is_set_up(name, os.environ):
            installations.disallow_agent(integration)
    return [*_report(setups, "is connected already"), *_other_pilots(setups)]


def disconnect_agents(agents: list[str]) -> list[str]:
    for agent in agents:  # first, so that no evidence goes there even if its files cannot be edited
        _stop_capturing(INTEGRATIONS[agent])
    setups = _read_all(agents)
    for setup in setups:
        configs.remove_entries(setup.agent.name, setup.hooks, setup.servers)
    edited = _edited(setups)
    read_only = [str(config.path) for config in edited if not writing.is_writable(config.path)]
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
        hooks_path, servers_path = configs.config_paths(agent)
        by_path = {path: edits.read_config_file(path) for path in (hooks_path, servers_path)}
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
            if not writing.is_writable(config.path):
                requests.append(f"{config.path} is read-only. Add this to it:\n\n{_entries_to_paste(setup, config)}")
    if requests:
        raise Refused("\n".join([*requests, "Then run `pilot-memory connect` again. So far, nothing was changed."]))


def _entries_to_paste(setup: AgentConfig, config: ConfigFile) -> str:
    """Pilot's own entries in that file, and none of the user's, which may hold keys."""
    agent = setup.agent
    blanks = {one.path: edits.blank_config(one.path) for one in setup.configs}
    blank_servers = blanks[setup.servers.path]
    configs.add_entries(agent.name, blanks[setup.hooks.path], blank_servers)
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
    writing.write_all_or_none(contents, originals)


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


def _check(agent: str, surroundings: Environment) -> None:
    """Raises Refused, with what is missing from the agent's configuration."""
    integration = INTEGRATIONS[agent]
    hooks, servers = map(edits.read_config_file, integration.paths(surroundings))
    missing = [event for event in configs.missing_events(agent, hooks) if event in edits.CAPTURE_EVENTS]
    if len(missing) == len(edits.CAPTURE_EVENTS):
        raise Refused(f"{hooks.path} has no Pilot hooks.")
    if missing:
        raise Refused(f"{hooks.path} has no Pilot hook for {', '.join(missing)}.")
    bridges = launchers.bridges_in(integration.server_entry(servers))
    if str(launchers.launcher_path("mcp")) not in bridges:
        raise Refused(f"{servers.path} does not have Pilot's MCP server.")


def _is_set_up(agent: str, surroundings: Environment) -> bool:
    try:
        _check(agent, surroundings)
    except Refused:
        return False
    return True


def fault(agent: str, surroundings: Environment | None = None) -> str:
    """What is missing from an agent's configuration; nothing if it is connected."""
    if surroundings is None:
        surroundings = os.environ
    try:
        _check(agent, surroundings)
    except Refused as refusal:
        return str(refusal)
    return ""


def is_connected(agent: str) -> bool:
    """In any of its homes, whichever this process's environment names."""
    known = installations.known_homes(INTEGRATIONS[agent])
    return any(_is_set_up(agent, noted) for noted in known.values())


def _lacks_new_hooks(agent: str) -> bool:
    """An earlier Pilot connected it, and hooks have been added since."""
    integration = INTEGRATIONS[agent]
    for noted in installations.known_homes(integration).values():
        hooks_path, _ = integration.paths(noted)
        try:
            missing = set(configs.missing_events(agent, edits.read_config_file(hooks_path)))
        except Refused:
            continue
        if missing and missing.isdisjoint(edits.CAPTURE_EVENTS):
            return True
    return False


def upgrade_notice(agent: str) -> str:
    if not _lacks_new_hooks(agent):
        return ""
    title = INTEGRATIONS[agent].title
    return f"{title} lacks the new hooks, for hints at known errors. `pilot-memory connect {agent}` adds them."
