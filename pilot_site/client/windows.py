"""Pilot needs `fork` and `flock`, which Windows has only under WSL."""

import sys

USE_WSL = "Pilot does not run on Windows itself: use WSL, and install Pilot and your agents inside it."


def is_windows() -> bool:
    return sys.platform == "win32"
