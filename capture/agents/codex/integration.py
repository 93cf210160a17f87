"""Where Codex's configuration is, how Pilot is added to it, and whether Codex has approved Pilot's hooks."""

import json
import os
import subprocess
import threading
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import tomlkit
from django.conf import settings

from capture.agents.codex.accounts import API_KEY, HOME_NAME, HOME_VARIABLE, provider_definitions, read_config
from capture.agents.codex.notes import CodexNotes
from capture.agents.codex.provider import CodexCli
from capture.agents.codex.transcript import CodexReader
from capture.connections import config_files, launchers
from capture.connections.config_files import CAPTURE_EVENTS, ConfigFile
from capture.connections.integration import (
    ASK_ADMINISTRATOR,
    SERVER_NAME,
    Integration,
    Obstacle,
    hooks_off_obstacle,
    lists_pilot_hook,
    managed_hooks_obstacle,
)
from capture.providers import installations
from capture.providers.interface import NETWORK_VARIABLES
from capture.registry import Environment
from capture.transcripts.reader import as_dict, as_dicts, as_text
from memories.lib.errors import Refused
from memories.system import process_control

APPROVAL_REMEDY = (
    "Codex runs no hook until you approve it: start `codex` and accept Pilot's hooks when asked, or use /hooks."
)
# They say where the search model is kept, and where it comes from.
MODEL_VARIABLES = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "XDG_CACHE_HOME")
ALWAYS_LOADED = "omit_tools_from"  # with "deferred", the tools are in the first request
MANAGED_FOLDER = Path("/etc/codex")
APP_SERVER_SECONDS = 15
MAX_LINE_BYTES = 8 << 20


class Codex(Integration):
    name = "codex"
    title = "Codex"
    home_variable = HOME_VARIABLE
    home_name = HOME_NAME
    reader = CodexReader
    notes = CodexNotes
    provider = CodexCli()
    shell_events = ("PostToolUse",)

    def config_paths(self, environment: Environment) -> tuple[Path, Path]:
        home = self.home(environment)
        return home / "hooks.json", home / "config.toml"

    def server_entry(self, servers: ConfigFile) -> dict[str, Any] | None:
        entry = as_dict(servers.parsed().get("mcp_servers")).get(SERVER_NAME)
        return None if entry is None else as_dict(entry)

    def server_extras(self, servers: ConfigFile) -> dict[str, Any]:
        """List the account's variables, since Codex gives an MCP server only those that its entry names."""
        needed = [self.home_variable, *NETWORK_VARIABLES, *MODEL_VARIABLES, "CODEX_CA_CERTIFICATE", API_KEY]
        for definition in provider_definitions(servers.parsed()).values():
            needed.append(as_dict(definition).get("env_key", ""))
        entry = self.server_entry(servers) or {}
        variables = list(entry.get("env_vars", []))
        for name in needed:
            if name and name not in variables:
                variables.append(name)
        return {
            "default_tools_approval_mode": entry.get("default_tools_approval_mode", "approve"),
            ALWAYS_LOADED: entry.get(ALWAYS_LOADED, ["deferred"]),
            "env_vars": variables,
        }

    def is_server_outdated(self, servers_path: Path) -> bool:
        entry = self.server_entry(config_files.read_config_file(servers_path)) or {}
        return bool(launchers.bridges_in(entry)) and ALWAYS_LOADED not in entry

    def add_server(self, servers: ConfigFile, entry: dict[str, Any]) -> None:
        text = servers.text + _server_table(servers, entry)
        try:
            tomllib.loads(text)
        except ValueError:  # mcp_servers is written inline, so no table can be added to it
            text = _with_inline_entry(servers, entry)
        servers.text = text

    def remove_server(self, servers: ConfigFile) -> None:
        as_written = _server_table(servers, self.server_entry(servers) or {})
        before, unchanged, after = servers.text.partition(as_written)
        if not unchanged:  # someone has edited the table, so it cannot be cut out as text
            document: Any = tomlkit.parse(servers.text)
            del document["mcp_servers"][SERVER_NAME]
            servers.text = document.as_string()
            return
        if before and after and not before.endswith("\n"):
            before += _newline(servers)
        servers.text = before + after

    def hook_obstacles(self, environment: Environment, folder: Path) -> Iterator[Obstacle]:
        yield from _managed_obstacles()
        hooks_path, config_path = self.config_paths(environment)
        for path in dict.fromkeys([folder / ".codex/config.toml", config_path]):
            if _turns_hooks_off(read_config(path)):
                yield hooks_off_obstacle(path, "Take `hooks = false` out of its [features].")

        unapproved = _unapproved_events(hooks_path, config_path)
        if unapproved.intersection(CAPTURE_EVENTS):
            yield Obstacle("Its hooks are not approved, so nothing is captured.", APPROVAL_REMEDY)
            return
        if unapproved:
            finding = "Its new hooks are not approved, so it gets no hint at an error or a file."
            yield Obstacle(finding, APPROVAL_REMEDY, is_fatal=False)
            return

        # An approval stays in the configuration after a change to the hook has revoked it, so only Codex can tell.
        program = installations.find_program(self)
        untrusted = _untrusted_events(program, self.home(environment), folder) if program else None
        if untrusted is None:
            finding = "Codex could not be asked whether it trusts its hooks."
            yield Obstacle(finding, "Look at /hooks in it.", is_fatal=False)
        elif untrusted:
            finding = "Its hooks have changed since they were approved, so they do not run."
            is_fatal = any(event.lower() in untrusted for event in CAPTURE_EVENTS)
            yield Obstacle(finding, APPROVAL_REMEDY, is_fatal)


def _server_table(config: ConfigFile, entry: dict[str, Any]) -> str:
    """Return the text that `connect` appends to config.toml, with the file's own line ends."""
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


def _managed_obstacles() -> Iterator[Obstacle]:
    """Yield each reason why an administrator's settings stop Pilot's hooks."""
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


def _unapproved_events(hooks_path: Path, config_path: Path) -> set[str]:
    """Return the events at which Pilot's hook has no approval on record for its present position in the file."""
    hooks = config_files.read_config_file(hooks_path)
    config = config_files.read_config_file(config_path).parsed()
    approvals = []
    for key, state in as_dict(as_dict(config.get("hooks")).get("state")).items():
        if as_dict(state).get("trusted_hash") and state.get("enabled", True):
            approvals.append(key.replace("_", "").lower())  # these keys spell events in snake case
    unapproved = set()
    for place in config_files.own_hook_places(hooks):
        ending = f"hooks.json:{place.event}:{place.group}:{place.position}".lower()
        if not any(key.endswith(ending) for key in approvals):
            unapproved.add(place.event)
    return unapproved


def _untrusted_events(program: str, home: Path, folder: Path) -> set[str] | None:
    """Return the events, in lower case, at which Codex will not run Pilot's hook, or None if it does not say."""
    try:
        answer = _list_hooks(program, home, folder)
    except (OSError, ValueError):
        return None
    pilot_hooks = []
    for listing in as_dicts(answer.get("data")):
        for hook in as_dicts(listing.get("hooks")):
            if launchers.launcher_path("hook").name in as_text(hook.get("command")):
                pilot_hooks.append(hook)
    if not pilot_hooks:
        return None
    events = set()
    for hook in pilot_hooks:
        if hook.get("trustStatus") not in ("trusted", "managed") or hook.get("enabled") is False:
            events.add(as_text(hook.get("eventName")).lower())
    return events


def _list_hooks(program: str, home: Path, folder: Path) -> dict[str, Any]:
    """Start `codex app-server`, and return its answer to `hooks/list` for a folder."""
    with process_control.start_in_group(
        [program, "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, HOME_VARIABLE: str(home)},
    ) as server:
        assert server.stdin and server.stdout
        deadline = threading.Timer(APP_SERVER_SECONDS, process_control.kill_group, [server.pid])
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
            process_control.kill_group(server.pid)


def _send(pipe: IO[bytes], message: dict[str, Any]) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.flush()


def _read_result(pipe: IO[bytes], request_id: int) -> dict[str, Any]:
    """Return the result of one request. Raise ValueError if the server ends without giving it."""
    while True:
        message = as_dict(json.loads(pipe.readline(MAX_LINE_BYTES)))
        if message.get("id") == request_id:
            return as_dict(message.get("result"))
