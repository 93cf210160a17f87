"""`connect` and `disconnect`."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from capture import providers
from capture.agents import Surroundings
from capture.models import Transcript
from capture.providers import homes, programs
from memories import files
from memories.errors import Refused
from pilot_site.agents import configs, edits, launchers, writing
from pilot_site.agents.base import Integration
from pilot_site.agents.codex import APPROVAL as APPROVAL
from pilot_site.agents.codex import codex_hooks_are_approved as codex_hooks_are_approved
from pilot_site.agents.edits import Config
from pilot_site.agents.registry import INTEGRATIONS

AGENTS = INTEGRATIONS.keys()
Pair = tuple[Config, Config]  # the file with the hooks, and the one with the MCP server


def found() -> list[str]:
    return [name for name, agent in INTEGRATIONS.items() if is_installed(agent)]


def is_installed(agent: Integration) -> bool:
    """Its program can be found, or it has left transcripts."""
    has_history = any(agent.reader.history(agent.home(os.environ)))
    return bool(shutil.which(agent.name) or programs.find(agent) or has_history)


def is_new(agent: str) -> bool:
    """Not connected, or not with all of today's hooks, and not disconnected on purpose either."""
    return providers.get(agent).allowed and bool(fault(agent) or upgrade_notice(agent))


def connect(agents: list[str]) -> list[str]:
    """Returns what changed. Every file is read and edited before any is written."""
    edited = {agent: _read(agent) for agent in agents}
    for agent, pair in edited.items():
        configs.install(agent, *pair)
    launchers.write()
    if stuck := [(agent, one) for agent, one in _changed(edited) if not writing.is_writable(one.path)]:
        by_hand = [f"{one.path} is read-only. Add this to it:\n\n{_by_hand(agent, one)}" for agent, one in stuck]
        raise Refused("\n".join([*by_hand, "Then run `pilot-memory connect` again. So far, nothing was changed."]))
    notes = _notes()
    for _, config in _changed(edited):
        note = notes.setdefault(str(config.path), {})
        note["made"] = sorted(set(config.made))
        if not (config.original or "").strip():
            note["blank"] = config.original
    _save_notes(notes)
    _write(edited, {})
    for name, integration in INTEGRATIONS.items():
        if name in agents:
            homes.connect(integration)
        elif not (homes.connected(integration) or fault(name) == ""):
            homes.leave_out(integration)
    return [*_report(edited, "is connected already"), *_other_pilots(edited)]


def disconnect(agents: list[str]) -> list[str]:
    for agent in agents:  # first, so that no evidence goes there even if its files cannot be edited
        homes.disconnect(INTEGRATIONS[agent])
        watched = Transcript.objects.filter(session__agent=agent)
        for other_home in homes.connected(INTEGRATIONS[agent]):
            watched = watched.exclude(path__startswith=f"{other_home}/")
        watched.update(watched_at=None)
    edited = {agent: _read(agent) for agent in agents}
    for agent, pair in edited.items():
        configs.uninstall(agent, *pair)
    if stuck := [str(config.path) for _, config in _changed(edited) if not writing.is_writable(config.path)]:
        raise Refused(
            f"Nothing more is sent, but no file was changed, since {' and '.join(stuck)} cannot be written. Take out "
            f"the entries that name {launchers.path('hook').parent} by hand, then run `pilot-memory disconnect` again."
        )
    notes = _notes()
    own_notes = {config.path: notes.pop(str(config.path), {}) for pair in edited.values() for config in _distinct(pair)}
    _write(edited, {path: note["blank"] for path, note in own_notes.items() if "blank" in note})
    _save_notes(notes)
    return [*_report(edited, "was not connected"), *_other_homes(agents)]


def _read(agent: str) -> Pair:
    hooks_path, servers_path = configs.paths(agent)
    read = {path: edits.read(path) for path in (hooks_path, servers_path)}
    for config in read.values():
        config.made = _notes().get(str(config.path), {}).get("made", [])
    return read[hooks_path], read[servers_path]


def _distinct(pair: Pair) -> list[Config]:
    return list({config.path: config for config in pair}.values())


def _changed(edited: dict[str, Pair]) -> list[tuple[str, Config]]:
    return [(agent, config) for agent, pair in edited.items() for config in _distinct(pair) if config.changes]


def _by_hand(agent: str, config: Config) -> str:
    """Pilot's own entries in that file, and none of the user's, which may hold keys."""
    integration, (hooks_path, servers_path) = INTEGRATIONS[agent], configs.paths(agent)
    blanks = {path: edits.blank(path) for path in (hooks_path, servers_path)}
    configs.install(agent, blanks[hooks_path], blanks[servers_path])
    if config.path == servers_path:
        entry = integration.server_entry(config) or {}
        own = {"command", "args", *integration.server_extras(config)}
        integration.set_server(blanks[servers_path], {key: value for key, value in entry.items() if key in own})
    return blanks[config.path].text.lstrip()


def _write(edited: dict[str, Pair], blanks: dict[Path, str | None]) -> None:
    """A file that is left with nothing in it goes back to what `blanks` has for it."""
    changed = [config for _, config in _changed(edited)]
    texts = {
        config.path: blanks.get(config.path, config.text) if config.text.strip() in ("", "{}") else config.text
        for config in changed
    }
    writing.write_all(texts, originals={config.path: config.original for config in changed})


def _report(edited: dict[str, Pair], otherwise: str) -> Iterator[str]:
    for agent, pair in edited.items():
        title = INTEGRATIONS[agent].title
        changes = [f"{title}: {'; '.join(one.changes)} in {one.path}" for one in _distinct(pair) if one.changes]
        yield from changes or [f"{title} {otherwise}."]


def _other_pilots(edited: dict[str, Pair]) -> Iterator[str]:
    entries = [INTEGRATIONS[agent].server_entry(servers) for agent, (_, servers) in edited.items()]
    folders = {Path(bridge).parent.parent for entry in entries for bridge in launchers.bridges_in(entry)}
    for folder in sorted(folders - {settings.DATA_DIR}):
        yield (
            f"The Pilot in {folder} stays connected too, as one in a container or on its host should. "
            f"If it is one that you have left: `PILOT_MEMORY_DATA_DIR={folder} pilot-memory disconnect`."
        )


def _other_homes(agents: list[str]) -> Iterator[str]:
    for agent in map(INTEGRATIONS.__getitem__, agents):
        for home in homes.connected(agent):
            yield f"{agent.title} is still connected in {home}. To undo that too, set {agent.home_variable} to it."


def _notes() -> dict[str, Any]:
    """What `connect` had to create in each file. Never the file's contents, which may hold keys."""
    with suppress(OSError, ValueError):
        return dict(json.loads((settings.DATA_DIR / "connections.json").read_bytes()))
    return {}


def _save_notes(notes: dict[str, Any]) -> None:
    files.write_atomically(settings.DATA_DIR / "connections.json", json.dumps(notes).encode(), 0o600)


def fault(agent: str, surroundings: Surroundings | None = None) -> str:
    """What is missing from an agent's configuration; nothing if it is connected."""
    integration = INTEGRATIONS[agent]
    try:
        hooks, servers = map(edits.read, integration.paths(os.environ if surroundings is None else surroundings))
    except Refused as refusal:
        return str(refusal)
    if missing := [event for event in configs.missing_events(agent, hooks) if event in configs.EVENTS]:
        has_some = len(missing) < len(configs.EVENTS)
        return f"{hooks.path} has no Pilot hook{' for ' + ', '.join(missing) if has_some else 's'}."
    if str(launchers.path("mcp")) not in launchers.bridges_in(integration.server_entry(servers)):
        return f"{servers.path} does not have Pilot's MCP server."
    return ""


def is_connected(agent: str) -> bool:
    """In any of its homes, whichever this process's environment names."""
    return any(not fault(agent, noted) for noted in homes.known(INTEGRATIONS[agent]).values())


def upgrade_notice(agent: str) -> str:
    """For an agent that an earlier Pilot connected, and that lacks the hooks which have been added since."""
    integration = INTEGRATIONS[agent]
    for noted in homes.known(integration).values():
        with suppress(Refused):
            missing = configs.missing_events(agent, edits.read(integration.paths(noted)[0]))
            if missing and not set(missing) & set(configs.EVENTS):
                lack = f"{integration.title} lacks the new hooks, for hints at known errors."
                return f"{lack} `pilot-memory connect {agent}` adds them."
    return ""
