"""Connecting Codex."""

import json
import os
import signal
import subprocess
import threading
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import tomlkit
from django.conf import settings

from capture.agents.codex import provider as codex_provider
from capture.agents.codex.accounts import API_KEY, read_config
from capture.agents.codex.notes import CodexNotes
from capture.agents.codex.transcript import CodexReader
from capture.connections import config_files, launchers
from capture.connections.config_files import ConfigFile
from capture.connections.integration import (
    ASK_ADMINISTRATOR,
    SERVER_NAME,
    Integration,
    Obstacle,
    as_server_entry,
    hooks_off_obstacle,
    lists_pilot_hook,
    managed_hooks_obstacle,
)
from capture.providers import installations
from capture.providers.interface import NETWORK_VARIABLES
from capture.registry import Environment
from capture.transcripts.reader import as_dict, as_dicts, as_text
from memories.lib.errors import Refused

# JOINED: Asking Codex which hooks it will run. An approval stays in its configuration after a change has revoked it.

APP_SERVER_SECONDS = 15
MAX_LINE_BYTES = 8 << 20


def untrusted_events(program: str, environment: dict[str, str], folder: Path) -> set[str] | None:
    """The events, in lower case, at which Codex will not run Pilot's hook. None if Codex does not say."""
    try:
        answer = _list_hooks(program, environment, folder)
    except (OSError, ValueError):
        return None
    ours = []
    for listing in as_dicts(answer.get("data")):
        for hook in as_dicts(listing.get("hooks")):
            if launchers.launcher_path("hook").name in as_text(hook.get("command")):
                ours.append(hook)
    if not ours:
        return None
    events = set()
    for hook in ours:
        if hook.get("trustStatus") not in ("trusted", "managed") or hook.get("enabled") is False:
            events.add(as_text(hook.get("eventName")).lower())
    return events


def _list_hooks(program: str, environment: dict[str, str], folder: Path) -> dict[str, Any]:
    with subprocess.Popen(
        [program, "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        process_group=0,
    ) as server:
        assert server.stdin and server.stdout
        deadline = threading.Timer(APP_SERVER_SECONDS, _kill_group, [server.pid])
        deadline.start()
        try:
            client = {"name": "pilot-memory", "version": settings.VERSION}
            _send(server.stdin, {"id": 1, "method": "initialize", "params": {"clientInfo": client}})
            _read_result(server.stdout, 1)
            _send(server.stdin, {"method": "initialized"})
            _send(server.stdin, {"id": 2, "method": "hooks/list", "params": {"cwds": [str(folder)]}})
            return _read_result(server.stdout, 2)
        finally:
            deadline.cancel()
            _kill_group(server.pid)


def _send(pipe: IO[bytes], message: dict[str, Any]) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.flush()


def _read_result(pipe: IO[bytes], request_id: int) -> dict[str, Any]:
    """Raises ValueError if the server ends without one."""
    while True:
        message = as_dict(json.loads(pipe.readline(MAX_LINE_BYTES)))
        if message.get("id") == request_id:
            return as_dict(message.get("result"))


def _kill_group(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)


APPROVAL_REMEDY = (
    "Codex runs no hook until you approve it: start `codex` and accept Pilot's hooks when asked, or use /hooks."
)
MANAGED_FOLDER = Path("/etc/codex")


class Codex(Integration):
    name = "codex"
    title = codex_provider.TITLE
    home_variable = codex_provider.HOME_VARIABLE
    home_name = ".codex"
    reader = CodexReader
    notes = CodexNotes
    provider = codex_provider
    shell_events = ("PostToolUse",)

    def paths(self, surroundings: Environment) -> tuple[Path, Path]:
        home = self.home(surroundings)
        return home / "hooks.json", home / "config.toml"

    def server_entry(self, servers: ConfigFile) -> dict[str, Any] | None:
        entries = as_dict(servers.parsed().get("mcp_servers"))
        return as_server_entry(entries.get(SERVER_NAME))

    def server_extras(self, servers: ConfigFile) -> dict[str, Any]:
        """Codex gives an MCP server only the variables that its entry names."""
        entry = self.server_entry(servers) or {}
        variables = list(entry.get("env_vars", []))
        for name in [
            self.home_variable,
            *NETWORK_VARIABLES,
            "CODEX_CA_CERTIFICATE",
            API_KEY,
            *_providers_keys(servers),
        ]:
            if name not in variables:
                variables.append(name)
        return {
            "default_tools_approval_mode": entry.get("default_tools_approval_mode", "approve"),
            "env_vars": variables,
        }

    def set_server(self, servers: ConfigFile, entry: dict[str, Any]) -> None:
        if self.server_entry(servers) is not None:
            self.remove_server(servers)
        text = servers.text + _table(servers, entry)
        try:
            tomllib.loads(text)
        except ValueError:  # mcp_servers is written inline, so no table can be added to it
            text = _with_inline_entry(servers, entry)
        servers.text = text

    def remove_server(self, servers: ConfigFile) -> None:
        as_written = _table(servers, self.server_entry(servers) or {})
        before, found, after = servers.text.partition(as_written)
        if not found:  # someone has edited it
            document: Any = tomlkit.parse(servers.text)
            del document["mcp_servers"][SERVER_NAME]
            servers.text = document.as_string()
            return
        if before and after and not before.endswith("\n"):
            before += _newline(servers)
        servers.text = before + after

    def hook_obstacles(self, surroundings: Environment, folder: Path) -> Iterator[Obstacle]:
        yield from _managed_obstacles()
        _, users_config = self.paths(surroundings)
        for path in dict.fromkeys([folder / ".codex/config.toml", users_config]):
            if _turns_hooks_off(read_config(path)):
                yield hooks_off_obstacle(path, "Take `hooks = false` out of its [features].")
        if not self.are_hooks_approved(surroundings, config_files.CAPTURE_EVENTS):
            yield Obstacle("Its hooks are not approved, so nothing is captured.", APPROVAL_REMEDY)
        elif not self.are_hooks_approved(surroundings):
            yield Obstacle(
                "Its new hooks are not approved, so it gets no hint at an error.", APPROVAL_REMEDY, is_fatal=False
            )
        else:
            yield from self._revoked_approvals(surroundings, folder)

    def _revoked_approvals(self, surroundings: Environment, folder: Path) -> Iterator[Obstacle]:
        program = installations.find_program(self)
        events = None
        if program:
            environment = {**os.environ, self.home_variable: str(self.home(surroundings))}
            events = untrusted_events(program, environment, folder)
        if events is None:
            yield Obstacle("Codex could not be asked whether it trusts its hooks.", "Look at /hooks in it.", False)
        elif events:
            is_fatal = any(event.lower() in events for event in config_files.CAPTURE_EVENTS)
            yield Obstacle(
                "Its hooks have changed since they were approved, so they do not run.", APPROVAL_REMEDY, is_fatal
            )

    def are_hooks_approved(self, surroundings: Environment, events: Collection[str] = ()) -> bool:
        """Whether Codex has an approval on record for each hook at its present position: of these events, or of all."""
        hooks, servers = map(config_files.read_config_file, self.paths(surroundings))
        approvals = _approvals(servers)
        for place in config_files.own_hook_places(hooks):
            if events and place.event not in events:
                continue
            ending = f"hooks.json:{place.event}:{place.group}:{place.position}".lower()
            if not any(key.endswith(ending) for key in approvals):
                return False
        return True


def codex_hooks_are_approved(events: Collection[str] = ()) -> bool:
    return Codex().are_hooks_approved(os.environ, events)


def _approvals(config: ConfigFile) -> list[str]:
    """The keys of the approved hooks. Codex spells events in snake case there, so case and underscores are dropped."""
    hooks = as_dict(config.parsed().get("hooks"))
    keys = []
    for key, state in as_dict(hooks.get("state")).items():
        if as_dict(state).get("trusted_hash") and state.get("enabled", True):
            keys.append(key.replace("_", "").lower())
    return keys


def _providers_keys(config: ConfigFile) -> Iterator[str]:
    """The variables that hold the keys of the user's own model providers."""
    definitions = as_dict(config.parsed().get("model_providers"))
    for definition in definitions.values():
        variable = as_dict(definition).get("env_key")
        if variable:
            yield variable


def _managed_obstacles() -> Iterator[Obstacle]:
    for name in ("requirements.toml", "managed_config.toml"):
        path = MANAGED_FOLDER / name
        managed = read_config(path)
        if managed.get("allow_managed_hooks_only") and not lists_pilot_hook(managed):
            yield managed_hooks_obstacle(path)
        if _turns_hooks_off(managed):
            yield hooks_off_obstacle(path, ASK_ADMINISTRATOR)


def _turns_hooks_off(config: dict[str, Any]) -> bool:
    features = as_dict(config.get("features"))
    by_older_name = features.get("codex_hooks")
    return features.get("hooks", by_older_name) is False


def _table(config: ConfigFile, entry: dict[str, Any]) -> str:
    text = "\n" + tomlkit.dumps({"mcp_servers": {SERVER_NAME: entry}})
    return text.replace("\n", _newline(config))


def _newline(config: ConfigFile) -> str:
    return "\r\n" if "\r\n" in config.text else "\n"


def _with_inline_entry(config: ConfigFile, entry: dict[str, Any]) -> str:
    document: Any = tomlkit.parse(config.text)
    if not isinstance(document["mcp_servers"], dict):
        raise Refused(f"In {config.path}, mcp_servers is not a table, so nothing was changed.")
    inline = tomlkit.inline_table()
    inline.update(entry)
    document["mcp_servers"][SERVER_NAME] = inline
    return str(document.as_string())
