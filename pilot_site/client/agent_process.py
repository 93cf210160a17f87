"""Which process the agent is, for telling a crash from a long turn and a profile from none. Only Linux says."""

import os

SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh", b"ash", b"env", b"timeout")
MAX_DEPTH = 4
MAX_COMMAND_BYTES = 1 << 20


def describe() -> str:
    """The namespace, id and start time of the nearest ancestor that is not a shell."""
    try:
        pid, started = _ancestor()
        return f"{os.readlink('/proc/self/ns/pid')} {pid} {started}"
    except (OSError, ValueError, IndexError):
        return ""


def command_line(agent: str) -> tuple[str, list[str]]:
    """That ancestor's program and arguments, if it bears the agent's name."""
    try:
        pid, _ = _ancestor()
        program = os.readlink(f"/proc/{pid}/exe")
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            called, *arguments = file.read(MAX_COMMAND_BYTES).decode(errors="replace").split("\0")
    except (OSError, ValueError, IndexError):
        return "", []
    is_the_agent = any(os.path.basename(path).startswith(agent) for path in (program, called))
    is_interpreter = os.path.basename(program).startswith(("node", "bun", "python"))
    return (program, arguments) if is_the_agent and not is_interpreter else ("", [])


def variable_names() -> list[str]:
    """Of the agent's own environment, and no value: it may keep a credential from its hooks."""
    try:
        with open(f"/proc/{_ancestor()[0]}/environ", "rb") as file:
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except (OSError, ValueError, IndexError):
        return []
    return [name.decode(errors="replace") for name, _, value in pairs if value]


def _ancestor() -> tuple[int, int]:
    pid = os.getppid()
    for _depth in range(MAX_DEPTH):
        with open(f"/proc/{pid}/stat", "rb") as file:
            head, _, rest = file.read().rpartition(b")")
        fields = rest.split()
        if head.partition(b"(")[2] not in SHELLS:
            return pid, int(fields[19])
        pid = int(fields[1])
    raise ValueError("there are only shells")
