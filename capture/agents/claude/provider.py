"""Synthesis through `claude -p`."""

import json
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from capture.agents.claude.accounts import (
    ANY_ACCOUNT,
    HOME_NAME,
    HOME_VARIABLE,
    KEYS,
    ClaudeAccounts,
    has_custom_endpoint,
    settings_variables,
    user_settings,
)
from capture.providers import failures, interface
from capture.providers.failures import AccountUnavailable, BadAnswer, Cause, ProviderFailure, State
from capture.providers.interface import CliOutput, CliRunner, ProviderCli, select_variables
from capture.transcripts.reader import as_dict, as_text
from memories.text.timestamps import parse_time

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
CLAUDE_VARIABLES = ("ANTHROPIC_*", "CLAUDE_*", "MAX_*")
KEPT_SETTINGS = ("availableModels", "modelOverrides")
USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
REFUSED_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
SIGNED_OUT_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
NO_MODEL = "<synthetic>"  # the model of a line that reports an error


class ClaudeCli(ProviderCli):
    accounts = ClaudeAccounts()
    sign_in_command = "claude auth login"
    oldest_version = "2.1.169"
    program_places = (
        "~/.local/bin/claude",
        "~/.claude/local/claude",
        "~/.*/extensions/anthropic.claude-code-*/resources/native-binary/claude",
        "~/Library/Application Support/Claude/claude-code/*/claude",
        "~/Library/Application Support/Claude/claude-code/*/claude.app/Contents/MacOS/claude",
    )

    def sign_in(self, runner: CliRunner) -> CliRunner:
        """A stored login wins over a key in the environment, unless the key is for the session's own endpoint."""
        candidates = [runner]
        if select_variables(runner.environment, KEYS) and not has_custom_endpoint(runner.environment):
            candidates = [runner.without_variables(*KEYS), runner]
        for candidate in candidates:
            has_user_variables = bool(settings_variables(_user_settings(candidate)))
            options = _settings_options(candidate) if has_user_variables else []
            probe = candidate.run(*options, "auth", "status")
            if self.is_signed_in(probe):
                return candidate
        raise self.sign_in_failure(runner, probe)

    def call(self, runner: CliRunner, instructions: str, request: str, schema: dict[str, Any]) -> CliOutput:
        runner = runner.with_variables(ENVIRONMENT)
        arguments = [
            *OPTIONS,
            *("--system-prompt-file", runner.write_file("instructions.md", instructions)),
            *("--json-schema", json.dumps(schema)),
            *_settings_options(runner),
        ]
        models = dict.fromkeys(filter(None, [*MODELS, runner.session_model]))
        for model in sorted(models, key=self.is_low_cost, reverse=True):
            output = runner.send(*arguments, "--model", model, request=request)
            if not _is_model_refused(_result_line(output)):  # asking for a model that is not enabled costs nothing
                break
        return replace(output, model=_model_that_ran(output))

    def answer(self, output: CliOutput) -> object:
        result = _result_line(output)
        if not result:
            is_too_old = "unknown option" in output.stderr
            raise ProviderFailure(State.UNAVAILABLE if is_too_old else State.TEMPORARY, output.last_error())
        if not result.get("is_error") and result.get("structured_output") is not None:
            return result["structured_output"]
        raise _classify_failure(output, result)

    def tokens(self, output: CliOutput) -> int:
        return interface.count_tokens(_result_line(output).get("usage"), *USAGE)

    def is_low_cost(self, model: str) -> bool:
        return "haiku" in model.lower()


def _user_settings(runner: CliRunner) -> dict[str, Any]:
    home = runner.environment.get(HOME_VARIABLE) or f"~/{HOME_NAME}"
    return user_settings(Path(home).expanduser())


def _settings_options(runner: CliRunner) -> list[str]:
    """Return the options that keep the user's settings from changing the account of this call.

    The `env` in those settings wins over the environment, so Pilot passes settings of its own that win over both.
    """
    environment = runner.environment
    users_settings = _user_settings(runner)
    governing = [*CLAUDE_VARIABLES, *ANY_ACCOUNT.endpoint, *ANY_ACCOUNT.companions, *ANY_ACCOUNT.credentials]

    overrides = {}
    differing = []
    for name, users_value in select_variables(settings_variables(users_settings), governing).items():
        if name not in environment:
            overrides[name] = ""
        elif environment[name] != users_value:
            differing.append(name)
    for name, value in select_variables(environment, [*ANY_ACCOUNT.endpoint, *differing]).items():
        if name not in runner.secret_names:
            overrides[name] = value
    settings: dict[str, Any] = {"env": overrides | ENVIRONMENT}
    if runner.secret_names.isdisjoint(differing):
        return ["--settings", runner.write_file("settings.json", json.dumps(settings))]

    # Overriding would put a credential in that file, so the user's settings are left out altogether.
    if users_settings.get("apiKeyHelper") and not select_variables(environment, KEYS):
        raise AccountUnavailable("Its headers or proxy differ from those that go with your apiKeyHelper.")
    for name in KEPT_SETTINGS:
        if name in users_settings:
            settings[name] = users_settings[name]
    return ["--setting-sources", "", "--settings", runner.write_file("settings.json", json.dumps(settings))]


def _result_line(output: CliOutput) -> dict[str, Any]:
    results = output.lines_of_type("result")
    return results[0] if results else {}


def _is_model_refused(result: dict[str, Any]) -> bool:
    status = result.get("api_error_status")
    if status in (*REFUSED_STATUSES, *SIGNED_OUT_STATUSES):
        return bool(failures.MODEL_NOT_ENABLED.search(as_text(result.get("result"))))
    return bool(status == HTTPStatus.NOT_FOUND)


def _model_that_ran(output: CliOutput) -> str:
    """Return the model that answered. Settings can put another in the place of the one that was asked for."""
    models = [as_text(as_dict(line.get("message")).get("model")) for line in output.lines_of_type("assistant")]
    models += as_dict(_result_line(output).get("modelUsage"))
    return next((model for model in models if model and model != NO_MODEL), "")


def _classify_failure(output: CliOutput, result: dict[str, Any]) -> ProviderFailure | BadAnswer:
    """Return why a result line has no answer: the provider's fault, or the batch's."""
    message = str(result.get("result") or result.get("subtype"))
    status = result.get("api_error_status")
    cause = result.get("api_error")
    error_classes = [line.get("error") for line in output.lines_of_type("assistant")]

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
    if _is_model_refused(result):
        return ProviderFailure(State.UNAVAILABLE, message)
    if status in REFUSED_STATUSES or failures.REFUSAL.search(message):
        return BadAnswer(message)
    if status in SIGNED_OUT_STATUSES or cause == "no_credential" or "authentication_failed" in error_classes:
        return ProviderFailure(State.SIGNED_OUT, message)
    return failures.temporary_failure(message)


def _reset_time(output: CliOutput, message: str) -> datetime | None:
    for line in output.json_lines():
        limit = as_dict(line.get("rate_limit_info"))
        reset = parse_time(limit.get("resetsAt"))
        if reset:
            return reset
    return failures.parse_reset_time(message)
