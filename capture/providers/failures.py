"""The ways in which a call to a provider fails, and the wording by which any CLI's message is classified."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from dateutil import parser, tz

from capture.models import Provider
from capture.registry import OPTION

LIMIT_NOTICE = re.compile(r"(?:hit|reached) your.{0,30} limit|(?:usage|spend) limit reached", re.IGNORECASE)
MAX_NOTICE_CHARS = 400
RESET_TIME = re.compile(
    r"(?:try again|resets?)(?: at| on)? (?P<time>.{0,40}?\d ?[ap]m)\b(?: \((?P<zone>[\w/+-]{1,40})\))?", re.IGNORECASE
)
REFUSAL = re.compile(
    r"content.?(?:filter|policy|management)|usage polic|flagged|invalid.?prompt|guardrail", re.IGNORECASE
)
NO_CONNECTION = re.compile(
    r"connection (?:refused|failed|error)|unable to connect|error sending request|certificate"
    r"|\b(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(?:HOST|NET)UNREACH)\b",
    re.IGNORECASE,
)
MODEL_NOT_ENABLED = re.compile(
    r"model.{0,200}(?:does not exist|not (?:found|supported|available|enabled|allowed)|is invalid)"
    r"|(?:invalid|unknown|no such|unsupported) model|(?:access|issue with)(?: to)?(?: the| this)?(?: selected)? model",
    re.IGNORECASE,
)

State = Provider.State
Cause = Provider.Cause


class ProviderFailure(Exception):
    """The provider could not do the work, through no fault of the batch. `state` decides its cooldown."""

    def __init__(self, state: str, reason: str, retry_at: datetime | None = None, cause: str = "") -> None:
        super().__init__(reason)
        self.state = state
        self.reason = reason
        self.retry_at = retry_at
        self.cause = cause


class BrokenProgram(ProviderFailure):
    """The program itself does not work, whoever is signed in."""

    def __init__(self, program: str, complaint: str) -> None:
        super().__init__(State.UNAVAILABLE, f"{program} does not work: {complaint}", cause=Cause.BROKEN)


class UnansweredCall(ProviderFailure):
    """The request was sent and Pilot gave up waiting, so it may well have been paid for."""


class AccountUnavailable(ProviderFailure):
    """Pilot cannot identify or use the session's account just now. The provider itself may be working."""

    def __init__(self, reason: str) -> None:
        super().__init__(State.UNAVAILABLE, reason)

    @classmethod
    def at_another_endpoint(cls, shown: str) -> "AccountUnavailable":
        return cls(f"Its transcript shows an endpoint ({shown}) that its agent's settings do not lead to here.")

    @classmethod
    def for_lack_of(cls, names: Sequence[str], agent: str) -> "AccountUnavailable":
        lacking = " and ".join(name.removeprefix(OPTION) for name in names)
        return cls(
            f"It needs {lacking}, which Pilot never stores. It goes on at the next `{agent}` session there under "
            "that account, or after `pilot-memory start` in a shell that has the same variables."
        )


class BadAnswer(Exception):
    """The provider ran, but refused this batch or gave no usable answer to it."""


def temporary_failure(message: str) -> ProviderFailure:
    if NO_CONNECTION.search(message):
        return ProviderFailure(State.TEMPORARY, message, cause=Cause.UNREACHABLE)
    return ProviderFailure(State.TEMPORARY, message)


def is_limit_notice(message: str) -> bool:
    """Return whether a message only says that a usage limit was hit. That can arrive as an ordinary answer."""
    return len(message) < MAX_NOTICE_CHARS and bool(LIMIT_NOTICE.search(message))


def parse_reset_time(message: str) -> datetime | None:
    """Return the time in "try again at 1:34 PM" or "resets 3pm (Europe/Oslo)". With no date, it is the next one."""
    stated = RESET_TIME.search(message)
    if not stated:
        return None
    zone = tz.gettz(stated["zone"]) or tz.tzlocal()
    now = datetime.now(zone)
    this_hour = now.replace(minute=0, second=0, microsecond=0)
    try:
        moment = parser.parse(stated["time"], default=this_hour)
    except (ValueError, OverflowError):
        return None
    moment += timedelta(minutes=1)  # the seconds are not given
    if moment <= now:
        moment += timedelta(days=1)
    return moment
