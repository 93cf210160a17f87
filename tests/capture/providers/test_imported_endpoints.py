"""A past session whose transcript shows another endpoint is distilled there, or not at all."""

import json

import pytest

from capture.models import Transcript
from tests.support.machine import claude_lines, codex_lines

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}
GATEWAY = {"ANTHROPIC_BASE_URL": "https://gateway.example", "ANTHROPIC_AUTH_TOKEN": "made-up"}


def answer(id="msg_01AbCdEfGhIjKlMnOpQrStUv", model="claude-sonnet-4-5-20250929"):
    return {"type": "assistant", "message": {"id": id, "model": model, "content": [{"type": "text", "text": "Done."}]}}


def route(provider):
    return {"type": "api-request-route", "provider": provider}


@pytest.fixture
def bring(pilot, shop):
    pilot.provider("claude")
    pilot.provider("codex")

    def run(*lines, settings=None, options=()):
        if settings:
            pilot.write(".claude/settings.json", json.dumps({"env": settings}))
        path = pilot.write("a.jsonl", claude_lines(("user", "LESSON cents"), *lines, answer(), cwd=shop))
        told = pilot.cli("import_transcripts", path, *options)
        pilot.cli("flush")
        return told

    return run


@pytest.mark.parametrize(
    "line",
    [
        answer(id="msg_bdrk_01AbCdEfGh"),
        answer(id="msg_vrtx_01AbCdEfGh"),
        answer(id="gen-1767000000-abc"),
        answer(model="us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        answer(model="claude-sonnet-4-5@20250929"),
        answer(model="glm-4.6"),
        route("foundry"),
        route("customEndpoint"),
        route("aCloudOfTomorrow"),
    ],
)
def test_it_stays_history_only_and_the_import_says_so(pilot, shop, bring, line):
    assert "History only, and not distilled: 1 session. Its transcript shows an endpoint" in bring(line)
    assert not pilot.requests()
    assert pilot.titles(shop, "cents") == ["LESSON cents"]


def test_a_dry_run_makes_no_request_of_it(bring):
    assert "about 0 tokens" in bring(route("bedrock"), options=["--dry-run"])


def test_a_session_with_anthropic_itself_is_distilled(pilot, bring):
    bring(route("anthropic"))
    assert len(pilot.requests()) == 1


@pytest.mark.parametrize(("provider", "settings"), [("bedrock", BEDROCK), ("customEndpoint", GATEWAY)])
def test_it_is_distilled_where_the_settings_lead_to_that_endpoint(pilot, bring, provider, settings):
    bring(route(provider), settings=settings)
    [request] = pilot.requests()
    assert request["environment"].items() >= settings.items()


@pytest.mark.parametrize("provider", ["vertex", "anthropic"])
def test_settings_that_lead_to_another_cloud_do_not_get_it(pilot, bring, provider):
    bring(route(provider), settings=BEDROCK)
    assert not pilot.requests()


def test_one_that_an_earlier_release_had_queued_is_not_sent(pilot, bring):
    bring(answer(id="msg_bdrk_01AbCdEfGh"), options=["--history-only"])
    transcript = Transcript.objects.get()
    del transcript.state["provider"]
    transcript.importing = transcript.needs_review = True
    transcript.save()
    pilot.cli("flush")
    assert not pilot.requests()


@pytest.mark.parametrize(("model", "requests"), [("gpt-5.5", 1), ("qwen3-coder", 0), ("gpt-oss-120b", 0)])
def test_a_codex_session_on_a_model_that_is_not_openais_stays_history_only(pilot, shop, model, requests):
    pilot.provider("codex")
    turn = {"type": "turn_context", "model": model}
    lines = codex_lines(turn, ("user", "LESSON cents"), cwd=shop, model_provider="openai")
    pilot.cli("import_transcripts", pilot.write("a.jsonl", lines))
    pilot.cli("flush")
    assert len(pilot.requests()) == requests
