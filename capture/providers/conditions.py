"""Records how calls to a provider have gone, with a cooldown after each failure, and reports that in a user's terms."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from capture import registry
from capture.models import Provider
from capture.providers import installations, interface, spend
from capture.providers.failures import Cause, ProviderFailure, State
from memories.text.strings import one_line, redact_and_strip

# The first cooldown and the longest, in seconds. It doubles with each failure in a row.
COOLDOWNS = {
    State.MISSING: (60, 60),
    State.SIGNED_OUT: (30, 600),
    State.TEMPORARY: (15, 900),
    State.QUOTA: (900, 3600),
    State.UNAVAILABLE: (600, 3600),
}
BROKEN_COOLDOWN = (30, 600)  # the program may only be in the middle of an upgrade
MAX_DOUBLINGS = 20
LONGEST_COOLDOWN = timedelta(days=1)  # however far off a stated reset is
SEEN_BY_PROBE = (Cause.NO_LOGIN, Cause.BROKEN)  # the faults that show without a real call
BAD_ANSWERS_IN_A_ROW = 12  # halving a full batch down to one bad item takes fewer
NO_USABLE_ANSWER = "It keeps giving answers that are not findings."
REASON_CHARS = 300
LASTING_FAILURES = 7  # in a row, which takes about a quarter of an hour

logger = logging.getLogger(__name__)


class Condition(models.TextChoices):
    READY = "ready", "Ready"
    UNCHECKED = "unchecked", "Not checked yet"
    AT_CEILING = "at_ceiling", "At the daily ceiling"
    AT_LIMIT = "at_limit", "At its limit"
    FAILING = "failing", "Failing for now"
    KEEPS_FAILING = "keeps_failing", "Keeps failing"
    NO_CREDIT = "no_credit", "No credit"
    UNREACHABLE = "unreachable", "Cannot be reached"
    SIGNED_OUT = "signed_out", "Signed out"
    BROKEN = "broken", "Broken"
    UNAVAILABLE = "unavailable", "Unavailable"
    MISSING = "missing", "Not installed"
    DISCONNECTED = "disconnected", "Not connected"


PAUSED = (Condition.AT_CEILING, Condition.AT_LIMIT, Condition.FAILING)
ABSENT = (Condition.MISSING, Condition.DISCONNECTED)
# For a condition with no remedy here, the provider's reason says what to do.
REMEDIES = {
    Condition.AT_CEILING: "Pilot has spent what it allows itself in a day, and goes on tomorrow.",
    Condition.AT_LIMIT: "Pilot goes on when the limit resets.",
    Condition.FAILING: "Pilot tries again by itself.",
    Condition.KEEPS_FAILING: "See whether `{program}` works in a terminal. Pilot keeps trying.",
    Condition.NO_CREDIT: "Add credit to that account, or sign in to another with `{sign_in}`.",
    Condition.UNREACHABLE: "Check your network, VPN or proxy. Pilot keeps trying.",
    Condition.SIGNED_OUT: "Sign in again with `{sign_in}`, or replace its key.",
    Condition.BROKEN: "Reinstall or upgrade {title}, or mend what that message names.",
    Condition.UNAVAILABLE: "Check the model and endpoint in {title}'s settings, or upgrade it.",
}
BY_CAUSE: dict[str, Condition] = {
    Cause.NO_CREDIT: Condition.NO_CREDIT,
    Cause.UNREACHABLE: Condition.UNREACHABLE,
    Cause.BROKEN: Condition.BROKEN,
}
BY_STATE: dict[str, Condition] = {
    State.QUOTA: Condition.AT_LIMIT,
    State.TEMPORARY: Condition.FAILING,
    State.SIGNED_OUT: Condition.SIGNED_OUT,
    State.UNAVAILABLE: Condition.UNAVAILABLE,
}


@dataclass(frozen=True)
class ProbeResult:
    """What a CLI says of its version and login, which costs no tokens."""

    state: str = State.READY
    reason: str = ""
    needs_this_shell: bool = False  # it has no login, and signs in with a key from the environment
    cause: str = ""


@dataclass(frozen=True)
class ConditionReport:
    """Whether a provider can work and, if not, what its user can do about it."""

    provider: Provider
    state: str  # coarser than `condition`; the API gives both
    condition: Condition
    reason: str = ""
    remedy: str = ""
    retry_at: datetime | None = None

    @property
    def needs_user(self) -> bool:
        return self.condition not in (Condition.READY, Condition.UNCHECKED, *PAUSED, *ABSENT)

    @property
    def explanation(self) -> str:
        name = registry.agent_title(self.provider.agent)
        if self.provider.account:
            name += f" ({self.provider.account})"
        reason = self.reason or f"{self.condition.label}."
        if self.remedy:
            return f"{name}: {reason} {self.remedy}"
        return f"{name}: {reason}"


def record_success(provider: Provider) -> None:
    _record_state(provider, State.READY, failures=0, failed_at=None, retry_at=None)


def start_cooldown(provider: Provider, failure: ProviderFailure) -> None:
    """Record a failure, and leave the provider alone until the reset that it stated or until its cooldown ends."""
    if failure.state == State.READY:  # the call was cut short because the server is stopping
        return
    now = timezone.now()
    if failure.retry_at and failure.retry_at > now:
        retry_at = min(failure.retry_at, now + LONGEST_COOLDOWN)
    else:
        first, longest = BROKEN_COOLDOWN if failure.cause == Cause.BROKEN else COOLDOWNS[State(failure.state)]
        doublings = min(provider.failures, MAX_DOUBLINGS)
        retry_at = now + timedelta(seconds=min(first * 2**doublings, longest))
    _record_state(
        provider,
        failure.state,
        failure.reason,
        failure.cause,
        failures=provider.failures + 1,
        failed_at=now,
        retry_at=retry_at,
    )
    logger.info("%s rests until %s (%s)", provider.name, retry_at.isoformat(timespec="seconds"), failure.state)


def end_cooldowns() -> None:
    Provider.objects.update(retry_at=None)


def record_bad_answer(provider: Provider, complaint: str = "") -> None:
    """Count an unusable answer. Only a long run of them starts a cooldown."""
    in_a_row = 1
    if provider.state == State.READY or gives_bad_answers(provider):  # otherwise its failures were of another kind
        in_a_row += provider.failures
    if in_a_row >= BAD_ANSWERS_IN_A_ROW:  # then it may not be the batch's fault
        start_cooldown(provider, ProviderFailure(State.UNAVAILABLE, f"{NO_USABLE_ANSWER} {complaint}"))
    else:
        _record_state(provider, State.READY, failures=in_a_row, retry_at=None)


def gives_bad_answers(provider: Provider) -> bool:
    return provider.reason.startswith(NO_USABLE_ANSWER)


def record_probe(provider: Provider, result: ProbeResult) -> None:
    """Record a probe's result. It sees only the program and the login, so it never overrules what a call found.

    It starts no cooldown either, since the next call may have a key that the probe lacked.
    """
    is_settled_by_probe = provider.state in (State.READY, State.MISSING) or provider.cause in SEEN_BY_PROBE
    if result.cause in SEEN_BY_PROBE:
        _record_state(provider, result.state, result.reason, result.cause)
    elif not is_settled_by_probe:
        update_provider(provider, checked_at=timezone.now())
    elif result.state != State.READY:
        _record_state(provider, State.READY, result.reason, Cause.UNVERIFIABLE)
    elif provider.state == State.READY:  # its bad answers are still counted
        _record_state(provider, State.READY, failures=provider.failures, retry_at=None)
    else:
        _record_state(provider, State.READY, failures=0, retry_at=None)


def _record_state(provider: Provider, state: str, reason: str = "", cause: str = "", **more: object) -> None:
    reason = one_line(redact_and_strip(reason), REASON_CHARS)
    update_provider(provider, state=state, reason=reason, cause=cause, checked_at=timezone.now(), **more)


def update_provider(provider: Provider, **values: object) -> None:
    """Save only these fields. A full save could undo a `disconnect` that the user ran during the call."""
    defaults = {"account": provider.account, **values}
    Provider.objects.update_or_create(name=provider.name, defaults=defaults)


def report_condition(provider: Provider) -> ConditionReport:
    """Return a provider's condition from what is recorded, without running its CLI."""
    if not provider.allowed:
        reason = f"Nothing is sent to it until `pilot-memory connect {provider.agent}`."
        return ConditionReport(provider, State.DISCONNECTED.value, Condition.DISCONNECTED, reason)
    if not installations.provider_program(provider):
        reason = installations.not_found_message(provider.agent)
        return ConditionReport(provider, State.MISSING.value, Condition.MISSING, reason)

    condition = _recorded_condition(provider)
    reason = provider.reason
    if reason and not reason.endswith((".", "!", "?", "…")):  # a CLI's own message may lack its full stop
        reason += "."
    remedy = ""
    if provider.cause != Cause.NO_LOGIN:  # there, the reason names the command to run
        remedy = REMEDIES.get(condition, "").format(
            title=registry.agent_title(provider.agent),
            program=provider.agent,
            sign_in=interface.CLIS[provider.agent].sign_in_command,
        )
    retry_at = provider.retry_at if provider.is_cooling_down else None
    return ConditionReport(provider, provider.state, condition, reason, remedy, retry_at)


def _recorded_condition(provider: Provider) -> Condition:
    if provider.cause in BY_CAUSE:
        return BY_CAUSE[provider.cause]
    if provider.state == State.TEMPORARY and provider.failures >= LASTING_FAILURES:
        return Condition.KEEPS_FAILING
    if provider.state in BY_STATE:
        return BY_STATE[provider.state]
    if spend.is_at_ceiling():
        return Condition.AT_CEILING
    if provider.state == State.READY and provider.checked_at and provider.cause != Cause.UNVERIFIABLE:
        return Condition.READY
    return Condition.UNCHECKED
