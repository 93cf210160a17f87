"""Where Claude Code's configuration is, how Pilot is added to it, and which settings stop its hooks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capture.agents.claude.accounts import HOME_NAME, HOME_VARIABLE, PROJECT_FOLDER, read_settings
from capture.agents.claude.notes import ClaudeNotes, claude_mem_sessions
from capture.agents.claude.provider import ClaudeCli
from capture.agents.claude.transcript import ClaudeReader
from capture.connections import config_files
from capture.connections.config_files import ConfigFile
from capture.connections.integration import (
    ASK_ADMINISTRATOR,
    Integration,
    Obstacle,
    hooks_off_obstacle,
    lists_pilot_hook,
    managed_hooks_obstacle,
)
from capture.registry import Environment
from capture.transcripts.notes import StoredSession
from memories.importers.observations import SourceDatabase

PERMISSION = "mcp__pilot"
USERS_OWN_PERMISSION = "the permission was there before"  # stored in `ConfigFile.made`, so that `disconnect` leaves it
ALLOWED = ("permissions", "allow")
MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


class ClaudeCode(Integration):
    name = "claude"
    title = "Claude Code"
    home_variable = HOME_VARIABLE
    home_name = HOME_NAME
    reader = ClaudeReader
    notes = ClaudeNotes
    provider = ClaudeCli()
    shell_events = ("PostToolUse", "PostToolUseFailure")
    shell_tools = ("PowerShell", "Bash")
    read_tool = "Read"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    folder_variable = PROJECT_FOLDER

    def config_paths(self, environment: Environment) -> tuple[Path, Path]:
        home = self.home(environment)
        servers_folder = home if environment.get(self.home_variable) else Path.home()
        return home / "settings.json", servers_folder / ".claude.json"

    def server_extras(self, servers: ConfigFile) -> dict[str, Any]:
        return {"type": "stdio"}

    def allow_tools(self, hooks: ConfigFile, is_first_time: bool) -> None:
        if PERMISSION not in _allowed_tools(hooks):
            config_files.add_value(hooks, ALLOWED, None, PERMISSION)
            hooks.changes.append("allowed Pilot's MCP tools")
        elif is_first_time:
            hooks.made.append(USERS_OWN_PERMISSION)

    def disallow_tools(self, hooks: ConfigFile) -> None:
        allowed = _allowed_tools(hooks)
        if PERMISSION in allowed and USERS_OWN_PERMISSION not in hooks.made:
            config_files.remove_value(hooks, (*ALLOWED, allowed.index(PERMISSION)))
            hooks.changes.append("removed the permission for Pilot's tools")

    def hook_obstacles(self, environment: Environment, folder: Path) -> Iterator[Obstacle]:
        home = self.home(environment)
        yield from _managed_obstacles(home)
        strongest_first = [
            folder / ".claude/settings.local.json",
            folder / ".claude/settings.json",
            home / "settings.json",
        ]
        for path in strongest_first:
            is_off = read_settings(path).get("disableAllHooks")
            if is_off:
                yield hooks_off_obstacle(path, "Take disableAllHooks out of it.")
            if is_off is not None:
                return

    def provider_obstacles(self, environment: Environment) -> Iterator[Obstacle]:
        if environment.get("CLAUDE_CODE_OAUTH_TOKEN"):
            yield Obstacle(
                "It signs in with CLAUDE_CODE_OAUTH_TOKEN, which Claude Code hides from hooks and Pilot never stores.",
                "Run `claude auth login`. Or run `pilot-memory start` from this shell, again after each restart.",
            )

    def stored_sessions(self, store: SourceDatabase) -> Iterator[StoredSession]:
        return claude_mem_sessions(store)


def _allowed_tools(hooks: ConfigFile) -> list[object]:
    allowed = config_files.get_value(hooks, ALLOWED)
    return allowed if isinstance(allowed, list) else []


def _managed_obstacles(home: Path) -> Iterator[Obstacle]:
    """Yield each reason why an administrator's settings stop Pilot's hooks."""
    paths = [home / "remote-settings.json"]
    for folder in MANAGED_FOLDERS:
        paths.append(folder / "managed-settings.json")
        paths += sorted(folder.glob("managed-settings.d/*.json"))
    for path in paths:
        managed = read_settings(path)
        if managed.get("disableAllHooks"):
            yield hooks_off_obstacle(path, ASK_ADMINISTRATOR)
        elif managed.get("allowManagedHooksOnly") and not lists_pilot_hook(managed):
            yield managed_hooks_obstacle(path)
