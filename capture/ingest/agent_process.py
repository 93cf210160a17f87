"""Looking at the agent's process for a hook or a bridge, which waits meanwhile: see `capture.client.agent_process`.

While no server answers, this runs as a process of its own, so it does not import Django.
"""

from capture.client import agent_environment
from capture.client.agent_environment import OPTION, PROGRAM, WITHHELD
from capture.client.agent_process import IDENTITY
from memories.system import process_details

NO_VALUE = "-"  # for a flag at the end of the command line


def describe_agent(data_dir: str, agent: str, pid: int) -> dict[str, str]:
    """Return the identity of the agent at or above `pid`, its program, and what chooses its account. Empty on failure.

    Other options are left out, since a command line can also hold the user's prompt.
    """
    try:
        process = process_details.first_beyond_shells(pid)
        program, arguments = process_details.command_line(process, agent)
    except process_details.PROCESS_ERRORS:
        return {}
    description = {IDENTITY: process_details.process_identity(process)}
    variables = agent_environment.load_account_variables(data_dir, agent)
    if not program or not variables:
        return description

    description[PROGRAM] = program
    for name in process_details.variable_names(process):
        if name in variables.secret:
            description[name] = WITHHELD  # the agent has it, and may hide it from its hooks
    for name, value in _options(arguments).items():
        if name in variables:
            description[name] = value
    return description


def _options(arguments: list[str]) -> dict[str, str]:
    """Return each argument with its value. `-c key=value` also gives `-c key` with `value`."""
    options = {}
    followers = [*arguments[1:], NO_VALUE]
    for argument, following in zip(arguments, followers, strict=False):
        flag, equals, value = argument.partition("=")  # as in --profile=work
        is_short = flag.startswith("-") and not flag.startswith("--")
        if is_short and len(flag) > 2:  # as in -pwork
            flag, value = argument[:2], argument[2:]
        elif not equals:
            value = following
        options[OPTION + flag] = value
        key, equals, setting = value.partition("=")
        if equals:
            options[f"{OPTION}{flag} {key.strip()}"] = setting.strip()
    return options
