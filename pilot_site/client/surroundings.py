"""What a session runs with, and the part of that which may be written down to tell its account."""

import os

from pilot_site.client import fastjson

FILE = "agents.json"  # for each agent, which names matter; `pilot_site.agents.launchers` writes it
# A key beside the agents': a running bridge of an earlier release fails on a new field in an agent's entry.
FOLDER_VARIABLES = "folder variables"
# These three are as in `capture.agents`.
OPTION = "option "
PROGRAM = "the program"
WITHHELD = "withheld:"
OPAQUE_CHARS = 20  # a step in an address that is this long, and has a digit, may be a token


class Names:
    """One that ends in * stands for all that begin so."""

    def __init__(self, names: object) -> None:
        listed = [str(name) for name in names] if isinstance(names, list | tuple) else []
        self.exact = set(listed)
        self.prefixes = tuple(name[:-1] for name in listed if name.endswith("*"))

    def __contains__(self, name: str) -> bool:
        return name in self.exact or name.startswith(self.prefixes)


class Interest:
    """What matters of one agent's surroundings."""

    def __init__(self, plain: object, secret: object, session_variable: object = "") -> None:
        self.plain, self.secret, self.session_variable = Names(plain), Names(secret), str(session_variable)

    def __contains__(self, name: str) -> bool:
        return name in self.plain or name in self.secret

    def note(self, surroundings: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in surroundings.items() if value and name in self}
        return {name: WITHHELD if name in self.secret else _harmless(value) for name, value in kept.items()}


def interest(data: str, agent: str) -> Interest | None:
    entry = _entry(data, agent)
    return Interest(**entry) if isinstance(entry, dict) else None


def folder_variable(data: str, agent: str) -> str:
    """The one in which an agent names the project's folder to an MCP server, if it does."""
    names = _entry(data, FOLDER_VARIABLES)
    return str(names.get(agent, "")) if isinstance(names, dict) else ""


def _entry(data: str, key: str) -> object:
    try:
        with open(os.path.join(data, FILE), "rb") as file:
            return fastjson.load_object(file.read()).get(key)
    except (OSError, ValueError, StopIteration):
        return None


def gather(agent: str, wanted: Interest | None) -> dict[str, str]:
    """All of the environment, and the options that matter. A command line can also hold the user's prompt."""
    from pilot_site.client import agent_process

    program, arguments = agent_process.command_line(agent)
    options = {name: value for name, value in _options(arguments).items() if wanted and name in wanted}
    started_with = agent_process.variable_names() if program and wanted else []
    hidden = {name: WITHHELD for name in started_with if wanted and name in wanted.secret}
    return hidden | dict(os.environ) | options | ({PROGRAM: program} if program else {})


def _options(arguments: list[str]) -> dict[str, str]:
    """Each argument with what follows it. `-c key=value` gives `-c key` too."""
    found = {}
    for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        flag, is_joined, value = argument.partition("=")
        if len(flag) > 2 and flag[0] == "-" != flag[1]:  # as in -pwork
            flag, is_joined, value = argument[:2], "yes", argument[2:]
        value = value if is_joined else following
        found[OPTION + flag] = value
        key, is_setting, setting = value.partition("=")
        if is_setting:
            found[f"{OPTION}{flag} {key.strip()}"] = setting.strip()
    return found


def _harmless(value: str) -> str:
    """An address that may hold a credential is cut down to what still tells it from others."""
    login, has_login, rest = value.rpartition("@")
    if value.startswith("/") or not ("://" in value or ":" in login):
        return value
    address, has_query, _ = rest.partition("?")
    host, *steps = address.rpartition("://")[2].split("/")
    plain = [step for step in steps if len(step) < OPAQUE_CHARS or not any(letter.isdigit() for letter in step)]
    if has_login or has_query or plain != steps:
        return WITHHELD + "/".join([host, *plain])
    return value
