"""Which account a session ran under: an agent's home folder together with the endpoint that it used."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from capture.models import Provider, Session, Transcript
from capture.providers import installations, keyring
from capture.providers.failures import AccountUnavailable
from capture.providers.interface import CLIS, AccountClues, AccountVariables, ProviderCli, select_variables
from capture.registry import AGENTS, FOLDER_ENVIRONMENT, OPTION, WITHHELD, Agent, Environment

NAME_CHARS = 8  # of the digest that tells one agent's accounts apart
ON_THIS_MACHINE = re.compile(r"https?://(?:127\.0\.0\.1|localhost)[:/]")


@dataclass(frozen=True)
class Account:
    agent: Agent
    noted: Environment  # holds no credential
    project: str = ""  # the folder whose own settings chose it

    @property
    def cli(self) -> ProviderCli:
        return CLIS[self.agent.name]

    @cached_property
    def home(self) -> Path:
        return self.agent.home(self.noted)

    @cached_property
    def needs(self) -> AccountVariables:
        return self.cli.needs(self.home, self.noted)

    @cached_property
    def endpoint(self) -> dict[str, str]:
        return select_variables(self.noted, self.needs.endpoint)

    @cached_property
    def is_default(self) -> bool:
        usual = default_account(self.agent)
        if not usual or self.project or self.home != usual.home:
            return False
        if not usual.endpoint.keys() <= self.endpoint.keys():
            return False
        differing = []
        for name, value in self.endpoint.items():
            if usual.endpoint.get(name) != value:
                differing.append(value)
        return not differing or installations.wrapper_sets(self.agent, differing)

    @property
    def may_fail_over(self) -> bool:
        """Only a default account with the vendor itself may. A local proxy that wraps the CLI counts as that."""
        if not self.is_default:
            return False
        endpoints = self.cli.own_endpoints(self.home, self.noted)
        return all(map(ON_THIS_MACHINE.match, endpoints)) and installations.wrapper_sets(self.agent, endpoints)

    def __str__(self) -> str:
        parts = [str(self.home)]
        for name, value in sorted(self.endpoint.items()):
            parts.append(f"{name.removeprefix(OPTION)}={value}")
        if self.project:
            parts.append(f"the settings of {self.project}")
        return ", ".join(parts)

    def provider(self) -> Provider:
        """The row that says how calls under this account have gone."""
        if self.is_default:
            return Provider.of(self.agent.name)
        description = str(self)
        digest = hashlib.sha256(description.encode()).hexdigest()
        provider = Provider.of(f"{self.agent.name}/{digest[:NAME_CHARS]}")
        provider.account = description
        return provider


def default_account(agent: Agent) -> Account | None:
    home = installations.default_home(agent)
    if not home:
        return None
    return account_in_home(agent, home)


def require_default_account(agent: Agent) -> Account:
    account = default_account(agent)
    if not account:
        raise AccountUnavailable(f"{agent.title} has several homes, and none is the default.")
    return account


def account_in_home(agent: Agent, home: Path, folder: Path | None = None) -> Account:
    """The account of a session that has nothing of its own but, perhaps, its folder's settings."""
    noted = agent.note(_from_settings(agent, home, folder))
    at_connect = installations.known_homes(agent).get(home, {})
    noted |= select_variables(at_connect, [installations.KEYS_UNKNOWN])
    return _account(agent, noted, folder)


def session_account(session: Session, transcript: Transcript | None = None) -> Account | None:
    """None if the session's agent is no provider. Raises Unreproducible if it cannot be told.

    A session that is not stored needs its first `transcript`.
    """
    if session.agent not in CLIS:
        return None
    agent = AGENTS[session.agent]
    transcript = transcript or session.transcripts.order_by("pk").first()
    state = {}
    if transcript:
        state = transcript.state

    folder = _starting_folder(session, state.get("cwd", ""))
    if session.surroundings is None:  # it was imported or posted, so no hook saw it
        account = account_in_home(agent, _likely_home(agent, transcript), folder)
    else:
        account = _account(agent, session.surroundings, folder)
    clues = AccountClues(state.get("provider", ""), state.get("model", ""), was_hooked=session.surroundings is not None)
    refined = account.cli.refine(account.home, account.noted, clues)
    return replace(account, noted=refined)


def _account(agent: Agent, noted: Environment, folder: Path | None) -> Account:
    project = CLIS[agent.name].project_with_account(agent.home(noted), noted, folder)
    if project:
        return Account(agent, noted, str(project))
    return Account(agent, noted)


def _starting_folder(session: Session, transcripts_folder: str) -> Path:
    """That is where an agent looks for a project's settings."""
    if transcripts_folder and Path(transcripts_folder).is_dir():
        return Path(transcripts_folder)
    return Path(session.checkout.path)


def _likely_home(agent: Agent, transcript: Transcript | None) -> Path:
    home = None
    if transcript:
        home = _home_holding(agent, Path(transcript.path))
    if not home:
        home = installations.default_home(agent)
    if not home:
        raise AccountUnavailable(f"{agent.title} has several homes, and nothing says which this session used.")
    return home


def _home_holding(agent: Agent, transcript: Path) -> Path | None:
    """None for a file that has been copied out of its home."""
    known = {*installations.known_homes(agent), agent.standard_home()}
    for folder in transcript.parents:
        if folder in known or CLIS[agent.name].is_home_of(folder, transcript):
            return folder
    return None


def _from_settings(agent: Agent, home: Path, folder: Path | None) -> dict[str, str]:
    """The environment that a session in this home and folder would have, by `connect` and the agent's settings."""
    known = installations.known_homes(agent)
    variables = {}
    if home in known:
        variables = known[home]
    elif home != agent.standard_home():
        variables = {agent.home_variable: str(home)}
    return variables | CLIS[agent.name].configured(home, folder)


def account_environment(account: Account, session: Session | None = None) -> dict[str, str]:
    """The account's surroundings with their credentials. Those come only from an environment with its endpoint."""
    needs = account.needs
    wanted = [*needs.endpoint, *needs.companions, *needs.credentials, account.agent.home_variable]
    noted = select_variables(account.noted, wanted)
    plain = _without_withheld(noted)
    withheld = noted.keys() - plain.keys()
    required = set(needs.required) | withheld.difference(needs.optional)

    lenders = _usable_sources(account, session, required)
    credentials = _nearest_credentials(account, lenders, required, plain)
    companions: dict[str, str] = {}
    if not _was_noted_by_hook(account, session):  # so nothing says which proxy or certificates this work needs
        for lender in reversed(lenders):
            companions |= select_variables(lender, needs.companions)
    return companions | plain | credentials


def _was_noted_by_hook(account: Account, session: Session | None) -> bool:
    if not session or session.agent != account.agent.name:
        return False
    return session.surroundings is not None


def _without_withheld(surroundings: Environment) -> dict[str, str]:
    return {name: value for name, value in surroundings.items() if not value.startswith(WITHHELD)}


def _usable_sources(account: Account, session: Session | None, required: set[str]) -> list[dict[str, str]]:
    """The environments that have the account's endpoint and all that is required, the nearest first."""
    able = []
    for surroundings in _credential_sources(account, session):
        if not _has_endpoint_of(account, surroundings):
            continue
        lender = _without_withheld(surroundings)
        if all(map(lender.get, required)):
            able.append(lender)
    if able:
        return able
    if required:
        raise AccountUnavailable.for_lack_of(sorted(required), account.agent.name)
    if account.endpoint and installations.KEYS_UNKNOWN in account.noted:
        raise AccountUnavailable(f"Its endpoint's key is not known. Run `pilot-memory connect {account.agent.name}`.")
    return []


def _nearest_credentials(
    account: Account, lenders: list[dict[str, str]], required: set[str], plain: dict[str, str]
) -> dict[str, str]:
    """All from one lender: the nearest that has any."""
    names = [*required, *account.needs.credentials]
    for lender in lenders:
        credentials = select_variables(lender, names)
        if credentials:
            # A borrowed option may define a provider, which names credentials of its own.
            further = account.cli.needs(account.home, plain | credentials)
            return credentials | select_variables(lender, further.credentials)
    return {}


def _credential_sources(account: Account, session: Session | None) -> Iterator[Environment]:
    """The nearest first. A session lends to another project only if it ran under the default account."""
    agent = account.agent
    loans = keyring.session_credentials(agent.name)
    if session:
        yield from _sources_near(session, loans)

    project = None
    if account.project:
        project = Path(account.project)
    if installations.KEYS_UNKNOWN not in account.noted:
        yield _from_settings(agent, account.home, project)
    if project:
        return

    folder_environment = account.noted.get(FOLDER_ENVIRONMENT)
    for shell in keyring.shell_environments():
        if shell.get(FOLDER_ENVIRONMENT) == folder_environment:
            yield shell
    if account.is_default and not folder_environment:
        for loan in loans:
            if not _belongs_to_its_folder(agent, loan):
                yield loan.surroundings


def _sources_near(session: Session, loans: list[keyring.Credentials]) -> Iterator[Environment]:
    """The session itself, then the others in its checkout."""
    for loan in loans:
        if loan.session == session.key:
            yield loan.surroundings
    places = (session.checkout.path, session.folder)
    for loan in loans:
        if loan.checkout_path() in places:
            yield loan.surroundings


def _belongs_to_its_folder(agent: Agent, loan: keyring.Credentials) -> bool:
    account = _account(agent, agent.note(loan.surroundings), Path(loan.cwd))
    return bool(account.project) or FOLDER_ENVIRONMENT in loan.surroundings


def _has_endpoint_of(account: Account, surroundings: Environment) -> bool:
    """Options are left aside: what they choose is in the home's own files, which name their own credentials."""
    theirs = Account(account.agent, account.agent.note(surroundings))
    their_endpoint = without_options(theirs.endpoint)
    return theirs.home == account.home and their_endpoint == without_options(account.endpoint)


def without_options(surroundings: Environment) -> dict[str, str]:
    """Only the environment's variables."""
    return {name: value for name, value in surroundings.items() if not name.startswith(OPTION)}
