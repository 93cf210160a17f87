"""Where the data folder is."""

import os

DATA_DIR_VARIABLE = "PILOT_MEMORY_DATA_DIR"


def data_dir() -> str:
    """Return the data folder's absolute path. Raises ValueError if the variable names a relative one."""
    path = os.path.expanduser(os.environ.get(DATA_DIR_VARIABLE) or "~/.pilot-memory")
    if not os.path.isabs(path):
        raise ValueError(f"{DATA_DIR_VARIABLE} must be an absolute path, not the relative path {path!r}.")
    return os.path.normpath(path)
