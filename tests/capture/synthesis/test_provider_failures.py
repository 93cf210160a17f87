"""Providers that fail, refuse or answer badly. No evidence is lost, and no other work is held up."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from capture.models import Provider, Session
from capture.providers import conditions, interface
from capture.synthesis import pipeline
from tests.support.machine import SAMPLES, eventually

# The recorded outputs of the real CLIs, by the state that each puts a provider in.
FAILURES = {
    "auth": "signed_out",
    "auth_subscription": "signed_out",
    "no_login": "signed_out",
    "usage_limit": "quota",
    "credit": "quota",
    "rate_limit": "temporary",
    "overloaded": "temporary",
    "server_error": "temporary",
    "connection_refused": "temporary",
    "truncated": "temporary",
    "unknown_model": "unavailable",
}
BAD_ANSWERS = ["not_json", "too_long", "schema_mismatch", "success"]  # that success has another schema's answer
PROBES = ["probe_success", "probe_no_login"]

each_provider = pytest.mark.parametrize("name", ["claude", "codex"])


def provider_status(pilot, name):
    by_name = {provider["name"]: provider for provider in pilot.status()["providers"]}
    return by_name[name]


def counts(pilot):
    status = pilot.status()
    return {
        "memories": status["memories"],
        "pending": status["pending_evidence"],
        "aside": status["set_aside_evidence"],
    }


def recorded(name, sample):
    path = SAMPLES / name / "headless" / f"{sample}.json"
    output = json.loads(path.read_text())
    return interface.CliOutput(output["rc"], output["stdout"], output["stderr"])


@pytest.mark.slow
@each_provider
@pytest.mark.parametrize(("sample", "state"), FAILURES.items())
def test_a_recorded_failure_leaves_the_evidence_pending(pilot, project, name, sample, state):
    pilot.provider(name, replay=sample)

    project.flush("Why do totals differ?")

    assert provider_status(pilot, name)["state"] == state
    assert counts(pilot) == {"memories": 0, "pending": 1, "aside": 0}
    assert project.titles("totals") == ["Why do totals differ?"]


@pytest.mark.slow
@each_provider
@pytest.mark.parametrize("sample", BAD_ANSWERS)
def test_a_recorded_bad_answer_sets_the_evidence_aside(pilot, project, name, sample):
    pilot.provider(name, replay=sample)

    project.flush("Why do totals differ?")

    assert provider_status(pilot, name)["state"] == "ready"
    assert counts(pilot) == {"memories": 0, "pending": 0, "aside": 1}
    assert project.titles("totals") == ["Why do totals differ?"]


@each_provider
def test_a_recorded_success_is_read(name):
    cli = interface.CLIS[name]
    output = recorded(name, "success")

    assert cli.answer(output) == {"findings": ["Money is stored as integer cents."]}
    assert cli.tokens(output) == 120


@each_provider
def test_a_recorded_probe_tells_whether_there_is_a_login(name):
    cli = interface.CLIS[name]

    assert cli.is_signed_in(recorded(name, "probe_success"))
    assert not cli.is_signed_in(recorded(name, "probe_no_login"))


@each_provider
def test_every_recording_is_replayed_by_a_test(name):
    samples = {path.stem for path in (SAMPLES / name / "headless").iterdir()}

    assert samples == {*FAILURES, *BAD_ANSWERS, *PROBES}


def test_work_fails_over_to_the_other_agent_at_a_limit(pilot, project):
    pilot.provider("claude")
    pilot.provider("codex", replay="usage_limit")

    project.flush("LESSON cents", agent="codex")

    assert [request["name"] for request in pilot.requests()] == ["codex", "claude"]
    assert provider_status(pilot, "codex")["retry_at"]
    assert project.titles() == ["cents"]
    assert pilot.status()["tokens_today"] == 120  # the refused call is free


def test_a_limit_that_comes_back_as_prose_is_a_limit(pilot, project):
    pilot.provider("claude", prose="You've hit your monthly spend limit.")

    project.flush("LESSON cents")

    assert provider_status(pilot, "claude")["state"] == "quota"
    assert counts(pilot) == {"memories": 0, "pending": 1, "aside": 0}


@pytest.mark.parametrize("recase", [str.upper, str.lower])
@pytest.mark.parametrize("ending", ["Try again at {:%I:%M %p}.", "It resets {:%I:%M%p} (UTC)"])
def test_a_reset_time_is_read_in_any_letter_case(pilot, project, recase, ending):
    reset = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=5)
    message = f"You've hit your usage limit. {ending.format(reset)}"
    pilot.provider("claude", prose=recase(message))

    project.flush("LESSON cents")

    assert Provider.named("claude").retry_at == reset + timedelta(minutes=1)


def test_a_provider_that_has_failed_gets_a_cooldown(pilot, project):
    pilot.provider("claude", replay="overloaded")
    project.flush("LESSON cents")
    pilot.provider("claude")

    pipeline.distil_due_batches()

    assert len(pilot.requests()) == 1


def test_putting_the_clock_back_does_not_lengthen_a_cooldown(pilot, project):
    pilot.provider("claude", replay="overloaded")
    project.flush("LESSON cents")
    pilot.provider("claude")
    next_year = timezone.now() + timedelta(days=365)
    Provider.objects.update(failed_at=next_year, retry_at=next_year + timedelta(days=1))

    pipeline.distil_due_batches()

    assert project.titles() == ["cents"]


def test_a_call_that_timed_out_counts_toward_the_ceiling(pilot, project, monkeypatch):
    monkeypatch.setattr(interface, "CALL_SECONDS", 0.5)
    pilot.provider("claude", sleep=60)

    project.flush("LESSON cents")

    assert pilot.status()["tokens_today"] > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "call_seconds", "pending"),
    [({"sleep": 60}, 1, 1), ({"flood": True}, 30, 1), ({}, 30, 0)],
    ids=["hangs", "floods", "answers"],
)
def test_no_child_of_a_provider_outlives_its_call(pilot, project, monkeypatch, script, call_seconds, pending):
    monkeypatch.setattr(interface, "CALL_SECONDS", call_seconds)
    pilot.provider("claude", children=True, **script)

    project.flush("LESSON cents")

    assert counts(pilot)["pending"] == pending
    eventually(lambda: not pilot.processes(), seconds=5)


def test_a_refused_piece_does_not_block_the_rest_of_its_batch(pilot, project):
    pilot.provider("claude")

    project.flush("FILTERED", "LESSON cents")

    assert counts(pilot) == {"memories": 1, "pending": 0, "aside": 1}


def test_a_piece_that_gets_bad_answers_does_not_block_the_rest_of_its_batch(pilot, project):
    pilot.provider("claude")

    project.flush("LESSON worda", "LESSON wordb", "LESSON wordc", "POISON", "LESSON last")

    assert counts(pilot) == {"memories": 4, "pending": 0, "aside": 1}


@pytest.mark.slow
def test_a_session_that_is_refused_throughout_holds_up_no_later_one(pilot, project):
    pilot.provider("claude")
    refused = [f"FILTERED {number}" for number in range(40)]
    project.flush(*refused, session="bad")
    project.tell("LESSON cents", session="good")
    Session.objects.update(closed=True)

    pipeline.distil_due_batches()

    assert "cents" in project.titles(scope="memories")


def test_a_batch_that_makes_a_working_provider_fail_is_set_aside_in_the_end(pilot, project):
    pilot.provider("claude")
    project.tell("OUTAGE", session="bad")

    for word in ("alpha", "beta", "gamma", "delta"):
        project.flush(f"LESSON {word}", session=word)

    assert counts(pilot) == {"memories": 4, "pending": 0, "aside": 1}


def test_an_outage_sets_nothing_aside(pilot, project):
    pilot.provider("claude", replay="server_error")
    project.tell("LESSON cents")

    for _ in range(2 * pipeline.SETBACKS_BEFORE_SPLIT):
        project.flush()

    assert counts(pilot) == {"memories": 0, "pending": 1, "aside": 0}


def test_a_provider_that_only_gives_bad_answers_gets_a_cooldown(pilot, project):
    pilot.provider("claude", replay="not_json")
    questions = [f"Question {number}" for number in range(100)]

    project.flush(*questions)

    assert len(pilot.requests()) == conditions.BAD_ANSWERS_IN_A_ROW
    assert counts(pilot)["pending"] > 90
