"""How long a provider is left alone after it fails, and what a probe may change of that."""

from datetime import timedelta

import pytest
from django.utils import timezone

from capture.models import Provider
from capture.providers import calls, conditions
from capture.providers.conditions import Condition, ProbeResult
from capture.providers.failures import BrokenProgram, Cause, ProviderFailure, State

OUTAGE = ProviderFailure(State.TEMPORARY, "Overloaded")
SIGNED_OUT = ProbeResult(State.SIGNED_OUT, "Not signed in.", cause=Cause.NO_LOGIN)


def claude():
    return Provider.named("claude")


def cooldown_seconds(failure):
    conditions.start_cooldown(claude(), failure)
    provider = claude()
    return round((provider.retry_at - provider.failed_at).total_seconds())


def test_a_cooldown_doubles_with_each_failure_up_to_its_limit():
    assert [cooldown_seconds(OUTAGE) for _ in range(8)] == [15, 30, 60, 120, 240, 480, 900, 900]


def test_a_broken_program_is_tried_again_soon():
    assert cooldown_seconds(BrokenProgram("claude", "It crashed.")) == conditions.BROKEN_COOLDOWN[0]


@pytest.mark.parametrize(("hours_ahead", "seconds"), [(2, 7200), (1000, 86_400), (-1, 900)])
def test_a_stated_reset_is_believed_if_it_is_within_the_next_day(hours_ahead, seconds):
    reset = timezone.now() + timedelta(hours=hours_ahead)
    assert cooldown_seconds(ProviderFailure(State.QUOTA, "Limit", reset)) == pytest.approx(seconds, abs=60)


def test_a_success_ends_a_run_of_failures():
    conditions.start_cooldown(claude(), OUTAGE)
    conditions.record_success(claude())
    provider = claude()
    assert (provider.state, provider.failures, provider.retry_at) == (State.READY, 0, None)


def test_a_call_that_was_cut_short_by_a_stop_starts_no_cooldown():
    conditions.start_cooldown(claude(), ProviderFailure(State.READY, ""))
    assert not claude().is_cooling_down


def test_a_failures_reason_is_redacted():
    conditions.start_cooldown(claude(), ProviderFailure(State.SIGNED_OUT, "Refused\nsk-ant-api03-Zx81Qw9LmN4vB7cK2pRt"))
    assert claude().reason == "Refused [REDACTED]"


def test_earlier_outages_do_not_count_as_bad_answers():
    Provider.objects.create(name="claude", state=State.TEMPORARY, failures=conditions.BAD_ANSWERS_IN_A_ROW)
    conditions.record_bad_answer(claude())
    assert (claude().state, claude().failures) == (State.READY, 1)


def test_a_probe_does_not_end_a_cooldown_that_a_call_began():
    conditions.start_cooldown(claude(), OUTAGE)
    conditions.record_probe(claude(), ProbeResult())
    assert (claude().state, claude().is_cooling_down) == (State.TEMPORARY, True)


def test_a_probe_that_finds_no_login_starts_no_cooldown():
    conditions.record_probe(claude(), SIGNED_OUT)
    provider = claude()
    assert (provider.state, provider.reason, provider.is_cooling_down) == (State.SIGNED_OUT, "Not signed in.", False)


def test_a_probe_that_finds_a_login_again_ends_the_cooldown():
    conditions.start_cooldown(claude(), ProviderFailure(State.SIGNED_OUT, "Not signed in.", cause=Cause.NO_LOGIN))
    conditions.record_probe(claude(), ProbeResult())
    provider = claude()
    assert (provider.state, provider.failures, provider.retry_at) == (State.READY, 0, None)


def test_a_probe_does_not_reset_the_count_of_bad_answers():
    conditions.record_bad_answer(claude())
    conditions.record_probe(claude(), ProbeResult())
    assert claude().failures == 1


@pytest.mark.parametrize(
    ("cause", "seconds_ago", "is_due"),
    [("", 60, False), ("", 200, True), ("", -200, True), (Cause.NO_LOGIN, 1, False), (Cause.NO_LOGIN, 60, True)],
)
def test_a_fault_that_the_user_may_be_repairing_is_probed_sooner(cause, seconds_ago, is_due):
    checked_at = timezone.now() - timedelta(seconds=seconds_ago)
    assert calls.is_probe_due(Provider(name="claude", cause=cause, checked_at=checked_at)) == is_due


def test_an_outage_needs_the_user_only_once_it_has_lasted(pilot):
    pilot.provider("claude")
    seen = []
    for _ in range(conditions.LASTING_FAILURES):
        conditions.start_cooldown(claude(), OUTAGE)
        seen.append(conditions.report_condition(claude()).condition)
    assert seen[-2:] == [Condition.FAILING, Condition.KEEPS_FAILING]
