"""Synthesis through `codex exec`."""

import json
import os
import re
import tomllib
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import tomlkit
from dateutil import parser

from capture.providers import base
from capture.providers.base import BadAnswer, Failure, Output, Runner, State
from capture.transcripts.reader import mapping, mappings, text

TITLE = "Codex"
HOME_VARIABLE, HOME = "CODEX_HOME", "~/.codex"
ENDPOINT_VARIABLES = ("OPENAI_BASE_URL",)
OPTIONS = (
    "--json",
    "--ephemeral",
    "--ignore-user-config",
    "--ignore-rules",
    "--skip-git-repo-check",
    "-s",
    "read-only",
)
FEATURES_OFF = (
    *("hooks", "apps", "plugins", "shell_tool", "view_image", "goals", "image_generation", "sleep_tool"),
    *("shell_snapshot", "unbounded_connection_retries", "memories"),
)
SETTINGS = {
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "web_search": "disabled",
    "project_doc_max_bytes": 0,
    "skills.include_instructions": False,
    "include_permissions_instructions": False,
    "include_environment_context": False,
    "approval_policy": "never",
    "model_reasoning_effort": "low",
}
# --ignore-user-config keeps the user's hooks and servers out, and would drop these with them.
CARRIED = ("openai_base_url", "chatgpt_base_url", "cli_auth_credentials_store", "forced_login_method")
NO_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
CHEAP = re.compile(r"\b(?:luna|mini|nano|affordable)\b", re.IGNORECASE)
FAILURES = [
    (State.QUOTA, r"usage limit|quota exceeded|spend(?:ing)? (?:limit|cap)|out of credits"),
    (State.SIGNED_OUT, r"status:? 40[13]|refresh token|not logged in|sign in again|missing environment variable"),
    (State.UNAVAILABLE, r"model.{0,60}(?:does not exist|not found|not supported)|unknown configuration|unexpected arg"),
]


def _endpoint(runner: Runner) -> dict[str, Any]:
    """The settings that say where the user's own Codex sends its requests."""
    path = Path(runner.environment.get(HOME_VARIABLE) or os.path.expanduser(HOME)) / "config.toml"
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise Failure(State.UNAVAILABLE, f"{path} cannot be read, so its endpoint is not known.") from error
    config |= mapping(mapping(config.get("profiles")).get(text(config.get("profile"))))
    settings = {key: config[key] for key in CARRIED if key in config}
    if url := runner.environment.get("OPENAI_BASE_URL"):
        settings.setdefault("openai_base_url", url)
    if (name := text(config.get("model_provider")) or "openai") != "openai":
        definition = mapping(mapping(config.get("model_providers")).get(name))
        if definition.keys() & {"experimental_bearer_token", "http_headers"}:
            reason = f"Its provider {name} has credentials in config.toml, which Pilot will not put on a command line."
            raise Failure(State.UNAVAILABLE, f"{reason} Use env_key or env_http_headers.")
        # Only the user knows which models such a provider has.
        settings |= {"model_provider": name} | {key: config[key] for key in ["model"] if key in config}
        settings |= {"model_providers": {name: definition}} if definition else {}
    return settings


def sign_in(runner: Runner) -> Runner:
    """The runner that pays the right way: a key in the environment counts only when there is no stored login."""
    endpoint = _endpoint(runner)
    if name := endpoint.get("model_provider"):
        if not endpoint.get("model_providers", {}).get(name, {}).get("requires_openai_auth"):
            return runner
    stored = runner.without("CODEX_API_KEY")
    if is_signed_in(stored.run("login", "status")):
        return stored
    if "CODEX_API_KEY" in runner.environment:
        return runner
    raise Failure(State.SIGNED_OUT, "Not signed in. Run `codex login`.")  # `exec` would send the prompt regardless


def is_signed_in(probe: Output) -> bool:
    return probe.code == 0


def call(runner: Runner, instructions: str, request: str, schema: dict[str, Any]) -> Output:
    # An unknown feature is fatal.
    listed = {line.split()[0] for line in runner.run("features", "list").stdout.splitlines() if line.strip()}
    settings = SETTINGS | {f"features.{name}": False for name in FEATURES_OFF if name in listed} | _endpoint(runner)
    settings["model_instructions_file"] = runner.file("instructions.md", instructions)
    entry = None if "model" in settings else _cheap_model(runner)
    model = str(entry["slug"] if entry else settings.pop("model"))
    options = [*OPTIONS, "-m", model, "--output-schema", runner.file("schema.json", json.dumps(schema))]

    def run(more: dict[str, Any]) -> Output:
        pairs = [part for key, value in (settings | more).items() for part in ("-c", f"{key}={_toml(value)}")]
        return runner.run("exec", *options, *pairs, "-", stdin=request, seconds=base.CALL_SECONDS)

    if not entry:
        return run({})
    # There is no flag for "no tools", but a catalogue whose model has none does it. A service may refuse that.
    output = run({"model_catalog_json": runner.file("catalog.json", json.dumps({"models": [entry | NO_TOOLS]}))})
    is_refused = output.code and re.search(r"catalog|status:? 400|invalid_request", _error(output), re.IGNORECASE)
    return run({}) if is_refused else output


def _cheap_model(runner: Runner) -> dict[str, Any]:
    for flags in ([], ["--bundled"]):
        with suppress(ValueError):
            for entry in mappings(mapping(json.loads(runner.run("debug", "models", *flags).stdout)).get("models")):
                is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
                if is_current and CHEAP.search(f"{entry.get('slug')} {entry.get('description')}"):
                    return entry
    raise Failure(State.UNAVAILABLE, "`codex debug models` lists no low-cost model.")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return str(tomlkit.item(value).as_string())


def tokens(output: Output) -> int:
    return sum(base.count_tokens(line.get("usage"), "input_tokens", "output_tokens") for line in output.objects())


def _error(output: Output) -> str:
    failures = [mapping(line.get("error")) for line in output.objects() if line.get("type") == "turn.failed"]
    return text(failures[-1].get("message")) if failures else output.complaint()


def answer(output: Output) -> object:
    if any(line.get("type") == "turn.completed" for line in output.objects()):
        items = [mapping(line.get("item")) for line in output.objects()]
        message = ["", *(text(item.get("text")) for item in items if item.get("type") == "agent_message")][-1]
        with suppress(ValueError, RecursionError):
            return json.loads(message.strip().removeprefix("```json").strip("`"))
        if not base.says_limit(message):
            raise BadAnswer
        raise Failure(State.QUOTA, message, _reset(message))
    message = _error(output)
    if re.search(r"ran out of room|context window", message):
        raise BadAnswer
    state = next((state for state, pattern in FAILURES if re.search(pattern, message, re.IGNORECASE)), State.TEMPORARY)
    raise Failure(state, message, _reset(message) if state == State.QUOTA else None)


def _reset(message: str) -> datetime | None:
    """From "try again at 1:34 PM", which is local time and has a date only when that is not today."""
    if found := re.search(r"try again at (.{4,40}?[AP]M)", message):
        with suppress(ValueError, OverflowError):
            moment, now = parser.parse(found[1]).astimezone() + timedelta(minutes=1), datetime.now().astimezone()
            return moment if moment > now else moment + timedelta(days=1)
    return None
