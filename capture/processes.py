"""Whether the agent's process that a hook named is still there. Only Linux can tell."""

import os
from pathlib import Path

# Among the fields of /proc/PID/stat that follow the program's name.
STATE_FIELD = 0
STARTED_FIELD = 19
ZOMBIE = b"Z"


def has_agent_died(process: str) -> bool:
    """`process` is its namespace, id and start time, as `pilot_site.client.agent_process` writes them."""
    try:
        namespace, pid, start_time = process.split()
        own_namespace = os.readlink("/proc/self/ns/pid")
    except (OSError, ValueError):
        return False
    if namespace != own_namespace:  # one of the two runs in a container
        return False
    try:
        stat = Path("/proc", pid, "stat").read_bytes()
    except OSError:
        return True
    _, _, after_name = stat.rpartition(b")")
    fields = after_name.split()
    is_another_process = fields[STARTED_FIELD] != start_time.encode()
    return is_another_process or fields[STATE_FIELD] == ZOMBIE
