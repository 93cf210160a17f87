"""Synthesis through `claude -p`."""

import json
from typing import Any

from capture.providers import base
from capture.providers.base import BadAnswer, Failure, Output, Runner, State
from capture.transcripts.reader import mapping
from memories.text import parse_time

TITLE = "Claude Code"
HOME_VARIABLE, HOME = "CLAUDE_CONFIG_DIR", "~/.claude"
ENDPOINT_VARIABLES = (
    *(f"ANTHROPIC_{name}" for name in ("BASE_URL", "BEDROCK_BASE_URL", "VERTEX_BASE_URL", "VERTEX_PROJECT_ID")),
    *(f"CLAUDE_CODE_USE_{name}" for name in ("BEDROCK", "VERTEX", "FOUNDRY")),
    *("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "AWS_PROFILE", "AWS_REGION", "CLOUD_ML_REGION"),
)
ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in the evidence would be read and sent
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "MAX_STRUCTURED_OUTPUT_RETRIES": "2",
}
OPTIONS = (
    *("-p", "--safe-mode", "--strict-mcp-config", "--disable-slash-commands", "--tools", ""),
    *("--no-session-persistence", "--model", "haiku", "--effort", "low", "--output-format", "stream-json", "--verbose"),
)
USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def sign_in(runner: Runner) -> Runner:
    """The runner that pays the right way: a key in the environment counts only when there is no stored login."""
    keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
    if "ANTHROPIC_BASE_URL" in runner.environment:
        keys.remove("ANTHROPIC_AUTH_TOKEN")  # that is the gateway's own credential
    has_key = any(key in runner.environment for key in keys)
    for candidate in [runner.without(*keys), runner][: 1 + has_key]:
        if is_signed_in(candidate.run("auth", "status")):
            return candidate
    raise Failure(State.SIGNED_OUT, "Not signed in. Run `claude auth login`.")


def is_signed_in(probe: Output) -> bool:
    return probe.code == 0


def call(runner: Runner, instructions: str, request: str, schema: dict[str, Any]) -> Output:
    files = ("--system-prompt-file", runner.file("instructions.md", instructions), "--json-schema", json.dumps(schema))
    runner = Runner(runner.program, runner.environment | ENVIRONMENT, runner.folder)
    return runner.run(*OPTIONS, *files, stdin=request, seconds=base.CALL_SECONDS)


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
    if cause == "usage_limit_reached" or "billing_error" in classes or base.says_limit(message):
        resets = [mapping(line.get("rate_limit_info")).get("resetsAt") for line in output.objects()]
        raise Failure(State.QUOTA, message, next(filter(None, map(parse_time, resets)), None))
    if not result.get("is_error") or result.get("terminal_reason") == "prompt_too_long":
        raise BadAnswer
    if result.get("subtype") == "error_max_structured_output_retries":
        raise BadAnswer
    if status in (401, 403) or cause == "no_credential" or "authentication_failed" in classes:
        raise Failure(State.SIGNED_OUT, message)
    raise Failure(State.UNAVAILABLE if status == 404 else State.TEMPORARY, message)
