"""Connecting Codex."""

import os
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from capture.agents import Surroundings
from capture.providers import codex
from capture.providers.codex_accounts import KEY, read_config
from capture.providers.interface import NETWORK
from capture.transcripts.codex import CodexReader
from capture.transcripts.reader import mapping
from memories.errors import Refused
from pilot_site.agents import edits
from pilot_site.agents.base import ASK_ADMINISTRATOR, SERVER_NAME, Integration, Obstacle
from pilot_site.agents.codex_notes import CodexNotes
from pilot_site.agents.edits import Config

APPROVAL = "Codex runs no hook until you approve it: start `codex` and accept Pilot's hooks when asked, or use /hooks."
MANAGED_FOLDER = Path("/etc/codex")


class Codex(Integration):
    name = "codex"
    title = codex.TITLE
    home_variable = codex.HOME_VARIABLE
    home_name = ".codex"
    reader = CodexReader
    notes = CodexNotes
    provider = codex
    shell_events = ("PostToolUse",)

    def paths(self, surroundings: Surroundings) -> tuple[Path, Path]:
        home = self.home(surroundings)
        return home / "hooks.json", home / "config.toml"

    def server_entry(self, servers: Config) -> dict[str, Any] | None:
        entry = mapping(servers.parsed().get("mcp_servers")).get(SERVER_NAME)
        return entry if entry is None or isinstance(entry, dict) else {}

    def server_extras(self, servers: Config) -> dict[str, Any]:
        """Codex gives an MCP server only the variables that its entry names."""
        entry = self.server_entry(servers) or {}
        definitions = mapping(servers.parsed().get("model_providers")).values()
        keys = [key for definition in definitions if (key := mapping(definition).get("env_key"))]
        theirs = entry.get("env_vars", [])
        wanted = dict.fromkeys([self.home_variable, *NETWORK, "CODEX_CA_CERTIFICATE", KEY, *keys])
        return {
            "default_tools_approval_mode": entry.get("default_tools_approval_mode", "approve"),
            "env_vars": [*theirs, *(name for name in wanted if name not in theirs)],
        }

    def set_server(self, servers: Config, entry: dict[str, Any]) -> None:
        if self.server_entry(servers) is not None:
            self.remove_server(servers)
        text = servers.text + _table(servers, entry)
        try:
            tomllib.loads(text.removeprefix("\ufeff"))
        except ValueError:  # mcp_servers is written inline
            document: Any = tomlkit.parse(servers.text)
            if not isinstance(document["mcp_servers"], dict):
                raise Refused(f"In {servers.path}, mcp_servers is not a table, so nothing was changed.") from None
            inline = tomlkit.inline_table()
            inline.update(entry)
            document["mcp_servers"][SERVER_NAME] = inline
            text = document.as_string()
        servers.text = text

    def remove_server(self, servers: Config) -> None:
        before, found, after = servers.text.partition(_table(servers, self.server_entry(servers) or {}))
        if found:
            needs_newline = after and before and not before.endswith("\n")
            servers.text = before + ("\n" if needs_newline else "") + after
        else:  # someone has edited it
            document: Any = tomlkit.parse(servers.text)
            del document["mcp_servers"][SERVER_NAME]
            servers.text = document.as_string()

    def hook_obstacles(self, surroundings: Surroundings, folder: Path) -> Iterator[Obstacle]:
        for path in (MANAGED_FOLDER / "requirements.toml", MANAGED_FOLDER / "managed_config.toml"):
            managed = read_config(path)
            if managed.get("allow_managed_hooks_only") and "pilot-hook" not in str(managed.get("hooks")):
                yield Obstacle(f"{path} allows only managed hooks, so nothing is captured.", ASK_ADMINISTRATOR)
            if _turns_hooks_off(managed):
                yield Obstacle(f"{path} turns all hooks off, so nothing is captured.", ASK_ADMINISTRATOR)
        for path in dict.fromkeys([folder / ".codex/config.toml", self.paths(surroundings)[1]]):
            if _turns_hooks_off(read_config(path)):
                remedy = "Take `hooks = false` out of its [features]."
                yield Obstacle(f"{path} turns all hooks off, so nothing is captured.", remedy)
        if not self.are_hooks_approved(surroundings, edits.EVENTS):
            yield Obstacle("Its hooks are not approved, so nothing is captured.", APPROVAL)
        elif not self.are_hooks_approved(surroundings):
            yield Obstacle("Its new hooks are not approved, so it gets no hint at an error.", APPROVAL, is_fatal=False)

    def are_hooks_approved(self, surroundings: Surroundings, events: Collection[str] = ()) -> bool:
        """Whether Codex has an approval on record for each hook at its present position: of these events, or of all."""
        hooks, servers = map(edits.read, self.paths(surroundings))
        state = mapping(mapping(servers.parsed().get("hooks")).get("state"))
        approved = {
            key.replace("_", "").lower()
            for key, entry in state.items()
            if mapping(entry).get("trusted_hash") and entry.get("enabled", True)
        }
        return all(
            any(key.endswith(f"hooks.json:{event}:{group}:{position}".lower()) for key in approved)
            for _, event, group, _, position in edits.own_hook_places(hooks)
            if event in events or not events
        )


def codex_hooks_are_approved(events: Collection[str] = ()) -> bool:
    return Codex().are_hooks_approved(os.environ, events)


def _turns_hooks_off(config: dict[str, Any]) -> bool:
    features = mapping(config.get("features"))
    return features.get("hooks", features.get("codex_hooks")) is False


def _table(config: Config, values: dict[str, Any]) -> str:
    text = "\n" + tomlkit.dumps({"mcp_servers": {SERVER_NAME: values}})
    return text.replace("\n", "\r\n") if "\r\n" in config.text else text
