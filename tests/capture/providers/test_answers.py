"""Reading what a provider's CLI printed: its answer, its cost, or why there is none."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from capture.agents.claude.provider import ClaudeCli
from capture.agents.codex.provider import CodexCli
from capture.providers import failures
from capture.providers.failures import BadAnswer, Cause, ProviderFailure, State
from capture.providers.interface import CliOutput
from tests.support.machine import SAMPLES

BAD_ANSWER = "bad answer"
RECORDED = {
    "auth": State.SIGNED_OUT,
    "auth_subscription": State.SIGNED_OUT,
    "no_login": State.SIGNED_OUT,
    "usage_limit": State.QUOTA,
    "credit": State.QUOTA,
    "rate_limit": State.TEMPORARY,
    "overloaded": State.TEMPORARY,
    "server_error": State.TEMPORARY,
    "connection_refused": State.TEMPORARY,
    "truncated": State.TEMPORARY,
    "unknown_model": State.UNAVAILABLE,
    "not_json": BAD_ANSWER,
    "too_long": BAD_ANSWER,
}
CLAUDE = ClaudeCli()
CODEX = CodexCli()
CLIS = {"claude": CLAUDE, "codex": CODEX}
LIMIT = "You've hit your usage limit. Try again at 1:34 PM."


@pytest.fixture(autouse=True)
def pilot():
    """Nothing is run or stored, so these tests are spared a scratch machine."""


def recorded(name, sample):
    fields = json.loads((SAMPLES / name / "headless" / f"{sample}.json").read_text())
    return CliOutput(fields["rc"], fields["stdout"], fields["stderr"])


def printing(*lines):
    return CliOutput(0, "\n".join(map(json.dumps, lines)), "")


def claude_error(*before, **fields):
    return printing(*before, {"type": "result", "is_error": True, "result": "It failed"} | fields)


def codex_error(message):
    return printing({"type": "turn.failed", "error": {"message": message}})


def codex_saying(*messages):
    items = [{"item": {"type": "agent_message", "text": message}} for message in messages]
    return printing(*items, {"type": "turn.completed"})


def failure_of(cli, output):
    with pytest.raises((ProviderFailure, BadAnswer)) as raised:
        cli.answer(output)
    return raised.value


def state_of(cli, output):
    return getattr(failure_of(cli, output), "state", BAD_ANSWER)


@pytest.mark.parametrize("name", CLIS)
@pytest.mark.parametrize("sample", RECORDED)
def test_a_recorded_failure_is_classified(name, sample):
    assert state_of(CLIS[name], recorded(name, sample)) == RECORDED[sample]


@pytest.mark.parametrize("name", CLIS)
@pytest.mark.parametrize(
    ("sample", "cause"),
    [("credit", Cause.NO_CREDIT), ("connection_refused", Cause.UNREACHABLE), ("usage_limit", ""), ("overloaded", "")],
)
def test_a_failure_that_the_user_must_repair_has_its_cause(name, sample, cause):
    assert failure_of(CLIS[name], recorded(name, sample)).cause == cause


@pytest.mark.parametrize(
    ("output", "state"),
    [
        (claude_error(api_error="usage_limit_reached"), State.QUOTA),
        (claude_error(api_error_status=402), State.QUOTA),
        (claude_error({"type": "assistant", "error": "billing_error"}), State.QUOTA),
        (claude_error(api_error_status=403), State.SIGNED_OUT),
        (claude_error(api_error="no_credential"), State.SIGNED_OUT),
        (claude_error({"type": "assistant", "error": "authentication_failed"}), State.SIGNED_OUT),
        (claude_error(api_error_status=413), BAD_ANSWER),
        (claude_error(terminal_reason="prompt_too_long"), BAD_ANSWER),
        (claude_error(subtype="error_max_structured_output_retries"), BAD_ANSWER),
        (claude_error(result="Blocked by the content filter"), BAD_ANSWER),
        (claude_error(structured_output={"findings": []}), State.TEMPORARY),
        (CliOutput(1, "", "error: unknown option '--safe-mode'"), State.UNAVAILABLE),
        (CliOutput(1, "{not JSON", ""), State.TEMPORARY),
    ],
)
def test_each_sign_of_a_claude_failure_is_enough_alone(output, state):
    assert state_of(CLAUDE, output) == state


@pytest.mark.parametrize(
    ("output", "state"),
    [
        (codex_error("Flagged by the usage policy"), BAD_ANSWER),
        (codex_error("status 413"), BAD_ANSWER),
        (codex_error("NOT LOGGED IN"), State.SIGNED_OUT),
        (codex_saying(LIMIT), State.QUOTA),
        (codex_saying(LIMIT + " And so on." * 50), BAD_ANSWER),  # a long answer that only quotes a notice
        (CliOutput(2, "", "error: unexpected argument '--ephemeral'"), State.UNAVAILABLE),
    ],
)
def test_each_sign_of_a_codex_failure_is_enough_alone(output, state):
    assert state_of(CODEX, output) == state


@pytest.mark.parametrize("words", ["Unable to connect", "Not logged in", "Out of credits", "Model x not found", LIMIT])
def test_a_failure_keeps_the_clis_own_words(words):
    assert failure_of(CODEX, codex_error(words)).reason == words
    assert failure_of(CLAUDE, claude_error(result=words)).reason == words


def test_a_crash_is_reported_by_its_last_line():
    assert failure_of(CLAUDE, CliOutput(1, "", "Starting\nLoading\nOut of memory\n")).reason == "Out of memory"


def test_a_silent_exit_is_reported_by_its_status():
    assert "status 7" in failure_of(CODEX, CliOutput(7, "", "")).reason


def test_codexs_answer_is_its_last_message_without_a_fence():
    output = codex_saying("Let me think", '```json\n{"findings": []}\n```\n')
    assert CODEX.answer(output) == {"findings": []}


@pytest.mark.parametrize(
    ("cli", "output"),
    [
        (CODEX, codex_error(LIMIT)),
        (CODEX, codex_saying(LIMIT)),
        (CLAUDE, claude_error(result=LIMIT)),
    ],
)
def test_a_limit_lasts_until_a_minute_after_its_stated_reset(cli, output):
    assert f"{failure_of(cli, output).retry_at:%H:%M:%S}" == "13:35:00"


def test_claudes_exact_reset_time_wins_over_its_words():
    output = claude_error({"rate_limit_info": {"resetsAt": 1_900_000_000}}, result=LIMIT)
    assert failure_of(CLAUDE, output).retry_at == datetime.fromtimestamp(1_900_000_000, UTC)


def test_a_reset_time_is_in_the_zone_that_it_names():
    reset = failures.parse_reset_time("It resets 3pm (Asia/Tokyo)")
    assert f"{reset.astimezone(UTC):%H:%M}" == "06:01"


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_reset_time_with_no_date_is_the_next_such_time(hours):
    stated = timezone.now() + timedelta(hours=hours)
    wait = failures.parse_reset_time(f"It resets {stated:%I:%M%p} (UTC)") - timezone.now()
    assert round(wait / timedelta(hours=1)) == hours % 24


def test_claudes_cached_tokens_are_counted():
    usage = {
        "input_tokens": 1,
        "cache_creation_input_tokens": 20,
        "cache_read_input_tokens": 300,
        "output_tokens": 4000,
    }
    assert CLAUDE.tokens(printing({"type": "result", "usage": usage})) == 4321


def test_codexs_tokens_are_added_up_over_its_turns():
    turn = {"usage": {"input_tokens": 100, "output_tokens": 20}}
    assert CODEX.tokens(printing(turn, turn)) == 240


@pytest.mark.parametrize("count", [-5, "12", None, 1 << 50])
def test_a_count_of_tokens_that_makes_no_sense_is_ignored(count):
    assert CODEX.tokens(printing({"usage": {"input_tokens": count, "output_tokens": 20}})) == 20
