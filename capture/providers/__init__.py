"""Calling a provider under an account, and resting it when it fails."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.utils import timezone

from capture import spend
from capture.models import Provider, Session
from capture.providers import accounts, base, guard, homes, programs
from capture.providers.accounts import Account
from capture.providers.base import Broken, Cause, CliRunner, Failure, State, Unanswered, Unreproducible
from capture.providers.interface import CLIS, select_variables
from capture.registry import AGENTS, OPTION, WITHHELD, Agent, Environment
from memories.text.strings import one_line, redact_and_strip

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
MAX_DOUBLINGS = 20
LONGEST_REST = timedelta(days=1)  # however far off a stated reset is
SEEN_BY_PROBE = (Cause.NO_LOGIN, Cause.BROKEN)
BAD_ANSWERS_IN_A_ROW = 12  # halving a full batch down to one bad item takes fewer
NO_USABLE_ANSWER = "It keeps giving answers that are not findings."
REASON_CHARS = 300
MODEL_CHARS = 200
MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,199}")
VERSION = re.compile(r"\d+\.\d+\.\d+")
# All that a child gets beside its account's variables: where the user's things and version managers are.
MACHINE_VARIABLES = (
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_*",
    "DBUS_SESSION_BUS_ADDRESS",
    "NVM_DIR",
    "VOLTA_HOME",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
    "NIX_LD*",
    "PILOT_MEMORY_DATA_DIR",
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    """All that one call sends to a model."""

    instructions: str
    text: str
    schema: dict[str, Any]  # of the answer
    tokens: int  # an estimate, which is the cost if the CLI reports none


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
    usable: list[Provider] = []
    for provider in every():
        if not provider.allowed or provider.is_resting or not program(provider):
            continue
        if provider.name == agent:
            usable.insert(0, provider)
        else:
            usable.append(provider)
    return usable


def home(name: str) -> Path:
    """The one that this process's environment names."""
    return AGENTS[name].home(os.environ)


def is_provider_folder(cwd: str) -> bool:
    return Path(cwd).parent.name.startswith(FOLDER_PREFIX)


def allow(name: str, allowed: bool) -> None:
    if allowed:
        homes.connect_home(AGENTS[name])
    else:
        homes.disallow_agent(AGENTS[name])


def program(provider: Provider) -> str | None:
    return programs.find_program(AGENTS[provider.agent])


def not_found(name: str) -> str:
    return f"`{name}` was not found. Put it on the PATH, then run `pilot-memory connect {name}`."


@contextmanager
def open_runner(
    provider: Provider, account: Account | None = None, session: Session | None = None
) -> Iterator[CliRunner]:
    """Under the agent's default account, unless another is given."""
    agent = AGENTS[provider.agent]
    account = account or accounts.require_default_account(agent)
    executable = program(provider)
    if not executable:
        raise Failure(State.MISSING, not_found(agent.name))
    own = accounts.account_environment(account, session)
    try:
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as scratch:
            folder = Path(scratch, "empty")
            folder.mkdir()
            environment = select_variables(os.environ, MACHINE_VARIABLES)
            environment |= accounts.without_options(own)
            environment["PATH"] = programs.program_search_path(agent)
            environment["PWD"] = str(folder)
            environment[guard.MARK] = scratch
            options = {name: value for name, value in own.items() if name.startswith(OPTION)}
            yield CliRunner(executable, environment, folder, options, _secret_names(agent, own))
    except OSError as error:
        if error.filename == executable:
            raise Broken(executable, f"{error.strerror}.") from error
        raise Failure(State.TEMPORARY, f"It could not be run: {error.strerror}.") from error


def _secret_names(agent: Agent, surroundings: Environment) -> frozenset[str]:
    """Those whose values a hook would not write down as they are."""
    names = set()
    for name, value in surroundings.items():
        noted = agent.note({name: value})
        if noted.get(name) != value:
            names.add(name)
    return frozenset(names)


def ask_provider(
    provider: Provider, question: Question, account: Account | None = None, session: Session | None = None
) -> object:
    """The provider's answer, not yet validated. What it cost is recorded, whatever comes of it."""
    cli = CLIS[provider.agent]
    sessions_own = None
    if session and session.agent == provider.agent:
        sessions_own = account
    with open_runner(provider, account, session) as plain:
        signed_in = _sign_in(provider.agent, plain, sessions_own)
        if session and sessions_own:
            signed_in = replace(signed_in, session_model=_model_of(session))
        try:
            output = cli.call(signed_in, question.instructions, question.text, question.schema)
        except Unanswered:
            spend.record_call(provider.agent, question.tokens)
            raise

    reported = cli.tokens(output)
    if reported and output.model:
        _update(provider, model=one_line(output.model, MODEL_CHARS))
    cost = reported or question.tokens
    try:
        return cli.answer(output)
    except Failure:
        cost = reported  # a call that failed and reports no usage cost nothing
        raise
    finally:
        spend.record_call(provider.agent, cost)


def _model_of(session: Session) -> str:
    """It will be an argument, so it must look like a model's name."""
    state = session.transcripts.order_by("pk").values_list("state", flat=True).first() or {}
    model = str(state.get("model", ""))
    return model if MODEL_NAME.fullmatch(model) else ""


def _sign_in(agent: str, plain: CliRunner, account: Account | None) -> CliRunner:
    """A session that had a key is not signed out just because this process has not been lent it."""
    try:
        return CLIS[agent].sign_in(plain)
    except Failure as failure:
        if account and failure.state == State.SIGNED_OUT:
            lacking = _missing_keys(account, plain)
            if lacking:
                raise Unreproducible.for_lack_of(lacking, agent) from failure
        raise


def _missing_keys(account: Account, plain: CliRunner) -> list[str]:
    names = []
    for name, value in select_variables(account.noted, account.needs.optional).items():
        if value.startswith(WITHHELD) and name not in plain.environment:
            names.append(name)
    return names


def check_account(account: Account) -> Readiness:
    name = account.agent.name
    try:
        with open_runner(Provider(name=name), account) as plain:
            _check_version(plain, account.cli.OLDEST)
            signed_in = _sign_in(name, plain, account)
    except Unreproducible as obstacle:
        return Readiness(obstacle.state, obstacle.reason, cause=Cause.UNVERIFIABLE)
    except Failure as failure:
        return Readiness(failure.state, failure.reason, cause=failure.cause)
    keys_used = select_variables(signed_in.environment, account.needs.optional)
    return Readiness(needs_this_shell=bool(keys_used))


def _check_version(plain: CliRunner, oldest: str) -> None:
    found = VERSION.search(base.read_version(plain))
    if not found:
        return
    version = found.group()
    if programs.version_numbers(version) < programs.version_numbers(oldest):
        reason = f"{plain.program} is version {version}, and Pilot needs {oldest} or later. Upgrade it."
        raise Failure(State.UNAVAILABLE, reason, cause=Cause.BROKEN)


def rest(provider: Provider, failure: Failure) -> None:
    if failure.state == State.READY:  # the server is stopping
        return
    now = timezone.now()
    if failure.retry_at and failure.retry_at > now:
        retry_at = min(failure.retry_at, now + LONGEST_REST)
    else:
        retry_at = now + _rest_length(failure, provider.failures)
    _note(
        provider,
        failure.state,
        failure.reason,
        failure.cause,
        failures=provider.failures + 1,
        failed_at=now,
        retry_at=retry_at,
    )
    logger.info("%s rests until %s (%s)", provider.name, retry_at.isoformat(timespec="seconds"), failure.state)


def _rest_length(failure: Failure, earlier_failures: int) -> timedelta:
    if failure.cause == Cause.BROKEN:
        first, longest = BROKEN_REST
    else:
        first, longest = RESTS[State(failure.state)]
    doublings = min(earlier_failures, MAX_DOUBLINGS)
    return timedelta(seconds=min(first * 2**doublings, longest))


def note_bad_answer(provider: Provider, complaint: str = "") -> None:
    in_a_row = 1
    if provider.state == State.READY or gives_bad_answers(provider):  # otherwise its failures were of another kind
        in_a_row += provider.failures
    if in_a_row >= BAD_ANSWERS_IN_A_ROW:  # then it may not be the batch's fault
        rest(provider, Failure(State.UNAVAILABLE, f"{NO_USABLE_ANSWER} {complaint}"))
    else:
        _note(provider, State.READY, failures=in_a_row, retry_at=None)


def gives_bad_answers(provider: Provider) -> bool:
    return provider.reason.startswith(NO_USABLE_ANSWER)


def note_success(provider: Provider) -> None:
    _note(provider, State.READY, failures=0, failed_at=None, retry_at=None)


def note_probe(provider: Provider, readiness: Readiness) -> None:
    """A probe sees only the program and whether there is a login, so it does not overrule what a call found.

    It starts no rest either: the next call may be lent a key that the probe lacked.
    """
    is_settled_by_probe = provider.state in (State.READY, State.MISSING) or provider.cause in SEEN_BY_PROBE
    if readiness.cause in SEEN_BY_PROBE:
        _note(provider, readiness.state, readiness.reason, readiness.cause)
    elif not is_settled_by_probe:
        _update(provider, checked_at=timezone.now())
    elif readiness.state != State.READY:
        _note(provider, State.READY, readiness.reason, Cause.UNVERIFIABLE)
    elif provider.state == State.READY:  # its bad answers are still counted
        _note(provider, State.READY, failures=provider.failures, retry_at=None)
    else:
        _note(provider, State.READY, failures=0, retry_at=None)


def wake_all() -> None:
    Provider.objects.update(retry_at=None)


def _note(provider: Provider, state: str, reason: str = "", cause: str = "", **more: object) -> None:
    reason = one_line(redact_and_strip(reason), REASON_CHARS)
    _update(provider, state=state, reason=reason, cause=cause, checked_at=timezone.now(), **more)


def _update(provider: Provider, **values: object) -> None:
    """Leaves `allowed` alone: the user may have disconnected during the call."""
    defaults = {"account": provider.account, **values}
    Provider.objects.update_or_create(name=provider.name, defaults=defaults)
