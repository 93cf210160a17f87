"""Which process the agent is, so that the server can tell a crash from a long turn. Only Linux says."""

import os

SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh", b"ash", b"env", b"timeout")
MAX_DEPTH = 4


def describe() -> str:
    """The namespace, id and start time of the nearest ancestor that is not a shell."""
    pid = os.getppid()
    try:
        for _depth in range(MAX_DEPTH):
            with open(f"/proc/{pid}/stat", "rb") as file:
                head, _, rest = file.read().rpartition(b")")
            fields = rest.split()
            if head.partition(b"(")[2] not in SHELLS:
                return f"{os.readlink('/proc/self/ns/pid')} {pid} {int(fields[19])}"
            pid = int(fields[1])
    except (OSError, ValueError, IndexError):
        pass
    return ""
