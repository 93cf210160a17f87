"""Synthesis through `codex exec`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from capture.agents.codex import accounts
from capture.agents.codex.accounts import CodexAccounts, Config
from capture.providers import failures, interface
from capture.providers.failures import BadAnswer, Cause, ProviderFailure, State
from capture.providers.interface import CliOutput, CliRunner, ProviderCli
from capture.transcripts.reader import as_dict, as_dicts, as_text
from memories.redaction.redactor import redact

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
    "hooks",
    "apps",
    "plugins",
    "shell_tool",
    "view_image",
    "goals",
    "image_generation",
    "sleep_tool",
    "shell_snapshot",
    "unbounded_connection_retries",
    "memories",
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
# --ignore-user-config keeps the user's hooks and servers out, but would drop these too.
KEPT_SETTINGS = (
    *accounts.ADDRESSES,
    "cli_auth_credentials_store",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
)
OPT_OUTS = ("analytics", "feedback")

# Codex's catalogue of models.
CHEAP_MODEL = re.compile(r"\b(?:luna|mini|nano|affordable)\b", re.IGNORECASE)
BUNDLED = "--bundled"  # asks for the catalogue that came with the program, and not the service's
# The least that a catalogue's entry must have, for a model that Codex does not know.
UNKNOWN_MODEL: Config = {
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
NO_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}

# Its error messages.
BAD_REQUEST = re.compile(r"ran out of room|context window|status:? (?:400|413|422)|invalid_request", re.IGNORECASE)
CATALOGUE_REFUSAL = re.compile(r"catalog|status:? 400|invalid_request", re.IGNORECASE)
NO_CREDIT = re.compile(r"quota exceeded|insufficient.quota|out of credits|status:? 402", re.IGNORECASE)
FAILURES = [
    (State.QUOTA, r"usage limit|quota exceeded|spend(?:ing)? (?:limit|cap)|out of credits"),
    (State.SIGNED_OUT, r"status:? 40[13]|refresh token|not logged in|sign in again|missing environment variable"),
    (State.UNAVAILABLE, f"{failures.MODEL_NOT_ENABLED.pattern}|unknown configuration|unexpected arg"),
]


class CodexCli(ProviderCli):
    accounts = CodexAccounts()
    sign_in_command = "codex login"
    oldest_version = "0.160.0"
    program_places = (
        "~/.local/bin/codex",
        "~/.*/extensions/openai.chatgpt-*/bin/*/codex",
        "~/Applications/ChatGPT.app/Contents/Resources/codex",
        "/Applications/ChatGPT.app/Contents/Resources/codex",
        "~/Applications/Codex.app/Contents/Resources/codex",
        "/Applications/Codex.app/Contents/Resources/codex",
    )

    def sign_in(self, runner: CliRunner) -> CliRunner:
        """A stored login wins over a key in the environment, unless the key is for the session's own endpoint."""
        config = _effective_config(runner)
        definition = accounts.provider_definition(config)
        if accounts.has_custom_provider(config) and not definition.get("requires_openai_auth"):
            return runner
        has_key = accounts.API_KEY in runner.environment
        if has_key and _has_custom_endpoint(config):
            return runner
        keyless = runner.without_variables(accounts.API_KEY)
        probe = keyless.run("login", "status")
        if self.is_signed_in(probe):
            return keyless
        if has_key:
            return runner
        raise self.sign_in_failure(keyless, probe)  # `exec` would send the prompt even with no login

    def call(self, runner: CliRunner, instructions: str, request: str, schema: dict[str, Any]) -> CliOutput:
        config = _effective_config(runner)
        endpoint, credentials = _endpoint_settings(config)
        runner = runner.with_variables(credentials)
        settings = SETTINGS | _features_off(runner) | endpoint
        settings["model_instructions_file"] = runner.write_file("instructions.md", instructions)
        schema_file = runner.write_file("schema.json", json.dumps(strict_schema(schema)))

        def send(model: str, overrides: Config) -> CliOutput:
            arguments = ["exec", *OPTIONS, "-m", model, "--output-schema", schema_file]
            for key, value in overrides.items():
                arguments += ["-c", f"{key}={_inline_toml(value)}"]
            return replace(runner.send(*arguments, "-", request=request), model=model)

        output = None
        for entry in _candidate_models(runner, config):
            model = str(entry["slug"])
            # There is no flag for "no tools", but a catalogue whose model has none does it. OpenAI may refuse that.
            catalogue = runner.write_file("catalog.json", json.dumps({"models": [entry | NO_TOOLS]}))
            output = send(model, settings | {"model_catalog_json": catalogue})
            error = _error_message(output) if output.code else ""
            if failures.MODEL_NOT_ENABLED.search(error):
                continue
            is_catalogue_refused = CATALOGUE_REFUSAL.search(error) and not failures.REFUSAL.search(error)
            if is_catalogue_refused and not _has_custom_endpoint(config):
                return send(model, settings)
            return output
        if not output:
            raise ProviderFailure(State.UNAVAILABLE, "`codex debug models` lists no low-cost model.")
        return output

    def answer(self, output: CliOutput) -> object:
        if not output.lines_of_type("turn.completed"):
            raise _classify_failure(_error_message(output))
        last_message = ""
        for line in output.json_lines():
            item = as_dict(line.get("item"))
            if item.get("type") == "agent_message":
                last_message = as_text(item.get("text"))
        unfenced = last_message.strip().removeprefix("```json").strip("`")
        with suppress(ValueError, RecursionError):
            return json.loads(unfenced)
        if failures.is_limit_notice(last_message):
            raise ProviderFailure(State.QUOTA, last_message, failures.parse_reset_time(last_message))
        raise BadAnswer

    def tokens(self, output: CliOutput) -> int:
        usages = [line.get("usage") for line in output.json_lines()]
        return sum(interface.count_tokens(usage, "input_tokens", "output_tokens") for usage in usages)

    def is_low_cost(self, model: str) -> bool:
        return bool(CHEAP_MODEL.search(model))


def _effective_config(runner: CliRunner) -> Config:
    home = runner.environment.get(accounts.HOME_VARIABLE) or f"~/{accounts.HOME_NAME}"
    return accounts.effective_config(Path(home).expanduser(), runner.options)


def _has_custom_endpoint(config: Config) -> bool:
    return accounts.has_custom_provider(config) or bool(config.get("openai_base_url"))


def _endpoint_settings(config: Config) -> tuple[Config, dict[str, str]]:
    """Return the settings that say where requests go, and variables that keep credentials off the command line."""
    _refuse_credential_in_address(config)
    settings = {key: config[key] for key in KEPT_SETTINGS if key in config}
    for key in OPT_OUTS:
        if as_dict(config.get(key)).get("enabled") is False:
            settings[f"{key}.enabled"] = False
    if not accounts.has_custom_provider(config):
        return settings, {}

    name = accounts.provider_name(config)
    settings["model_provider"] = name
    definition = dict(accounts.provider_definition(config))
    if not definition:  # it is built in
        return settings, {}
    variables = _move_credentials_out(definition)
    settings["model_providers"] = {name: definition}
    return settings, variables


def _move_credentials_out(definition: Config) -> dict[str, str]:
    """Make a provider's definition name variables in place of its token and headers, and return those variables."""
    variables = {}
    token = definition.pop("experimental_bearer_token", None)
    if token:
        variable = definition.setdefault("env_key", "PILOT_PROVIDER_KEY")
        variables[variable] = str(token)
    headers = as_dict(definition.pop("http_headers", None))
    for number, (header, value) in enumerate(headers.items()):
        variable = f"PILOT_PROVIDER_HEADER_{number}"
        variables[variable] = str(value)
        from_variables = as_dict(definition.get("env_http_headers"))
        definition["env_http_headers"] = {header: variable} | from_variables
    return variables


def _refuse_credential_in_address(config: Config) -> None:
    definition = accounts.provider_definition(config)
    addresses = [as_text(config.get(key)) for key in accounts.ADDRESSES]
    addresses.append(as_text(definition.get("base_url")))
    for name, value in as_dict(definition.get("query_params")).items():
        addresses.append(f"?{name}={value}")
    for address in addresses:
        if redact(address) != address:
            reason = "Its provider's address has a credential in it, which Pilot will not put on a command line."
            raise ProviderFailure(State.UNAVAILABLE, f"{reason} Use env_key or env_http_headers.")


def _features_off(runner: CliRunner) -> Config:
    """Return the settings that turn off FEATURES_OFF, as far as this version has them: an unknown one is fatal."""
    lines = runner.run("features", "list").stdout.splitlines()
    listed = {line.split()[0] for line in lines if line.strip()}
    return {f"features.{name}": False for name in FEATURES_OFF if name in listed}


def strict_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON schema for OpenAI's strict mode: every field is required, with no default, and no others."""
    result = dict(schema)
    result.pop("default", None)
    for keyword in ("properties", "$defs"):
        if keyword in schema:
            result[keyword] = {name: strict_schema(part) for name, part in schema[keyword].items()}
    if "items" in schema:
        result["items"] = strict_schema(schema["items"])
    if "anyOf" in schema:
        result["anyOf"] = list(map(strict_schema, schema["anyOf"]))
    if schema.get("type") == "object":
        result["required"] = list(schema["properties"])
        result["additionalProperties"] = False
    return result


def _inline_toml(value: object) -> str:
    """Return a value as TOML on one line, as `-c` takes it."""
    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    pairs = [f"{_inline_toml(key)} = {_inline_toml(item)}" for key, item in value.items()]
    return "{" + ", ".join(pairs) + "}"


def _candidate_models(runner: CliRunner, config: Config) -> Iterator[Config]:
    """Yield the catalogue's entries for the models to try: the low-cost ones, and then the session's own."""
    if accounts.has_custom_provider(config) and config.get("model"):
        # Only the user knows which models their provider has.
        entries = [_catalogue_entry(runner, as_text(config["model"]))]
    else:
        entries = _cheap_models(runner)
    yield from entries
    if runner.session_model not in ("", *(entry["slug"] for entry in entries)):
        yield _catalogue_entry(runner, runner.session_model)


def _catalogue_entry(runner: CliRunner, model: str) -> Config:
    """Return a model's entry in the bundled catalogue, or a minimal one if Codex does not know it."""
    for entry in _read_catalogue(runner, BUNDLED):
        if entry.get("slug") == model:
            return entry
    return UNKNOWN_MODEL | {"slug": model, "display_name": model}


def _cheap_models(runner: CliRunner) -> list[Config]:
    # The service's list is fetched from the base configuration's endpoint, which an option may have replaced.
    may_ask_service = runner.options.keys() <= {accounts.DAEMON}
    entries = []
    if may_ask_service:
        entries = list(filter(_is_cheap, _read_catalogue(runner)))
    return entries or list(filter(_is_cheap, _read_catalogue(runner, BUNDLED)))


def _is_cheap(entry: Config) -> bool:
    is_current = entry.get("visibility") == "list" and not entry.get("upgrade")
    return is_current and bool(CHEAP_MODEL.search(f"{entry.get('slug')} {entry.get('description')}"))


def _read_catalogue(runner: CliRunner, *flags: str) -> list[Config]:
    try:
        output = runner.run("debug", "models", *flags)
        catalogue = as_dict(json.loads(output.stdout))
    except ValueError:
        return []
    return as_dicts(catalogue.get("models"))


def _error_message(output: CliOutput) -> str:
    failed_turns = output.lines_of_type("turn.failed")
    if not failed_turns:
        return output.last_error()
    return as_text(as_dict(failed_turns[-1].get("error")).get("message"))


def _classify_failure(message: str) -> ProviderFailure | BadAnswer:
    """Return the failure that an error message stands for. Codex gives no error codes, so only its words can tell."""
    if NO_CREDIT.search(message) and not failures.parse_reset_time(message):
        return ProviderFailure(State.QUOTA, message, cause=Cause.NO_CREDIT)
    if failures.REFUSAL.search(message):
        return BadAnswer(message)
    for state, pattern in FAILURES:
        if not re.search(pattern, message, re.IGNORECASE):
            continue
        if state == State.QUOTA:
            return ProviderFailure(state, message, failures.parse_reset_time(message))
        return ProviderFailure(state, message)
    if BAD_REQUEST.search(message):
        return BadAnswer(message)
    return failures.temporary_failure(message)
