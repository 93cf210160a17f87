"""Calling a provider under an account, and resting it when it fails."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from capture import batches, findings, spend
from capture.agents import AGENTS, OPTION, WITHHELD
from capture.agents import CLIS as CLIS
from capture.models import Provider, Session
from capture.providers import accounts, base, guard, homes, programs
from capture.providers.accounts import Account
from capture.providers.base import Broken, Cause, Failure, Runner, State, Unanswered, Unreproducible
from capture.providers.interface import chosen
from memories.text import clean, one_line

FOLDER_PREFIX = "pilot-synthesis-"
# The first rest in seconds. It doubles with each failure in a row, up to the second number.
RESTS = {
    State.MISSING: (60, 60),
    State.SIGNED_OUT: (30, 600),
    State.TEMPORARY: (15, 900),
    State.QUOTA: (900, 3600),
    State.UNAVAILABLE: (600, 3600),
}
BROKEN_REST = (30, 600)  # it may only be in the middle of an upgrade
LONGEST_REST = timedelta(days=1)  # however far off a stated reset is
SEEN_BY_PROBE = (Cause.NO_LOGIN, Cause.BROKEN)
BAD_ANSWERS_IN_A_ROW = 12  # halving a full batch down to one bad item takes fewer
NO_USABLE_ANSWER = "It keeps giving answers that are not findings."
REASON_CHARS = 300
# All that a child gets beside its account's variables: where the user's things and version managers are.
MACHINE_VARIABLES = (
    *("HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*", "DBUS_SESSION_BUS_ADDRESS"),
    *("NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "NIX_LD*", "PILOT_MEMORY_DATA_DIR"),
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Readiness:
    """What a CLI says of itself, at no cost."""

    state: str = State.READY
    reason: str = ""
    needs_this_shell: bool = False  # it has no login, and signs in with a key from the environment
    cause: str = ""


def every() -> list[Provider]:
    """Each agent under its default account."""
    known = Provider.objects.in_bulk()
    return [known.get(name) or Provider(name=name) for name in CLIS]


def get(name: str) -> Provider:
    return Provider.of(name)


def in_order(agent: str) -> list[Provider]:
    """The default accounts that may be tried now, this agent's first."""
    usable = [one for one in every() if one.allowed and not one.is_resting and program(one)]
    return sorted(usable, key=lambda one: one.name != agent)


def home(name: str) -> Path:
    """The one that this process's environment names."""
    return AGENTS[name].home(os.environ)


def is_own_run(cwd: str) -> bool:
    return Path(cwd).parent.name.startswith(FOLDER_PREFIX)


def allow(name: str, allowed: bool) -> None:
    if allowed:
        homes.connect(AGENTS[name])
    else:
        homes.leave_out(AGENTS[name])


def program(provider: Provider) -> str | None:
    return programs.find(AGENTS[provider.agent])


def not_found(name: str) -> str:
    return f"`{name}` was not found. Put it on the PATH, then run `pilot-memory connect {name}`."


@contextmanager
def runner(provider: Provider, account: Account | None = None, session: Session | None = None) -> Iterator[Runner]:
    """Under the agent's default account, unless another is given."""
    agent = AGENTS[provider.agent]
    if not (account := account or accounts.default(agent)):
        raise Unreproducible(f"{agent.title} has several homes, and none is the default.")
    if not (found := program(provider)):
        raise Failure(State.MISSING, not_found(agent.name))
    own = accounts.environment(account, session)
    options = {name: value for name, value in own.items() if name.startswith(OPTION)}
    variables = {name: value for name, value in own.items() if name not in options}
    secret_names = frozenset(name for name, value in own.items() if agent.note({name: value}).get(name) != value)
    try:
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as parent:
            (folder := Path(parent, "empty")).mkdir()
            place = {"PATH": programs.search_path(agent), "PWD": str(folder), guard.MARK: parent}
            environment = chosen(os.environ, MACHINE_VARIABLES) | variables | place
            yield Runner(found, environment, folder, options, secret_names)
    except OSError as error:
        if error.filename == found:
            raise Broken(found, f"{error.strerror}.") from error
        raise Failure(State.TEMPORARY, f"It could not be run: {error.strerror}.") from error


def ask(
    provider: Provider, request: batches.Request, account: Account | None = None, session: Session | None = None
) -> object:
    cli = CLIS[provider.agent]
    with runner(provider, account, session) as plain:
        signed_in = _sign_in(provider, plain, account if session and session.agent == provider.agent else None)
        try:
            output = cli.call(signed_in, batches.INSTRUCTIONS, request.text, findings.SCHEMA)
        except Unanswered:
            spend.record(provider.agent, request.tokens)
            raise
    if cli.tokens(output) and output.model:
        _update(provider, model=one_line(output.model, 200))
    estimate = request.tokens  # for a call that reports no usage
    try:
        return cli.answer(output)
    except Failure:
        estimate = 0
        raise
    finally:
        spend.record(provider.agent, cli.tokens(output) or estimate)


def _sign_in(provider: Provider, plain: Runner, own: Account | None) -> Runner:
    """A session that had a key is not signed out just because this process has not been lent it."""
    try:
        return CLIS[provider.agent].sign_in(plain)
    except Failure as failure:
        keys = chosen(own.noted, own.needs.optional) if own else {}
        lacking = [name for name, value in keys.items() if value.startswith(WITHHELD) and name not in plain.environment]
        if failure.state == State.SIGNED_OUT and lacking:
            raise Unreproducible.for_lack_of(lacking, provider.agent) from failure
        raise


def examine(account: Account) -> Readiness:
    agent, oldest = account.agent, account.cli.OLDEST
    try:
        with runner(Provider(name=agent.name), account) as plain:
            version = re.search(r"\d+\.\d+\.\d+", base.version(plain))
            if version and _numbers(version[0]) < _numbers(oldest):
                reason = f"{plain.program} is version {version[0]}, and Pilot needs {oldest} or later. Upgrade it."
                return Readiness(State.UNAVAILABLE, reason, cause=Cause.BROKEN)
            signed_in = _sign_in(Provider(name=agent.name), plain, account)
    except Unreproducible as obstacle:
        return Readiness(obstacle.state, obstacle.reason, cause=Cause.UNVERIFIABLE)
    except Failure as failure:
        return Readiness(failure.state, failure.reason, cause=failure.cause)
    return Readiness(needs_this_shell=bool(chosen(signed_in.environment, account.needs.optional)))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def rest(provider: Provider, failure: Failure) -> None:
    if failure.state == State.READY:  # the server is stopping
        return
    now = timezone.now()
    first, longest = BROKEN_REST if failure.cause == Cause.BROKEN else RESTS[State(failure.state)]
    retry_at = now + timedelta(seconds=min(first * 2 ** min(provider.failures, 20), longest))
    if failure.retry_at and failure.retry_at > now:
        retry_at = min(failure.retry_at, now + LONGEST_REST)
    reason = one_line(clean(failure.reason), REASON_CHARS)
    failures = provider.failures + 1
    _note(provider, failure.state, reason, failure.cause, failures=failures, failed_at=now, retry_at=retry_at)
    logger.info("%s rests until %s (%s)", provider.name, retry_at.isoformat(timespec="seconds"), failure.state)


def note_bad_answer(provider: Provider, complaint: str = "") -> None:
    failures = provider.failures if provider.state == State.READY or gives_bad_answers(provider) else 0
    if failures + 1 >= BAD_ANSWERS_IN_A_ROW:  # then it may not be the batch's fault
        rest(provider, Failure(State.UNAVAILABLE, f"{NO_USABLE_ANSWER} {complaint}"))
    else:
        _note(provider, State.READY, failures=failures + 1, retry_at=None)


def gives_bad_answers(provider: Provider) -> bool:
    return provider.reason.startswith(NO_USABLE_ANSWER)


def note_success(provider: Provider) -> None:
    _note(provider, State.READY, failures=0, failed_at=None, retry_at=None)


def note_probe(provider: Provider, readiness: Readiness) -> None:
    """A probe sees only the program and whether there is a login, so it does not overrule what a call found.

    It starts no rest either: the next call may be lent a key that the probe lacked.
    """
    reason = one_line(clean(readiness.reason), REASON_CHARS)
    is_settled_by_probe = provider.state in (State.READY, State.MISSING) or provider.cause in SEEN_BY_PROBE
    if readiness.cause in SEEN_BY_PROBE:
        _note(provider, readiness.state, reason, readiness.cause)
    elif not is_settled_by_probe:
        _update(provider, checked_at=timezone.now())
    elif readiness.state == State.READY:
        failures = provider.failures if provider.state == State.READY else 0  # bad answers are still counted
        _note(provider, State.READY, failures=failures, retry_at=None)
    else:
        _note(provider, State.READY, reason, Cause.UNVERIFIABLE)


def wake_all() -> None:
    Provider.objects.update(retry_at=None)


def _note(provider: Provider, state: str, reason: str = "", cause: str = "", **more: object) -> None:
    _update(provider, state=state, reason=reason, cause=cause, checked_at=timezone.now(), **more)


def _update(provider: Provider, **values: object) -> None:
    """Leaves `allowed` alone: the user may have disconnected during the call."""
    Provider.objects.update_or_create(name=provider.name, defaults={"account": provider.account, **values})
