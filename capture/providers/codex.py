"""Synthesis through `codex exec`."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from capture.providers import base
from capture.providers import codex_accounts as accounts
from capture.providers.base import BadAnswer, Cause, Failure, Output, Runner, State
from capture.providers.codex_accounts import NOTED as NOTED
from capture.providers.codex_accounts import Config
from capture.providers.codex_accounts import configured as configured
from capture.providers.codex_accounts import is_home_of as is_home_of
from capture.providers.codex_accounts import needs as needs
from capture.providers.codex_accounts import pin as pin
from capture.providers.codex_accounts import project_variables as project_variables
from capture.providers.codex_accounts import project_with_account as project_with_account
from capture.providers.codex_accounts import refine as refine
from capture.transcripts.reader import mapping, mappings, text
from memories.redaction import redact

TITLE = "Codex"
HOME_VARIABLE, HOME = "CODEX_HOME", "~/.codex"
SIGN_IN = "codex login"
OLDEST = "0.160.0"
PLACES = (
    "~/.local/bin/codex",
    "~/.*/extensions/openai.chatgpt-*/bin/*/codex",
    "~/Applications/Codex.app/Contents/Resources/codex",
    "/Applications/Codex.app/Contents/Resources/codex",
)
ENDPOINT_VARIABLES = NOTED.endpoint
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
CARRIED = (*accounts.ADDRESSES, "cli_auth_credentials_store", "forced_login_method", "forced_chatgpt_workspace_id")
OPT_OUTS = ("analytics", "feedback")
NO_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
# The least that a catalogue's entry must have, for a model that Codex does not know.
UNKNOWN_MODEL: dict[str, Any] = {
    "supported_reasoning_levels": [],
    "shell_type": "disabled",
    "visibility": "list",
    "supported_in_api": True,
    "priority": 0,
    "base_instructions": "",
    "support_verbosity": False,
    "supports_parallel_tool_calls": False,
    "truncation_policy": {"mode": "bytes", "limit": 10_000},
}
BAD_REQUEST = re.compile(r"ran out of room|context window|status:? (?:400|413|422)|invalid_request", re.IGNORECASE)
CATALOGUE_REFUSAL = re.compile(r"catalog|status:? 400|invalid_request", re.IGNORECASE)
CHEAP = re.compile(r"\b(?:luna|mini|nano|affordable)\b", re.IGNORECASE)
NO_CREDIT = re.compile(r"quota exceeded|insufficient.quota|out of credits|status:? 402", re.IGNORECASE)
FAILURES = [
    (State.QUOTA, r"usage limit|quota exceeded|spend(?:ing)? (?:limit|cap)|out of credits"),
    (State.SIGNED_OUT, r"status:? 40[13]|refresh token|not logged in|sign in again|missing environment variable"),
    (State.UNAVAILABLE, r"model.{0,60}(?:does not exist|not found|not supported)|unknown configuration|unexpected arg"),
]


def _config(runner: Runner) -> Config:
    home = Path(runner.environment.get(HOME_VARIABLE) or HOME).expanduser()
    return accounts.config(home, runner.options)


def sign_in(runner: Runner) -> Runner:
    """A stored login wins over a key in the environment, unless the key is for the session's own endpoint."""
    config = _config(runner)
    is_custom = accounts.provider_name(config) != accounts.OPENAI
    if is_custom and not accounts.provider_definition(config).get("requires_openai_auth"):
        return runner
    has_key = accounts.KEY in runner.environment
    if has_key and (is_custom or config.get("openai_base_url")):
        return runner
    stored = runner.without(accounts.KEY)
    probe = stored.run("login", "status")
    if is_signed_in(probe):
        return stored
    if has_key:
        return runner
    raise base.not_signed_in(stored, probe, SIGN_IN)  # `exec` would send the prompt regardless


def is_signed_in(probe: Output) -> bool:
    return probe.code == 0


def call(runner: Runner, instructions: str, request: str, schema: dict[str, Any]) -> Output:
    config = _config(runner)
    is_custom = accounts.provider_name(config) != accounts.OPENAI
    endpoint, credentials = _endpoint(config)
    runner = runner.having(credentials)
    # An unknown feature is fatal.
    listed = {line.split()[0] for line in runner.run("features", "list").stdout.splitlines() if line.strip()}
    settings = SETTINGS | {f"features.{name}": False for name in FEATURES_OFF if name in listed} | endpoint
    settings["model_instructions_file"] = runner.file("instructions.md", instructions)
    # Only the user knows which models a custom provider has.
    entry = _entry_of(runner, text(config["model"])) if is_custom and config.get("model") else _cheap_model(runner)
    model = str(entry["slug"])
    options = [*OPTIONS, "-m", model, "--output-schema", runner.file("schema.json", json.dumps(_strict(schema)))]

    def run(more: Config) -> Output:
        pairs = [part for key, value in (settings | more).items() for part in ("-c", f"{key}={_toml(value)}")]
        return replace(runner.send("exec", *options, *pairs, "-", request=request), model=model)

    # There is no flag for "no tools", but a catalogue whose model has none does it. OpenAI's service may refuse that.
    output = run({"model_catalog_json": runner.file("catalog.json", json.dumps({"models": [entry | NO_TOOLS]}))})
    error = _error(output) if output.code else ""
    is_openai = not (is_custom or config.get("openai_base_url"))
    may_do_without = is_openai and CATALOGUE_REFUSAL.search(error) and not base.REFUSAL.search(error)
    return run({}) if may_do_without else output


def _endpoint(config: Config) -> tuple[Config, dict[str, str]]:
    """The settings that say where requests go, and the variables that take their credentials off the command line."""
    settings = {key: config[key] for key in CARRIED if key in config}
    settings |= {f"{key}.enabled": False for key in OPT_OUTS if mapping(config.get(key)).get("enabled") is False}
    variables: dict[str, str] = {}
    if (name := accounts.provider_name(config)) != accounts.OPENAI:
        settings["model_provider"] = name
    if name != accounts.OPENAI and (definition := dict(accounts.provider_definition(config))):
        if token := definition.pop("experimental_bearer_token", None):
            variables[definition.setdefault("env_key", "PILOT_PROVIDER_KEY")] = str(token)
        for number, (header, value) in enumerate(mapping(definition.pop("http_headers", None)).items()):
            variable = f"PILOT_PROVIDER_HEADER_{number}"
            variables[variable] = str(value)
            definition["env_http_headers"] = {header: variable} | mapping(definition.get("env_http_headers"))
        settings["model_providers"] = {name: definition}
    if any(redact(shown) != shown for shown in _addresses(config)):
        reason = "Its provider's address has a credential in it, which Pilot will not put on a command line."
        raise Failure(State.UNAVAILABLE, f"{reason} Use env_key or env_http_headers.")
    return settings, variables


def _addresses(config: Config) -> list[str]:
    definition = accounts.provider_definition(config)
    query = [f"?{name}={value}" for name, value in mapping(definition.get("query_params")).items()]
    return [*(text(config.get(key)) for key in accounts.ADDRESSES), text(definition.get("base_url")), *query]


def _strict(schema: Any) -> Any:
    """OpenAI allows no optional field."""
    if not isinstance(schema, dict):
        return schema
    required = {"required": list(schema["properties"])} if schema.get("type") == "object" else {}
    return {key: _strict(value) for key, value in schema.items()} | required


def _catalogue(runner: Runner, *flags: str) -> list[Config]:
    try:
        return mappings(mapping(json.loads(runner.run("debug", "models", *flags).stdout)).get("models"))
    except ValueError:
        return []


def _entry_of(runner: Runner, model: str) -> Config:
    known = (entry for entry in _catalogue(runner, "--bundled") if entry.get("slug") == model)
    return next(known, UNKNOWN_MODEL | {"slug": model, "display_name": model})


def _cheap_model(runner: Runner) -> Config:
    # The live list is fetched from the base configuration's endpoint, which may not be this account's.
    may_ask_service = not (runner.options.keys() - {accounts.DAEMON})
    for flags in [[], ["--bundled"]] if may_ask_service else [["--bundled"]]:
        for entry in _catalogue(runner, *flags):
            is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
            if is_current and CHEAP.search(f"{entry.get('slug')} {entry.get('description')}"):
                return entry
    raise Failure(State.UNAVAILABLE, "`codex debug models` lists no low-cost model.")


def is_low_cost(model: str) -> bool:
    return bool(CHEAP.search(model))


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
        raise Failure(State.QUOTA, message, base.reset_time(message))
    message = _error(output)
    if NO_CREDIT.search(message) and not base.reset_time(message):
        raise Failure(State.QUOTA, message, cause=Cause.NO_CREDIT)
    state = next((state for state, pattern in FAILURES if re.search(pattern, message, re.IGNORECASE)), None)
    if base.REFUSAL.search(message) or (not state and BAD_REQUEST.search(message)):
        raise BadAnswer(message)
    if not state:
        raise base.outage(message)
    raise Failure(state, message, base.reset_time(message) if state == State.QUOTA else None)
