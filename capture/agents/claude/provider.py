"""Synthesis through `claude -p`."""

import json
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from capture.agents.claude import accounts
from capture.providers import failures, interface
from capture.providers.failures import AccountUnavailable, BadAnswer, Cause, ProviderFailure, State
from capture.providers.interface import CliOutput, CliRunner, select_variables
from capture.transcripts.reader import as_dict, as_text
from memories.text.timestamps import parse_time

TITLE = "Claude Code"
HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
HOME = "~/.claude"
SIGN_IN = "claude auth login"
OLDEST = "2.1.169"
PLACES = (
    "~/.local/bin/claude",
    "~/.claude/local/claude",
    "~/.*/extensions/anthropic.claude-code-*/resources/native-binary/claude",
    "~/Library/Application Support/Claude/claude-code/*/claude",
    "~/Library/Application Support/Claude/claude-code/*/claude.app/Contents/MacOS/claude",
)
ENDPOINT_VARIABLES = accounts.ANY_ACCOUNT.endpoint
ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in the evidence would be read and sent
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "MAX_STRUCTURED_OUTPUT_RETRIES": "2",
    "CLAUDE_CODE_EFFORT_LEVEL": "low",  # it wins over --effort
}
OPTIONS = (
    "-p",
    "--safe-mode",
    "--strict-mcp-config",
    "--disable-slash-commands",
    *("--tools", ""),
    "--no-session-persistence",
    *("--effort", "low"),
    *("--output-format", "stream-json"),
    "--verbose",
)
MODELS = ("haiku", "sonnet")  # the cheapest first
OWN_PREFIXES = ("ANTHROPIC_*", "CLAUDE_*", "MAX_*")
KEPT_SETTINGS = ("availableModels", "modelOverrides")
USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
REFUSED_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
SIGNED_OUT_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
NO_MODEL = "<synthetic>"  # in the lines that report an error


def sign_in(runner: CliRunner) -> CliRunner:
    """A stored login wins over a key in the environment, unless the key is for the session's own endpoint."""
    candidates = [runner]
    has_key = bool(select_variables(runner.environment, accounts.KEYS))
    if has_key and not accounts.has_own_endpoint(runner.environment):
        stored_login = runner.without(*accounts.KEYS)
        candidates = [stored_login, runner]
    for candidate in candidates:
        probe = _probe_login(candidate)
        if is_signed_in(probe):
            return candidate
    raise interface.sign_in_failure(runner, probe, SIGN_IN)


def _probe_login(runner: CliRunner) -> CliOutput:
    options = []
    if accounts.settings_variables(_user_settings(runner)):
        options = _settings_options(runner)
    return runner.run(*options, "auth", "status")


def is_signed_in(probe: CliOutput) -> bool:
    return probe.code == 0


def call(runner: CliRunner, instructions: str, request: str, schema: dict[str, Any]) -> CliOutput:
    runner = runner.having(ENVIRONMENT)
    arguments = [
        *OPTIONS,
        *("--system-prompt-file", runner.file("instructions.md", instructions)),
        *("--json-schema", json.dumps(schema)),
        *_settings_options(runner),
    ]
    models = dict.fromkeys(filter(None, [*MODELS, runner.session_model]))
    for model in sorted(models, key=is_low_cost, reverse=True):
        output = runner.send(*arguments, "--model", model, request=request)
        if not _lacks_model(_result(output)):  # a request for one that is not enabled costs nothing
            break
    return replace(output, model=_model(output))


def _lacks_model(result: dict[str, Any]) -> bool:
    status = result.get("api_error_status")
    if status in (*REFUSED_STATUSES, *SIGNED_OUT_STATUSES):
        return bool(failures.MODEL_NOT_ENABLED.search(as_text(result.get("result"))))
    return bool(status == HTTPStatus.NOT_FOUND)


def _user_settings(runner: CliRunner) -> dict[str, Any]:
    home = runner.environment.get(HOME_VARIABLE) or HOME
    return accounts.user_settings(Path(home).expanduser())


def _settings_options(runner: CliRunner) -> list[str]:
    """The `env` of the user's settings wins over the environment, so settings of Pilot's own must win over that."""
    ours = runner.environment
    user_settings = _user_settings(runner)
    account = accounts.ANY_ACCOUNT
    governing = [*OWN_PREFIXES, *account.endpoint, *account.companions, *account.credentials]

    variables = {}
    differing = []
    for name, theirs in select_variables(accounts.settings_variables(user_settings), governing).items():
        if name not in ours:
            variables[name] = ""
        elif ours[name] != theirs:
            differing.append(name)
    for name, value in select_variables(ours, [*account.endpoint, *differing]).items():
        if name not in runner.secret_names:
            variables[name] = value
    settings: dict[str, Any] = {"env": variables | ENVIRONMENT}
    if runner.secret_names.isdisjoint(differing):
        return ["--settings", runner.file("settings.json", json.dumps(settings))]

    # A credential may not go in that file, so the user's settings are left out altogether.
    if user_settings.get("apiKeyHelper") and not select_variables(ours, accounts.KEYS):
        raise AccountUnavailable("Its headers or proxy differ from those that go with your apiKeyHelper.")
    for name in KEPT_SETTINGS:
        if name in user_settings:
            settings[name] = user_settings[name]
    return ["--setting-sources", "", "--settings", runner.file("settings.json", json.dumps(settings))]


def _model(output: CliOutput) -> str:
    """The one that ran. Settings can put another in the place of `--model haiku`."""
    models = []
    for line in output.of_type("assistant"):
        message = as_dict(line.get("message"))
        models.append(as_text(message.get("model")))
    models += as_dict(_result(output).get("modelUsage"))
    for model in models:
        if model and model != NO_MODEL:
            return model
    return ""


def is_low_cost(model: str) -> bool:
    return "haiku" in model.lower()


def _result(output: CliOutput) -> dict[str, Any]:
    results = output.of_type("result")
    if not results:
        return {}
    return results[0]


def tokens(output: CliOutput) -> int:
    return interface.count_tokens(_result(output).get("usage"), *USAGE)


def answer(output: CliOutput) -> object:
    result = _result(output)
    if not result:
        if "unknown option" in output.stderr:  # the program is too old
            raise ProviderFailure(State.UNAVAILABLE, output.complaint())
        raise ProviderFailure(State.TEMPORARY, output.complaint())
    if not result.get("is_error") and result.get("structured_output") is not None:
        return result["structured_output"]
    raise _why_unanswered(output, result)


def _why_unanswered(output: CliOutput, result: dict[str, Any]) -> ProviderFailure | BadAnswer:
    message = str(result.get("result") or result.get("subtype"))
    status = result.get("api_error_status")
    cause = result.get("api_error")
    error_classes = [line.get("error") for line in output.of_type("assistant")]

    if cause == "usage_limit_reached" or failures.is_limit_notice(message):
        return ProviderFailure(State.QUOTA, message, _reset_time(output, message))
    if "billing_error" in error_classes or status == HTTPStatus.PAYMENT_REQUIRED:
        return ProviderFailure(State.QUOTA, message, cause=Cause.NO_CREDIT)
    if not result.get("is_error"):  # it answered in prose
        return BadAnswer()
    if result.get("terminal_reason") == "prompt_too_long":
        return BadAnswer()
    if result.get("subtype") == "error_max_structured_output_retries":
        return BadAnswer()
    if _lacks_model(result):
        return ProviderFailure(State.UNAVAILABLE, message)
    if status in REFUSED_STATUSES or failures.REFUSAL.search(message):
        return BadAnswer(message)
    if status in SIGNED_OUT_STATUSES or cause == "no_credential" or "authentication_failed" in error_classes:
        return ProviderFailure(State.SIGNED_OUT, message)
    return failures.temporary_failure(message)


def _reset_time(output: CliOutput, message: str) -> datetime | None:
    for line in output.objects():
        limit = as_dict(line.get("rate_limit_info"))
        reset = parse_time(limit.get("resetsAt"))
        if reset:
            return reset
    return failures.parse_reset_time(message)


# The rest of `Cli`.
NOTED = accounts.NOTED
configured = accounts.configured
is_home_of = accounts.is_home_of
needs = accounts.needs
own_endpoints = accounts.own_endpoints
pin = accounts.pin
project_variables = accounts.project_variables
project_with_account = accounts.project_with_account
refine = accounts.refine
