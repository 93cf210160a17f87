"""Where each agent is installed on this machine: the home folders that are connected, and its program."""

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

KEYS_UNKNOWN = "keys unknown"  # marks a home from release 0.1, which noted a gateway but not whether it has a key
SCRIPT_BYTES = 64 << 10
MAX_WRAPPERS = 3
EXEC_LINE = re.compile(r"""^\s*exec\s+["']?(/[^\s"']+)""", re.MULTILINE)

NotedEnvironment = dict[str, str]  # as it was at `connect`, with no credential


def default_providers() -> list[Provider]:
    """Return the row of each provider's default account. It is unsaved if the agent has none yet."""
    stored = Provider.objects.in_bulk()
    return [stored.get(name) or Provider(name=name) for name in CLIS]


def usable_default_providers() -> list[Provider]:
    """Return the rows of the default accounts that may be tried now."""
    allowed = [provider for provider in default_providers() if provider.allowed]
    return [provider for provider in allowed if not provider.is_cooling_down and provider_program(provider)]


# Home folders.


def connect_home(agent: Agent) -> None:
    """Record the home that this process's environment names as connected, and forget the agent's failures."""
    noted = _note_user_environment(agent, os.environ)
    noted["PATH"] = os.environ.get("PATH", "")
    homes = recorded_homes(agent, Provider.named(agent.name))
    homes[str(agent.home(os.environ))] = noted
    Provider(name=agent.name, environment=noted, homes=homes).save()


def disconnect_home(agent: Agent) -> None:
    """Record the home that this process's environment names as disconnected. The last one disallows the agent."""
    provider = Provider.named(agent.name)
    homes = recorded_homes(agent, provider)
    homes[str(agent.home(os.environ))] = None
    provider.homes = homes
    provider.allowed = any(noted is not None for noted in homes.values())
    if not provider.allowed:
        provider.environment = {}
    provider.save()


def disallow_agent(name: str) -> None:
    """Forget all of an agent's homes, and send it nothing until it is connected again."""
    Provider(name=name, allowed=False).save()


def recorded_homes(agent: Agent, provider: Provider) -> dict[str, NotedEnvironment | None]:
    """Return the environment of each home in a provider's row, by path. It is None for a disconnected home."""
    if provider.homes or not provider.environment:
        return dict(provider.homes)
    # Release 0.1 recorded one environment, with None for each value that it withheld.
    noted = {KEYS_UNKNOWN: "yes"}
    for name, value in provider.environment.items():
        noted[name] = WITHHELD if value is None else value
    return {str(agent.home(noted)): noted}


def connected_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    homes = recorded_homes(agent, Provider.named(agent.name))
    return {Path(home): noted for home, noted in homes.items() if noted is not None}


def known_homes(agent: Agent) -> dict[Path, NotedEnvironment]:
    """Return the connected homes or, while there are none, the one that the user's own shell names."""
    homes = connected_homes(agent)
    if homes:
        return homes
    shell: Environment = next(iter(keyring.shell_environments()), {})
    return {agent.home(shell): _note_user_environment(agent, shell)}


def is_home_allowed(agent: Agent, home: Path) -> bool:
    """Return whether evidence may go to the agent in this home: the user has disconnected neither."""
    provider = Provider.named(agent.name)
    folder = str(home)
    is_disconnected = folder in provider.homes and provider.homes[folder] is None
    return provider.allowed and not is_disconnected


def default_home(agent: Agent) -> Path | None:
    """Return the standard home or, for a user who has moved it, the only one that they have ever used."""
    homes = known_homes(agent)
    standard = agent.standard_home()
    if standard in homes:
        return standard
    every_home = {*map(str, homes), *Provider.named(agent.name).homes}
    if len(every_home) > 1:
        return None
    is_standard_in_use = any(agent.reader.find_transcripts(standard))
    if is_standard_in_use:
        return None
    [only_home] = homes
    return only_home


def _note_user_environment(agent: Agent, environment: Environment) -> NotedEnvironment:
    """Note an environment without what a project has set, since `connect` may be run in one with its own gateway."""
    project_names = [FOLDER_ENVIRONMENT]
    if agent.name in CLIS:
        project_names += CLIS[agent.name].accounts.project_variables(agent.home(environment), environment)
    return agent.note({name: value for name, value in environment.items() if name not in project_names})


# Programs.


def provider_program(provider: Provider) -> str | None:
    return find_program(AGENTS[provider.agent])


def find_program(agent: Agent) -> str | None:
    """Return the path of an agent's program, which an alias, an editor or a desktop app may keep off the PATH."""
    program = shutil.which(agent.name, path=program_search_path(agent))
    if not program:
        executables = (path for path in _places_off_path(agent) if path.is_file() and os.access(path, os.X_OK))
        program = next(map(str, executables), None)
    # Through a link, a desktop app's program cannot find its helpers. A version manager's shim needs its link's name.
    if program and ".app/Contents/" in os.path.realpath(program):
        return os.path.realpath(program)
    return program


def program_search_path(agent: Agent) -> str:
    """Return the PATH for an agent's program. The user's own folders lead: a hook's may begin with a project's."""
    folders = []
    for environment in [*connected_homes(agent).values(), *keyring.shell_environments(), os.environ]:
        folders += environment.get("PATH", "").split(os.pathsep)
    absolute = filter(os.path.isabs, folders)
    return os.pathsep.join(dict.fromkeys(absolute))


def _places_off_path(agent: Agent) -> Iterator[Path]:
    """Yield the matches of each usual place, newest first, and then the program that a hook last saw running."""
    patterns = CLIS[agent.name].program_places if agent.name in CLIS else ()
    for pattern in patterns:
        absolute = Path(pattern).expanduser()
        root = Path(absolute.anchor)
        matches = filter(Path.exists, root.glob(str(absolute.relative_to(root))))
        yield from sorted(matches, key=os.path.getctime, reverse=True)
    last_seen = Provider.named(agent.name).program
    if last_seen:
        yield Path(last_seen)


def not_found_message(name: str) -> str:
    return f"`{name}` was not found. Put it on the PATH, then run `pilot-memory connect {name}`."


def version_numbers(version: str) -> list[int]:
    """Return a version as numbers, so that "2.10.0" compares as later than "2.9.1"."""
    return [int(number) for number in re.findall(r"\d+", version)]


def wrapper_sets(agent: Agent, values: list[str]) -> bool:
    """Return whether the agent's program is a script that gives every session all these values."""
    scripts = wrapper_scripts(agent)
    return all(re.search(rf"=[\"']?{re.escape(value)}(?![\w/.:-])", scripts) for value in values)


def wrapper_scripts(agent: Agent) -> str:
    """Return the text of the agent's program, if it is a script, and of the scripts that it `exec`s in turn."""
    scripts = ""
    program = find_program(agent)
    for _ in range(MAX_WRAPPERS):
        if not program:
            break
        script = _read_script(program)
        scripts += script
        handover = EXEC_LINE.search(script)
        program = handover[1] if handover else None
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
