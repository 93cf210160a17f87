"""Whether the agent's process that a hook named is still there. Only Linux can tell."""

import os
from pathlib import Path


def has_died(process: str) -> bool:
    """`process` is its namespace, id and start time, as `pilot_site.client.agent_process` writes them."""
    try:
        namespace, pid, started = process.split()
        if os.readlink("/proc/self/ns/pid") != namespace:  # one of the two runs in a container
            return False
    except (OSError, ValueError):
        return False
    try:
        fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return True
    is_zombie = fields[0] == "Z"
    return is_zombie or fields[19] != started
