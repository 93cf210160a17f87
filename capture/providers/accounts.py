"""Which account a session ran under: an agent's home folder together with the endpoint that it used."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from capture.agents import AGENTS, CLIS, FOLDER_ENVIRONMENT, OPTION, WITHHELD, Agent, Surroundings
from capture.models import Provider, Session
from capture.providers import homes, keyring, programs
from capture.providers.base import Unreproducible
from capture.providers.interface import Cli, Clues, Needs, chosen

NAME_CHARS = 8  # of the digest that tells one agent's accounts apart


@dataclass(frozen=True)
class Account:
    agent: Agent
    noted: Surroundings  # holds no credential
    project: str = ""  # the folder whose own settings chose it

    @property
    def cli(self) -> Cli:
        return CLIS[self.agent.name]

    @cached_property
    def home(self) -> Path:
        return self.agent.home(self.noted)

    @cached_property
    def needs(self) -> Needs:
        return self.cli.needs(self.home, self.noted)

    @cached_property
    def endpoint(self) -> dict[str, str]:
        return chosen(self.noted, self.needs.endpoint)

    @cached_property
    def is_default(self) -> bool:
        usual = default(self.agent)
        if not usual or self.project or self.home != usual.home:
            return False
        if not usual.endpoint.keys() <= self.endpoint.keys():
            return False
        differing = [value for name, value in self.endpoint.items() if usual.endpoint.get(name) != value]
        return not differing or programs.wrapper_sets(self.agent, differing)

    def __str__(self) -> str:
        choices = [f"{name.removeprefix(OPTION)}={value}" for name, value in sorted(self.endpoint.items())]
        settings = [f"the settings of {self.project}"] if self.project else []
        return ", ".join([str(self.home), *choices, *settings])

    def provider(self) -> Provider:
        """The row that says how calls under this account have gone."""
        if self.is_default:
            return Provider.of(self.agent.name)
        digest = hashlib.sha256(str(self).encode()).hexdigest()[:NAME_CHARS]
        provider = Provider.of(f"{self.agent.name}/{digest}")
        provider.account = str(self)
        return provider


def default(agent: Agent) -> Account | None:
    home = homes.default(agent)
    return in_home(agent, home) if home else None


def in_home(agent: Agent, home: Path, folder: Path | None = None) -> Account:
    """The account of a session that has nothing of its own but, perhaps, its folder's settings."""
    noted = agent.note(_from_settings(agent, home, folder))
    noted |= chosen(homes.known(agent).get(home, {}), [homes.KEYS_UNKNOWN])
    return _account(agent, noted, folder)


def of(session: Session) -> Account | None:
    """None if the session's agent is no provider. Raises Unreproducible if it cannot be told."""
    if session.agent not in CLIS:
        return None
    agent, folder = AGENTS[session.agent], _folder(session)
    transcript = session.transcripts.order_by("pk").first()
    if session.surroundings is not None:
        account = _account(agent, session.surroundings, folder)
    elif home := (transcript and _home_of(agent, Path(transcript.path))) or homes.default(agent):
        account = in_home(agent, home, folder)  # it was imported or posted, so no hook saw it
    else:
        raise Unreproducible(f"{agent.title} has several homes, and nothing says which this session used.")
    state = transcript.state if transcript else {}
    clues = Clues(provider=state.get("provider", ""), model=state.get("model", ""))
    return replace(account, noted=account.cli.refine(account.home, account.noted, clues))


def environment(account: Account, session: Session | None = None) -> dict[str, str]:
    """The account's surroundings with their credentials. Those come only from an environment with its endpoint."""
    needs = account.needs
    wanted = [*needs.endpoint, *needs.companions, *needs.credentials, account.agent.home_variable]
    noted = chosen(account.noted, wanted)
    plain = _without_withheld(noted)
    withheld = noted.keys() - plain.keys()
    required = sorted({*needs.required, *(withheld - set(needs.optional))})

    lenders = [_without_withheld(one) for one in _lenders(account, session) if _has_endpoint_of(account, one)]
    able = [one for one in lenders if all(one.get(name) for name in required)]
    if required and not able:
        raise Unreproducible.for_lack_of(required, account.agent.name)
    if account.endpoint and homes.KEYS_UNKNOWN in account.noted and not able:
        raise Unreproducible(f"Its endpoint's key is not known. Run `pilot-memory connect {account.agent.name}`.")

    lender = next((one for one in able if chosen(one, [*required, *needs.credentials])), {})
    lent = chosen(lender, [*required, *needs.credentials])
    lent |= chosen(lender, account.cli.needs(account.home, plain | lent).credentials)  # an option may name more
    companions: dict[str, str] = {}
    if not (session and session.agent == account.agent.name and session.surroundings is not None):
        for one in reversed(able):  # no hook has said which proxy or certificates this work needs
            companions |= chosen(one, needs.companions)
    return companions | plain | lent


def _without_withheld(surroundings: Surroundings) -> dict[str, str]:
    return {name: value for name, value in surroundings.items() if not value.startswith(WITHHELD)}


def _account(agent: Agent, noted: Surroundings, folder: Path | None) -> Account:
    project = CLIS[agent.name].project_with_account(agent.home(noted), noted, folder)
    return Account(agent, noted, str(project or ""))


def _folder(session: Session) -> Path:
    """Where it was started, which is where an agent looks for a project's settings."""
    transcript = session.transcripts.order_by("pk").first()
    began_in = transcript.state.get("cwd") if transcript else ""
    return Path(began_in if began_in and Path(began_in).is_dir() else session.checkout.path)


def _home_of(agent: Agent, transcript: Path) -> Path | None:
    """None for a file that has been copied out of its home."""
    for folder in transcript.parents:
        if folder in homes.known(agent) or folder == agent.standard_home():
            return folder
        if CLIS[agent.name].is_home_of(folder, transcript):
            return folder
    return None


def _from_settings(agent: Agent, home: Path, folder: Path | None) -> dict[str, str]:
    named = {} if home == agent.standard_home() else {agent.home_variable: str(home)}
    return homes.known(agent).get(home, named) | CLIS[agent.name].configured(home, folder)


def _lenders(account: Account, session: Session | None) -> Iterator[Surroundings]:
    """The nearest first. A session lends to another project only if it ran under the default account."""
    agent = account.agent
    loans = keyring.from_sessions(agent.name)
    if session:
        yield from (loan.surroundings for loan in loans if loan.session == session.key)
        places = (session.checkout.path, session.folder)
        yield from (loan.surroundings for loan in loans if loan.checkout_path() in places)
    if homes.KEYS_UNKNOWN not in account.noted:
        yield _from_settings(agent, account.home, Path(account.project) if account.project else None)
    if account.project:
        return
    own_folder = account.noted.get(FOLDER_ENVIRONMENT)
    yield from (one for one in keyring.by_hand() if one.get(FOLDER_ENVIRONMENT) == own_folder)
    if account.is_default and not own_folder:
        for loan in loans:
            theirs = _account(agent, agent.note(loan.surroundings), Path(loan.cwd))
            if not theirs.project and FOLDER_ENVIRONMENT not in loan.surroundings:
                yield loan.surroundings


def _has_endpoint_of(account: Account, surroundings: Surroundings) -> bool:
    """Options are left aside: what they choose is in the home's own files, which name their own credentials."""
    theirs = Account(account.agent, account.agent.note(surroundings))
    names = [name for name in account.endpoint.keys() | theirs.endpoint.keys() if not name.startswith(OPTION)]
    return theirs.home == account.home and chosen(theirs.endpoint, names) == chosen(account.endpoint, names)
