"""The names of 0.1.0 for what is in `pilot_site.backup_files`."""

from pilot_site.backup_files import (
    CHUNK,
    FOLDERS,
    FORMAT,
    HISTORY,
    KEPT,
    LEFT_OUT,
    MANIFEST,
    VERSION,
    automatic,
    create,
    default_path,
    folder,
    kept,
    known,
    remember,
    scratch,
)

__all__ = [
    "CHUNK",
    "FOLDERS",
    "FORMAT",
    "HISTORY",
    "KEPT",
    "LEFT_OUT",
    "MANIFEST",
    "VERSION",
    "automatic",
    "create",
    "default_path",
    "folder",
    "kept",
    "known",
    "remember",
    "scratch",
]
