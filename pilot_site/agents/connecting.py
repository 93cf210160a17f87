"""`connect` and `disconnect`."""

import json
import shutil
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from capture import providers
from capture.models import Transcript
from memories import files
from memories.errors import Refused
from pilot_site.agents import configs, launchers
from pilot_site.agents.configs import Config

AGENTS = tuple(providers.CLIS)
APPROVAL = "Codex runs no hook until you approve it: start `codex` and accept Pilot's hooks when asked, or use /hooks."


def found() -> list[str]:
    return [agent for agent in AGENTS if shutil.which(agent)]


def is_new(agent: str) -> bool:
    """Not connected, or not with all of today's hooks, and not disconnected on purpose either."""
    return providers.get(agent).allowed and bool(fault(agent) or upgrade_notice(agent))


def connect(agents: list[str]) -> list[str]:
    """Returns what changed. Every file is read and edited before any is written."""
    edited = {agent: _read(agent) for agent in agents}
    for agent, pair in edited.items():
        configs.install(agent, *pair)
    launchers.write()
    notes = _notes()
    for config in (config for pair in edited.values() for config in pair):
        if config.changes:
            note = notes.setdefault(str(config.path), {})
            note["made"] = sorted(set(config.made))
            if not (config.original or "").strip():
                note["blank"] = config.original
    _save_notes(notes)
    report = [line for agent, pair in edited.items() for line in _write(agent, pair, "is connected already")]
    for agent in AGENTS:
        if agent in agents or not (providers.get(agent).environment or fault(agent) == ""):
            providers.allow(agent, agent in agents)
    return report


def disconnect(agents: list[str]) -> list[str]:
    for agent in agents:  # first, so that no evidence goes there even if its files cannot be edited
        providers.allow(agent, False)
        Transcript.objects.filter(session__agent=agent).update(watched_at=None)
    edited = {agent: _read(agent) for agent in agents}
    notes, report = _notes(), []
    for agent, pair in edited.items():
        configs.uninstall(agent, *pair)
        blank = {config.path: note["blank"] for config in pair if "blank" in (note := notes.pop(str(config.path), {}))}
        report += _write(agent, pair, "was not connected", blank)
    _save_notes(notes)
    return report


def _read(agent: str) -> tuple[Config, Config]:
    hooks, servers = map(configs.read, configs.paths(agent))
    for config in (hooks, servers):
        config.made = _notes().get(str(config.path), {}).get("made", [])
    return hooks, servers


def _write(
    agent: str, pair: tuple[Config, Config], otherwise: str, blank: dict[Path, str | None] | None = None
) -> list[str]:
    title, report = providers.CLIS[agent].TITLE, []
    for config in (config for config in pair if config.changes):
        text: str | None = config.text
        if blank and config.path in blank and config.text.strip() in ("", "{}"):
            text = blank[config.path]
        if text is None:
            config.path.unlink()
        else:
            files.write_atomically(config.path.resolve(), text.encode(), 0o600)  # it may be a link into dotfiles
        report.append(f"{title}: {'; '.join(config.changes)} in {config.path}")
    return report or [f"{title} {otherwise}."]


def _notes() -> dict[str, Any]:
    """What `connect` had to create in each file. Never the file's contents, which may hold keys."""
    with suppress(OSError, ValueError):
        return dict(json.loads((settings.DATA_DIR / "connections.json").read_bytes()))
    return {}


def _save_notes(notes: dict[str, Any]) -> None:
    files.write_atomically(settings.DATA_DIR / "connections.json", json.dumps(notes).encode(), 0o600)


def fault(agent: str) -> str:
    """What is missing from an agent's configuration; nothing if it is connected."""
    try:
        hooks, servers = map(configs.read, configs.paths(agent))
    except Refused as refusal:
        return str(refusal)
    if missing := [event for event in configs.missing_events(agent, hooks) if event in configs.EVENTS]:
        has_some = len(missing) < len(configs.EVENTS)
        return f"{hooks.path} has no Pilot hook{' for ' + ', '.join(missing) if has_some else 's'}."
    if (configs.server_entry(servers) or {}).get("command") != str(launchers.path("mcp")):
        return f"{servers.path} does not have Pilot's MCP server."
    return ""


def upgrade_notice(agent: str) -> str:
    """For an agent that an earlier Pilot connected, and that lacks the hooks which have been added since."""
    try:
        missing = configs.missing_events(agent, configs.read(configs.paths(agent)[0]))
    except Refused:
        return ""
    if not missing or set(missing) & set(configs.EVENTS):
        return ""
    title = providers.CLIS[agent].TITLE
    return f"{title} lacks the new hooks, for hints at known errors. `pilot-memory connect {agent}` adds them."


def codex_hooks_are_approved(events: Collection[str] = ()) -> bool:
    """Whether Codex has an approval on record for each hook at its present position: of these events, or of all."""
    hooks, servers = map(configs.read, configs.paths("codex"))
    state = tomllib.loads(servers.text.removeprefix("\ufeff")).get("hooks", {}).get("state", {})
    approved = {
        key.replace("_", "").lower()
        for key, entry in state.items()
        if entry.get("trusted_hash") and entry.get("enabled", True)
    }
    return all(
        any(key.endswith(f"hooks.json:{event}:{group}:{position}".lower()) for key in approved)
        for _, event, group, _, position in configs.hook_places(hooks)
        if event in events or not events
    )
