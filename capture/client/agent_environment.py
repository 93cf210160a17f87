"""What a session runs with, and the part of that which may be written down to tell its account."""

import os

from capture.client import fastjson
from memories.system import processes

FILE = "agents.json"  # for each agent, which names matter; `capture.connections.launchers` writes it
# A key beside the agents': a running bridge of an earlier release fails on a new field in an agent's entry.
FOLDER_VARIABLES = "folder variables"
# These three are as in `capture.registry`.
OPTION = "option "
PROGRAM = "the program"
WITHHELD = "withheld:"
NO_VALUE = "-"  # for a flag at the end of the command line
TOKEN_CHARS = 20  # a part of a URL's path that is this long, and has a digit, may be a token


class NameSet:
    """A set of names. One that ends in * stands for all that begin so."""

    def __init__(self, names: object) -> None:
        self.exact: set[str] = set()
        if isinstance(names, list | tuple):
            self.exact = set(map(str, names))
        self.prefixes = tuple(name.removesuffix("*") for name in self.exact if name.endswith("*"))

    def __contains__(self, name: str) -> bool:
        return name in self.exact or name.startswith(self.prefixes)


class AccountVariables:
    """What matters of one agent's surroundings."""

    def __init__(self, plain: object, secret: object, session_variable: object = "") -> None:
        self.plain = NameSet(plain)
        self.secret = NameSet(secret)
        self.session_variable = str(session_variable)

    def __contains__(self, name: str) -> bool:
        return name in self.plain or name in self.secret

    def note(self, surroundings: dict[str, str]) -> dict[str, str]:
        noted = {}
        for name, value in surroundings.items():
            if not value:
                continue
            if name in self.secret:
                noted[name] = WITHHELD
            elif name in self.plain:
                noted[name] = _without_credentials(value)
        return noted


def load_account_variables(data: str, agent: str) -> AccountVariables | None:
    entry = _entry(data, agent)
    if "plain" not in entry or "secret" not in entry:
        return None
    return AccountVariables(entry["plain"], entry["secret"], entry.get("session_variable", ""))


def project_folder_variable(data: str, agent: str) -> str:
    """The one in which an agent names the project's folder to an MCP server, if it does."""
    names = _entry(data, FOLDER_VARIABLES)
    return str(names.get(agent, ""))


def _entry(data: str, key: str) -> dict[str, object]:
    try:
        entry = fastjson.load_file(os.path.join(data, FILE)).get(key)
    except (OSError, ValueError):
        return {}
    if not isinstance(entry, dict):
        return {}
    return entry


def read_environment(agent: str, wanted: AccountVariables | None) -> dict[str, str]:
    """All of the environment, but only the options that matter: a command line can also hold the user's prompt."""
    present = dict(os.environ)
    program, arguments = processes.agent_command_line(agent)
    if not program:
        return present
    present[PROGRAM] = program
    if not wanted:
        return present
    for name in processes.agent_variable_names():
        if name in wanted.secret:
            present.setdefault(name, WITHHELD)  # the agent has it, and may have hidden it from this process
    for name, value in _options(arguments).items():
        if name in wanted:
            present[name] = value
    return present


def _options(arguments: list[str]) -> dict[str, str]:
    """Each argument with its value. `-c key=value` gives `-c key` too."""
    found = {}
    followers = [*arguments[1:], NO_VALUE]
    for argument, following in zip(arguments, followers, strict=False):
        flag, value = _flag_and_value(argument, following)
        found[OPTION + flag] = value
        key, equals, setting = value.partition("=")
        if equals:
            found[f"{OPTION}{flag} {key.strip()}"] = setting.strip()
    return found


def _flag_and_value(argument: str, following: str) -> tuple[str, str]:
    flag, equals, value = argument.partition("=")
    is_short = flag.startswith("-") and not flag.startswith("--")
    if is_short and len(flag) > 2:  # as in -pwork
        return argument[:2], argument[2:]
    if equals:  # as in --profile=work
        return flag, value
    return flag, following


def _without_credentials(value: str) -> str:
    """An address that may hold a credential is cut down to what still tells it from others."""
    login, has_login, rest = value.rpartition("@")
    is_address = "://" in value or ":" in login
    if value.startswith("/") or not is_address:
        return value
    address, has_query, _ = rest.partition("?")
    _, _, host_and_path = address.rpartition("://")
    host, *path = host_and_path.split("/")
    plain_path = [part for part in path if not _may_be_token(part)]
    if has_login or has_query or plain_path != path:
        return WITHHELD + "/".join([host, *plain_path])
    return value


def _may_be_token(part: str) -> bool:
    return len(part) >= TOKEN_CHARS and any(map(str.isdigit, part))
