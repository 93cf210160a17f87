"""Adding Pilot's skills to an agent's home, and removing them. A file that the user wrote or edited is left alone."""

import hashlib
from contextlib import suppress
from pathlib import Path

from memories.lib import files

TEXTS_FOLDER = Path(__file__).with_name("skills")  # has NAME.md for each
MODE = 0o644

# What `connect` made, by path: the digest of a file, or "" for a folder.
Made = dict[str, str]


def add_skills(home: Path, made: Made) -> list[Path]:
    """Write each skill that is missing or is as an earlier release wrote it, and return their paths. Raises OSError."""
    written = []
    for path, content in _skills_in(home).items():
        if path.is_symlink() or (path.exists() and not _is_as_made(path, made)):
            continue
        if path.exists() and path.read_bytes() == content:
            continue
        new_folders = [folder for folder in path.parents[:2] if not folder.exists()]
        files.write_atomically(path, content, MODE)
        made |= {str(folder): "" for folder in new_folders}
        made[str(path)] = _digest(content)
        written.append(path)
    return written


def remove_skills(home: Path, made: Made) -> list[Path]:
    """Delete the skills that are as Pilot wrote them, and the folders that it made for them. Raises OSError."""
    removed = []
    for path, content in _skills_in(home).items():
        if path.is_file() and (_is_as_made(path, made) or path.read_bytes() == content):
            path.unlink()
            removed.append(path)
    for name in sorted(made, reverse=True):  # a folder comes after what is in it
        if Path(name).is_relative_to(home / "skills") and not made.pop(name):
            with suppress(OSError):  # it has other files now
                Path(name).rmdir()
    return removed


def _skills_in(home: Path) -> dict[Path, bytes]:
    return {home / "skills" / text.stem / "SKILL.md": text.read_bytes() for text in sorted(TEXTS_FOLDER.glob("*.md"))}


def _is_as_made(path: Path, made: Made) -> bool:
    return path.is_file() and made.get(str(path)) == _digest(path.read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
