"""What a provider is: the variables that make an account, and the functions that its module has."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from capture.providers.base import CliOutput, CliRunner
from capture.registry import Environment
from memories.lib import files

PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
NETWORK_VARIABLES = (*PROXIES, *map(str.lower, PROXIES), *CERTIFICATES)
VARIABLE_NAME = re.compile(r"(?<=[$'\"{.])[A-Z][A-Z0-9_]+")  # as in $NAME, ${NAME}, env["NAME"] or env.NAME
MAX_SCRIPT_BYTES = 64 << 10


@dataclass(frozen=True)
class AccountVariables:
    """What of a session's surroundings a call takes. A name that ends in * stands for all that begin so."""

    endpoint: Sequence[str]  # they say where requests go, and so tell accounts apart
    companions: Sequence[str]  # proxies, certificates and opt-outs
    credentials: Sequence[str]  # never written down; one that the session had is required, unless it is optional
    optional: Sequence[str] = ()  # a stored login does in their place
    required: Sequence[str] = ()  # whether or not a hook noted them


@dataclass(frozen=True)
class AccountClues:
    """What a transcript says of its session's account."""

    provider: str = ""
    model: str = ""
    was_hooked: bool = False  # a hook noted its variables, so they need not be inferred


class ProviderCli(Protocol):
    """A module in this package."""

    @property
    def NOTED(self) -> AccountVariables:
        """All that a hook should note, for any account."""

    @property
    def PLACES(self) -> Sequence[str]:
        """Where its program may be, beside the PATH."""

    @property
    def SIGN_IN(self) -> str:
        """The command with which a user signs in."""

    @property
    def OLDEST(self) -> str:
        """The first version that has every option which `call` gives."""

    def needs(self, home: Path, noted: Environment) -> AccountVariables: ...

    def own_endpoints(self, home: Path, noted: Environment) -> list[str]:
        """The addresses, clouds or providers that take the place of the vendor's own service."""

    def configured(self, home: Path, folder: Path | None) -> dict[str, str]:
        """The variables that its settings give a session in this folder."""

    def project_with_account(self, home: Path, noted: Environment, folder: Path | None) -> Path | None:
        """The folder whose own settings choose the endpoint or the credential, if any does."""

    def project_variables(self, home: Path, environment: Environment) -> list[str]:
        """Those of a command's environment that come from the settings of the project that it runs in."""

    def pin(self, home: Path) -> dict[str, str]:
        """What `refine` needs in order to notice that the home's files have been changed since a session started."""

    def is_home_of(self, folder: Path, transcript: Path) -> bool: ...

    def refine(self, home: Path, noted: Environment, clues: AccountClues) -> Environment:
        """With what only the transcript shows. Raises Unreproducible if the account cannot be told or used."""

    def sign_in(self, runner: CliRunner) -> CliRunner:
        """The runner with the credential that should pay. Raises Failure if there is none."""

    def is_signed_in(self, probe: CliOutput) -> bool: ...

    def call(self, runner: CliRunner, instructions: str, request: str, schema: dict[str, Any]) -> CliOutput: ...

    def answer(self, output: CliOutput) -> object: ...

    def tokens(self, output: CliOutput) -> int: ...

    def is_low_cost(self, model: str) -> bool: ...


CLIS: dict[str, ProviderCli] = {}  # by agent; `pilot_site.agents.registry` fills it


def select_variables(surroundings: Environment, names: Iterable[str]) -> dict[str, str]:
    """Those of these names that are set. A name that ends in * stands for all that begin so."""
    exact = set(names)
    prefixes = tuple(name.removesuffix("*") for name in exact if name.endswith("*"))
    found = {}
    for name, value in surroundings.items():
        if not value:
            continue
        if name in exact or name.startswith(prefixes):
            found[name] = value
    return found


def variables_used_by(command: str) -> list[str]:
    """Those that a user's helper for credentials may read: the capitalised names in it, and in the scripts it runs."""
    names = VARIABLE_NAME.findall(command)
    for word in command.split():
        with suppress(OSError, ValueError, RuntimeError):
            script = Path(word.strip("\"'")).expanduser()
            if script.is_absolute():
                content = files.read_limited(script.resolve(), MAX_SCRIPT_BYTES)
                names += VARIABLE_NAME.findall(files.decode_text(content))
    return names
