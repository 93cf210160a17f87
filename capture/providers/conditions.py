"""How a provider stands, in the terms that its user needs: whether it can work, and if not, who can mend that."""

from dataclasses import dataclass
from datetime import datetime

from django.db import models

from capture import providers, registry, spend
from capture.models import Provider
from capture.providers import interface
from capture.providers.base import Cause, State

LASTING_FAILURES = 7  # in a row, which takes about a quarter of an hour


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
# Where there is none, the reason says what to do.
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
class ConditionReport:
    provider: Provider
    state: str  # the coarser term that the API has always had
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


def report_condition(provider: Provider) -> ConditionReport:
    """From what is recorded: it runs nothing."""
    if not provider.allowed:
        reason = f"Nothing is sent to it until `pilot-memory connect {provider.agent}`."
        return ConditionReport(provider, State.DISCONNECTED.value, Condition.DISCONNECTED, reason)
    if not providers.program(provider):
        reason = providers.not_found(provider.agent)
        return ConditionReport(provider, State.MISSING.value, Condition.MISSING, reason)
    condition = _condition(provider)
    retry_at = None
    if provider.is_resting:
        retry_at = provider.retry_at
    return ConditionReport(
        provider,
        provider.state,
        condition,
        reason=_sentence(provider.reason),
        remedy=_remedy(provider, condition),
        retry_at=retry_at,
    )


def _condition(provider: Provider) -> Condition:
    if provider.cause in BY_CAUSE:
        return BY_CAUSE[provider.cause]
    if provider.state == State.TEMPORARY and provider.failures >= LASTING_FAILURES:
        return Condition.KEEPS_FAILING
    if provider.state in BY_STATE:
        return BY_STATE[provider.state]
    if spend.is_at_ceiling():
        return Condition.AT_CEILING
    if not provider.checked_at or provider.cause == Cause.UNVERIFIABLE:
        return Condition.UNCHECKED
    if provider.state == State.READY:
        return Condition.READY
    return Condition.UNCHECKED


def _remedy(provider: Provider, condition: Condition) -> str:
    if provider.cause == Cause.NO_LOGIN:  # its reason names the command
        return ""
    return REMEDIES.get(condition, "").format(
        title=registry.agent_title(provider.agent),
        program=provider.agent,
        sign_in=interface.CLIS[provider.agent].SIGN_IN,
    )


def _sentence(message: str) -> str:
    """A CLI's own message may lack its full stop."""
    if not message or message.endswith((".", "!", "?", "…")):
        return message
    return f"{message}."
