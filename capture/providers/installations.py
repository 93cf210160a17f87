"""Each agent's home folders that are connected, and what the environment was when they were."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from capture.models import Provider
from capture.providers import keyring
from capture.providers.interface import CLIS
from capture.registry import AGENTS, FOLDER_ENVIRONMENT, WITHHELD, Agent, Environment
from memories.lib import files

KEYS_UNKNOWN = "keys unknown"  # release 0.1 noted a gateway, but not whether it has a key

NotedEnvironment = dict[str, str]
Homes = dict[str, NotedEnvironment | None]  # by path; None for a home that the user has disconnected


def connect_home(agent: Agent) -> None:
    """The home that this environment names."""
    provider = Provider.of(agent.name)
    noted = _note_user_environment(agent, os.environ)
    noted["PATH"] = os.environ.get("PATH", "")
    homes = recorded_homes(agent, provider)
    homes[str(agent.home(os.environ))] = noted
    Provider(name=agent.name, environment=noted, homes=homes).save()


def disconnect_home(agent: Agent) -> None:
    """The home that this environment names. With the last one, nothing goes to the agent any more."""
    provider = Provider.of(agent.name)
    homes = recorded_homes(agent, provider)
    homes[str(agent.home(os.environ))] = None
    provider.homes = homes
    provider.allowed = any(noted is not None for noted in homes.values())
    if not provider.allowed:
        provider.environment = {}
    provider.save()


def disallow_agent(agent: Agent) -> None:
    Provider(name=agent.name, allowed=False).save()


def connected_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    provider = Provider.of(agent.name)
    homes = {}
    for home, noted in recorded_homes(agent, provider).items():
        if noted is not None:
            homes[Path(home)] = noted
    return homes


def known_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    """Those that are connected or, before the first `connect_home`, the one that the user's own shell names."""
    homes = connected_homes(agent)
    if homes:
        return homes
    shell: Environment = next(iter(keyring.shell_environments()), {})
    return {agent.home(shell): _note_user_environment(agent, shell)}


def is_home_allowed(agent: Agent, home: Path) -> bool:
    provider = Provider.of(agent.name)
    folder = str(home)
    is_disconnected = folder in provider.homes and provider.homes[folder] is None
    return provider.allowed and not is_disconnected


def default_home(agent: Agent) -> Path | None:
    """The standard folder or, for someone who has moved it, the only one that they have."""
    homes = known_homes(agent)
    standard = agent.standard_home()
    if standard in homes:
        return standard
    ever_recorded = Provider.of(agent.name).homes
    every_home = {*map(str, homes), *ever_recorded}
    if len(every_home) > 1:
        return None
    is_standard_in_use = any(agent.reader.history(standard))
    if is_standard_in_use:
        return None
    [only] = homes
    return only


def _note_user_environment(agent: Agent, environment: Environment) -> NotedEnvironment:
    """Without what a project has set: an agent may run a command in one that has its own gateway."""
    of_project = [FOLDER_ENVIRONMENT]
    if agent.name in CLIS:
        of_project += CLIS[agent.name].project_variables(agent.home(environment), environment)
    own = {name: value for name, value in environment.items() if name not in of_project}
    return agent.note(own)


def recorded_homes(agent: Agent, provider: Provider) -> Homes:
    if provider.homes or not provider.environment:
        return dict(provider.homes)
    # Release 0.1 recorded one environment, with None for each value that it withheld.
    noted = {KEYS_UNKNOWN: "yes"}
    for name, value in provider.environment.items():
        if value is None:
            value = WITHHELD
        noted[name] = value
    return {str(agent.home(noted)): noted}


# JOINED: Finding a provider's program, which an alias, an editor or a desktop app may keep off the PATH.

SCRIPT_BYTES = 64 << 10
MAX_WRAPPERS = 3
EXEC_LINE = re.compile(r"""^\s*exec\s+["']?(/[^\s"']+)""", re.MULTILINE)


def program_search_path(agent: Agent) -> str:
    """The user's own folders come first: a hook's PATH can begin with a project's."""
    environments = [*connected_homes(agent).values(), *keyring.shell_environments(), os.environ]
    folders = []
    for environment in environments:
        folders += environment.get("PATH", "").split(os.pathsep)
    absolute = filter(os.path.isabs, folders)
    return os.pathsep.join(dict.fromkeys(absolute))


def find_program(agent: Agent) -> str | None:
    program = _find_executable(agent)
    # Through a link, a desktop app's program cannot find its helpers. A version manager's shim needs its link's name.
    if program and ".app/Contents/" in os.path.realpath(program):
        return os.path.realpath(program)
    return program


def _find_executable(agent: Agent) -> str | None:
    on_path = shutil.which(agent.name, path=program_search_path(agent))
    if on_path:
        return on_path
    for path in _off_the_path(agent):
        if path.is_file() and os.access(path, os.X_OK):
            return str(path)
    return None


def _off_the_path(agent: Agent) -> Iterator[Path]:
    if agent.name in CLIS:
        for pattern in CLIS[agent.name].PLACES:
            yield from _newest_first(pattern)
    last_seen = Provider.of(agent.name).program
    if last_seen:
        yield Path(last_seen)


def _newest_first(pattern: str) -> list[Path]:
    absolute = Path(pattern).expanduser()
    root = Path(absolute.anchor)
    matches = root.glob(str(absolute.relative_to(root)))
    existing = filter(Path.exists, matches)
    return sorted(existing, key=os.path.getctime, reverse=True)


def version_numbers(version: str) -> list[int]:
    """For comparing versions: "2.10.0" is later than "2.9.1"."""
    return [int(number) for number in re.findall(r"\d+", version)]


def wrapper_sets(agent: Agent, values: list[str]) -> bool:
    """Whether the program is a script that gives every session these values."""
    scripts = _wrapper_scripts(agent)
    for value in values:
        assignment = rf"=[\"']?{re.escape(value)}(?![\w/.:-])"
        if not re.search(assignment, scripts):
            return False
    return True


def wrapper_assigns(agent: Agent, variable: str) -> bool:
    """Whether the program is a script that gives every session this variable."""
    return f"{variable}=" in _wrapper_scripts(agent)


def _wrapper_scripts(agent: Agent) -> str:
    """The text of the program, if it is a script, and of the scripts that it hands over to."""
    scripts = ""
    program = find_program(agent)
    for _ in range(MAX_WRAPPERS):
        if not program:
            break
        script = _read_script(program)
        scripts += script
        handover = EXEC_LINE.search(script)
        if not handover:
            break
        program = handover[1]
    return scripts


def _read_script(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(SCRIPT_BYTES)
    except OSError:
        return ""
    if not content.startswith(b"#!"):
        return ""
    return files.decode_text(content, "replace")


def default_providers() -> list[Provider]:
    """Each agent under its default account."""
    known = Provider.objects.in_bulk()
    return [known.get(name) or Provider(name=name) for name in CLIS]


def get_provider(name: str) -> Provider:
    return Provider.of(name)


def set_allowed(name: str, allowed: bool) -> None:
    if allowed:
        connect_home(AGENTS[name])
    else:
        disallow_agent(AGENTS[name])


def provider_program(provider: Provider) -> str | None:
    return find_program(AGENTS[provider.agent])


def not_found_message(name: str) -> str:
    return f"`{name}` was not found. Put it on the PATH, then run `pilot-memory connect {name}`."
