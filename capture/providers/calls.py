"""Running a provider's CLI under an account: to ask a model, or to probe, for no tokens, whether that would work."""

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
from capture.providers import accounts, conditions, installations, spend
from capture.providers.accounts import Account
from capture.providers.conditions import ProbeResult
from capture.providers.failures import AccountUnavailable, BrokenProgram, Cause, ProviderFailure, State, UnansweredCall
from capture.providers.interface import CLIS, CliRunner, select_variables
from capture.registry import AGENTS, OPTION, WITHHELD
from memories.lib import jobs
from memories.system import process_guard
from memories.text.strings import one_line

FOLDER_PREFIX = "pilot-synthesis-"
MODEL_CHARS = 200
MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,199}")
VERSION = re.compile(r"\d+\.\d+\.\d+")
PROBE_FRESH_FOR = timedelta(minutes=2)
FAULT_FRESH_FOR = timedelta(seconds=15)  # the user may be repairing it, with the Status page open
REPAIRABLE_CAUSES = (*conditions.SEEN_BY_PROBE, Cause.UNVERIFIABLE)
# All that a CLI gets beside its account's variables: where the user's files and version managers are.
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


def ask_provider(provider: Provider, question: Question, account: Account, session: Session | None = None) -> object:
    """Put a question to a model and return its answer, not yet validated. The cost is recorded, whatever happens."""
    cli = CLIS[provider.agent]
    with open_runner(account, session) as runner:
        if session and session.agent == provider.agent:
            runner = replace(_sign_in(account, runner), session_model=_session_model(session))
        else:
            runner = cli.sign_in(runner)
        try:
            output = cli.call(runner, question.instructions, question.text, question.schema)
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


@contextmanager
def open_runner(account: Account, session: Session | None = None) -> Iterator[CliRunner]:
    """Yield a runner for the account's CLI, in a scratch folder that is deleted afterwards."""
    agent = account.agent
    program = installations.find_program(agent)
    if not program:
        raise ProviderFailure(State.MISSING, installations.not_found_message(agent.name))
    variables = accounts.account_environment(account, session)
    options = {name: value for name, value in variables.items() if name.startswith(OPTION)}
    # A value is secret if a hook would not note it as it is.
    secret_names = [name for name, value in variables.items() if agent.note({name: value}).get(name) != value]
    try:
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as scratch:
            folder = Path(scratch, "empty")
            folder.mkdir()
            environment = select_variables(os.environ, MACHINE_VARIABLES)
            environment |= accounts.without_options(variables)
            environment["PATH"] = installations.program_search_path(agent)
            environment["PWD"] = str(folder)
            environment[process_guard.MARK] = scratch
            yield CliRunner(program, environment, folder, options, frozenset(secret_names))
    except OSError as error:
        if error.filename == program:
            raise BrokenProgram(program, f"{error.strerror}.") from error
        raise ProviderFailure(State.TEMPORARY, f"It could not be run: {error.strerror}.") from error


def is_provider_folder(cwd: str) -> bool:
    """Return whether a session in this folder is one of Pilot's own calls, which must not be captured."""
    return Path(cwd).parent.name.startswith(FOLDER_PREFIX)


def _sign_in(account: Account, runner: CliRunner) -> CliRunner:
    """Sign in. An account that had a key is not signed out merely because nobody has sent this process the key."""
    try:
        return CLIS[account.agent.name].sign_in(runner)
    except ProviderFailure as failure:
        if failure.state != State.SIGNED_OUT:
            raise
        keys = select_variables(account.noted, account.needs.optional)
        missing = [name for name in keys if keys[name].startswith(WITHHELD) and name not in runner.environment]
        if missing:
            raise AccountUnavailable.for_lack_of(missing, account.agent.name) from failure
        raise


def _session_model(session: Session) -> str:
    """Return the model that a session used, if it looks like a model's name: it will go on a command line."""
    state = session.transcripts.order_by("pk").values_list("state", flat=True).first() or {}
    model = str(state.get("model", ""))
    return model if MODEL_NAME.fullmatch(model) else ""


def probe_default_accounts(even_if_fresh: bool = False) -> bool:
    """Probe each default account that is due. Return whether one that was failing can work again."""
    failing = Provider.objects.exclude(state=State.READY)
    with jobs.hold_lock("probing", timeout=0) as has_lock:
        failing_before = failing.count()
        if has_lock:
            for provider in installations.default_providers():
                is_due = even_if_fresh or is_probe_due(provider)
                if is_due and provider.allowed and installations.provider_program(provider):
                    _probe_default_account(provider)
        return failing.count() < failing_before


def is_probe_due(provider: Provider) -> bool:
    if not provider.checked_at:
        return True
    age = abs(timezone.now() - provider.checked_at)
    fresh_for = FAULT_FRESH_FOR if provider.cause in REPAIRABLE_CAUSES else PROBE_FRESH_FOR
    return age > fresh_for


def _probe_default_account(provider: Provider) -> None:
    agent = AGENTS[provider.agent]
    try:
        account = accounts.default_account(agent)
        if not account:
            raise AccountUnavailable(f"{agent.title} has several homes, and none is the default.")
        probe_account(account)
    except AccountUnavailable as error:
        conditions.record_probe(provider, ProbeResult(error.state, error.reason))


def probe_account(account: Account) -> ProbeResult:
    """Check an account and record the result, unless a real call has recorded a newer one meanwhile."""
    checked_before = account.provider().checked_at
    result = check_account(account)
    with transaction.atomic():
        provider = account.provider()
        if provider.checked_at == checked_before and not jobs.stopping.is_set():
            conditions.record_probe(provider, result)
    return result


def check_account(account: Account) -> ProbeResult:
    """Ask the account's CLI whether it is new enough and signed in. Nothing is recorded."""
    try:
        with open_runner(account) as runner:
            _require_version(runner, CLIS[account.agent.name].oldest_version)
            signed_in = _sign_in(account, runner)
    except AccountUnavailable as error:
        return ProbeResult(error.state, error.reason, cause=Cause.UNVERIFIABLE)
    except ProviderFailure as failure:
        return ProbeResult(failure.state, failure.reason, cause=failure.cause)
    keys_used = select_variables(signed_in.environment, account.needs.optional)
    return ProbeResult(needs_this_shell=bool(keys_used))


def _require_version(runner: CliRunner, oldest: str) -> None:
    version = VERSION.search(runner.read_version())
    if version and installations.version_numbers(version[0]) < installations.version_numbers(oldest):
        reason = f"{runner.program} is version {version[0]}, and Pilot needs {oldest} or later. Upgrade it."
        raise ProviderFailure(State.UNAVAILABLE, reason, cause=Cause.BROKEN)
