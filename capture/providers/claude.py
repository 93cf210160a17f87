"""Synthesis through `claude -p`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from capture.providers import base
from capture.providers import claude_accounts as accounts
from capture.providers.base import BadAnswer, Cause, Failure, Output, Runner, State, Unreproducible
from capture.providers.claude_accounts import NOTED as NOTED
from capture.providers.claude_accounts import configured as configured
from capture.providers.claude_accounts import is_home_of as is_home_of
from capture.providers.claude_accounts import needs as needs
from capture.providers.claude_accounts import pin as pin
from capture.providers.claude_accounts import project_variables as project_variables
from capture.providers.claude_accounts import project_with_account as project_with_account
from capture.providers.claude_accounts import refine as refine
from capture.providers.interface import chosen
from capture.transcripts.reader import mapping, text
from memories.text import parse_time

TITLE = "Claude Code"
HOME_VARIABLE, HOME = "CLAUDE_CONFIG_DIR", "~/.claude"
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
    *("-p", "--safe-mode", "--strict-mcp-config", "--disable-slash-commands", "--tools", ""),
    *("--no-session-persistence", "--model", "haiku", "--effort", "low", "--output-format", "stream-json", "--verbose"),
)
OWN_PREFIXES = ("ANTHROPIC_*", "CLAUDE_*", "MAX_*")
KEPT_SETTINGS = ("availableModels", "modelOverrides")
USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
REFUSED_STATUSES = (400, 413, 422)
PAYMENT_REQUIRED = 402
NO_MODEL = "<synthetic>"  # in the lines that report an error


def sign_in(runner: Runner) -> Runner:
    """A stored login wins over a key in the environment, unless the key is for the session's own endpoint."""
    has_key = bool(chosen(runner.environment, accounts.KEYS))
    may_use_login = has_key and not accounts.has_own_endpoint(runner.environment)
    for candidate in [runner.without(*accounts.KEYS), runner] if may_use_login else [runner]:
        settings = _settings_options(candidate) if _user_variables(candidate) else []
        probe = candidate.run(*settings, "auth", "status")
        if is_signed_in(probe):
            return candidate
    raise base.not_signed_in(runner, probe, SIGN_IN)


def is_signed_in(probe: Output) -> bool:
    return probe.code == 0


def call(runner: Runner, instructions: str, request: str, schema: dict[str, Any]) -> Output:
    runner = runner.having(ENVIRONMENT)
    files = ("--system-prompt-file", runner.file("instructions.md", instructions), "--json-schema", json.dumps(schema))
    output = runner.send(*OPTIONS, *files, *_settings_options(runner), request=request)
    return replace(output, model=_model(output))


def _home(runner: Runner) -> Path:
    return Path(runner.environment.get(HOME_VARIABLE) or HOME).expanduser()


def _user_variables(runner: Runner) -> dict[str, str]:
    return accounts.variables_in(accounts.user_settings(_home(runner)))


def _settings_options(runner: Runner) -> list[str]:
    """The `env` of the user's settings wins over the environment, so settings of Pilot's own must win over that."""
    ours, theirs = runner.environment, _user_variables(runner)
    named = accounts.ANY_ACCOUNT
    governing = chosen(theirs, [*OWN_PREFIXES, *named.endpoint, *named.companions, *named.credentials])
    blanked = {name: "" for name in governing if name not in ours}
    differing = {name: ours[name] for name in governing if name in ours and ours[name] != theirs[name]}
    secret = runner.secret_names
    pinned = {name: value for name, value in chosen(ours, [*named.endpoint, *differing]).items() if name not in secret}
    settings: dict[str, Any] = {"env": blanked | pinned | ENVIRONMENT}
    if not differing.keys() & secret:
        return ["--settings", runner.file("settings.json", json.dumps(settings))]

    # A credential may not go in that file, so the user's settings are left out altogether.
    user = accounts.user_settings(_home(runner))
    if user.get("apiKeyHelper") and not chosen(ours, accounts.KEYS):
        raise Unreproducible("Its headers or proxy differ from those that go with your apiKeyHelper.")
    settings |= {name: user[name] for name in KEPT_SETTINGS if name in user}
    return ["--setting-sources", "", "--settings", runner.file("settings.json", json.dumps(settings))]


def _model(output: Output) -> str:
    """`--model haiku` is only a wish: settings can put another model in its place."""
    messages = [mapping(line.get("message")) for line in output.objects() if line.get("type") == "assistant"]
    models = [*(text(message.get("model")) for message in messages), *mapping(_result(output).get("modelUsage"))]
    return next((model for model in models if model not in ("", NO_MODEL)), "")


def is_low_cost(model: str) -> bool:
    return "haiku" in model.lower()


def _result(output: Output) -> dict[str, Any]:
    return next((line for line in output.objects() if line.get("type") == "result"), {})


def tokens(output: Output) -> int:
    return base.count_tokens(_result(output).get("usage"), *USAGE)


def answer(output: Output) -> object:
    if not (result := _result(output)):
        is_too_old = "unknown option" in output.stderr
        raise Failure(State.UNAVAILABLE if is_too_old else State.TEMPORARY, output.complaint())
    message = str(result.get("result") or result.get("subtype"))
    classes = [line.get("error") for line in output.objects() if line.get("type") == "assistant"]
    status, cause = result.get("api_error_status"), result.get("api_error")
    if not result.get("is_error") and result.get("structured_output") is not None:
        return result["structured_output"]
    if cause == "usage_limit_reached" or base.says_limit(message):
        resets = [mapping(line.get("rate_limit_info")).get("resetsAt") for line in output.objects()]
        reset = next(filter(None, map(parse_time, resets)), None)
        raise Failure(State.QUOTA, message, reset or base.reset_time(message))
    if "billing_error" in classes or status == PAYMENT_REQUIRED:
        raise Failure(State.QUOTA, message, cause=Cause.NO_CREDIT)
    if not result.get("is_error") or result.get("terminal_reason") == "prompt_too_long":
        raise BadAnswer
    if result.get("subtype") == "error_max_structured_output_retries":
        raise BadAnswer
    if status in REFUSED_STATUSES or base.REFUSAL.search(message):
        raise BadAnswer(message)
    if status in (401, 403) or cause == "no_credential" or "authentication_failed" in classes:
        raise Failure(State.SIGNED_OUT, message)
    if status == 404:
        raise Failure(State.UNAVAILABLE, message)
    raise base.outage(message)
