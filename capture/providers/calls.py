"""Calling a provider under an account, and resting it when it fails."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from capture.models import Provider, Session
from capture.providers import accounts, conditions, guard, installations, interface, spend
from capture.providers.accounts import Account
from capture.providers.conditions import ProbeResult
from capture.providers.failures import AccountUnavailable, BrokenProgram, Cause, ProviderFailure, State, UnansweredCall
from capture.providers.interface import CLIS, CliRunner, select_variables
from capture.registry import AGENTS, OPTION, WITHHELD, Agent, Environment
from memories.lib import jobs
from memories.text.strings import one_line

FOLDER_PREFIX = "pilot-synthesis-"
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


@dataclass(frozen=True)
class Question:
    """All that one call sends to a model."""

    instructions: str
    text: str
    schema: dict[str, Any]  # of the answer
    tokens: int  # an estimate, which is the cost if the CLI reports none


def in_order(agent: str) -> list[Provider]:
    """The default accounts that may be tried now, this agent's first."""
    usable: list[Provider] = []
    for provider in installations.default_providers():
        if not provider.allowed or provider.is_resting or not installations.provider_program(provider):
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


@contextmanager
def open_runner(
    provider: Provider, account: Account | None = None, session: Session | None = None
) -> Iterator[CliRunner]:
    """Under the agent's default account, unless another is given."""
    agent = AGENTS[provider.agent]
    account = account or accounts.require_default_account(agent)
    executable = installations.provider_program(provider)
    if not executable:
        raise ProviderFailure(State.MISSING, installations.not_found_message(agent.name))
    own = accounts.account_environment(account, session)
    try:
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as scratch:
            folder = Path(scratch, "empty")
            folder.mkdir()
            environment = select_variables(os.environ, MACHINE_VARIABLES)
            environment |= accounts.without_options(own)
            environment["PATH"] = installations.program_search_path(agent)
            environment["PWD"] = str(folder)
            environment[guard.MARK] = scratch
            options = {name: value for name, value in own.items() if name.startswith(OPTION)}
            yield CliRunner(executable, environment, folder, options, _secret_names(agent, own))
    except OSError as error:
        if error.filename == executable:
            raise BrokenProgram(executable, f"{error.strerror}.") from error
        raise ProviderFailure(State.TEMPORARY, f"It could not be run: {error.strerror}.") from error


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
        except UnansweredCall:
            spend.record_call(provider.agent, question.tokens)
            raise

    reported = cli.tokens(output)
    if reported and output.model:
        conditions.update_provider(provider, model=one_line(output.model, MODEL_CHARS))
    cost = reported or question.tokens
    try:
        return cli.answer(output)
    except ProviderFailure:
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
    except ProviderFailure as failure:
        if account and failure.state == State.SIGNED_OUT:
            lacking = _missing_keys(account, plain)
            if lacking:
                raise AccountUnavailable.for_lack_of(lacking, agent) from failure
        raise


def _missing_keys(account: Account, plain: CliRunner) -> list[str]:
    names = []
    for name, value in select_variables(account.noted, account.needs.optional).items():
        if value.startswith(WITHHELD) and name not in plain.environment:
            names.append(name)
    return names


def check_account(account: Account) -> ProbeResult:
    name = account.agent.name
    try:
        with open_runner(Provider(name=name), account) as plain:
            _check_version(plain, account.cli.OLDEST)
            signed_in = _sign_in(name, plain, account)
    except AccountUnavailable as obstacle:
        return ProbeResult(obstacle.state, obstacle.reason, cause=Cause.UNVERIFIABLE)
    except ProviderFailure as failure:
        return ProbeResult(failure.state, failure.reason, cause=failure.cause)
    keys_used = select_variables(signed_in.environment, account.needs.optional)
    return ProbeResult(needs_this_shell=bool(keys_used))


def _check_version(plain: CliRunner, oldest: str) -> None:
    found = VERSION.search(interface.read_version(plain))
    if not found:
        return
    version = found.group()
    if installations.version_numbers(version) < installations.version_numbers(oldest):
        reason = f"{plain.program} is version {version}, and Pilot needs {oldest} or later. Upgrade it."
        raise ProviderFailure(State.UNAVAILABLE, reason, cause=Cause.BROKEN)


# JOINED: Asking each CLI whether it runs and has a login. That takes a moment, and no tokens.

PROBE_FRESH_FOR = timedelta(minutes=2)
FAULT_FRESH_FOR = timedelta(seconds=15)  # the user may be mending it, with Status open
REPAIRABLE_CAUSES = (*conditions.SEEN_BY_PROBE, Cause.UNVERIFIABLE)


def is_probe_due(provider: Provider) -> bool:
    if not provider.checked_at:
        return True
    age = abs(timezone.now() - provider.checked_at)
    if provider.cause in REPAIRABLE_CAUSES:
        return age > FAULT_FRESH_FOR
    return age > PROBE_FRESH_FOR


def probe_default_accounts(even_if_fresh: bool = False) -> bool:
    """Probe the default accounts. Returns whether one that was failing can work again."""
    failing = Provider.objects.exclude(state=State.READY)
    with jobs.hold_lock("probing", timeout=0) as has_lock:
        failing_before = failing.count()
        if has_lock:
            for provider in installations.default_providers():
                if even_if_fresh or is_probe_due(provider):
                    _probe_default(provider)
        return failing.count() < failing_before


def _probe_default(provider: Provider) -> None:
    if not provider.allowed or not installations.provider_program(provider):
        return
    try:
        probe_account(accounts.require_default_account(AGENTS[provider.agent]))
    except AccountUnavailable as obstacle:
        conditions.record_probe(provider, conditions.ProbeResult(obstacle.state, obstacle.reason))


def probe_account(account: Account) -> conditions.ProbeResult:
    before = account.provider()
    readiness = check_account(account)
    with transaction.atomic():
        provider = account.provider()
        was_called_meanwhile = provider.checked_at != before.checked_at
        if not was_called_meanwhile and not jobs.stopping.is_set():
            conditions.record_probe(provider, readiness)
    return readiness
