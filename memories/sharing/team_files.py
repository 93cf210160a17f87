"""The files under a repository's .pilot/: the team's settings, whether they allow sharing, and changes to day files."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from memories.git import config, repos
from memories.lib import files
from memories.lib.errors import Refused
from memories.text import jsonl
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import one_line, redact_and_strip

SETTINGS_FILE = ".pilot/memory.json"
ATTRIBUTES_FILE = ".pilot/.gitattributes"
UNION_RULE = b"memories/**/*.jsonl merge=union"
ANY_DAY_FILE = f"{ARCHIVE_FOLDER}/author/2000-01-01.jsonl"
DAY_FILES_LOCK = "day-files"  # hold it while changing a day file, and wait for no other lock meanwhile
MAX_SETTINGS_BYTES = 64 << 10
MAX_FOLDER_CHARS = 60
MAX_COMPLAINT_CHARS = 200  # a message quotes this much of Git's error


def sharing_problem(root: Path) -> str:
    """Return why nothing can be shared from this folder, or "" if something can."""
    missing = missing_requirement(root)
    repository = repos.repository_at(root)
    if missing or not repository:
        return missing
    try:
        files.safe_join(root, ARCHIVE_FOLDER)
    except Refused as refusal:
        return str(refusal)
    if team_shares(root) is False:
        return f"{SETTINGS_FILE} says that this repository does not share, so nothing is written."
    try:
        if _ignores_day_files(repository):
            return f"Git ignores {ARCHIVE_FOLDER}/, so coworkers would get nothing. Take .pilot/ out of .gitignore."
        if _is_outside_sparse_checkout(repository):
            return "This sparse checkout leaves .pilot/ out. Run `git sparse-checkout add .pilot`."
    except repos.GitError as error:
        return describe_git_failure(error)
    return ""


def missing_requirement(root: Path) -> str:
    """Return why sharing cannot even be turned on in this folder, or "" if it can."""
    repository = repos.repository_at(root)
    if not repository:
        return f"Team sharing needs Git, and {root} is not in a repository."
    if not config.user_email(repository):
        return "Team sharing needs an author. Set one with `git config user.email you@example.com`."
    return ""


def describe_git_failure(error: repos.GitError) -> str:
    complaint = one_line(redact_and_strip(error.stderr), MAX_COMPLAINT_CHARS)
    return f"{error}: {complaint or 'it did not run'}"


def _ignores_day_files(repository: repos.Repository, *options: str) -> bool:
    return repository.output_or_none(*options, "check-ignore", "-q", "--no-index", ANY_DAY_FILE) is not None


def _is_outside_sparse_checkout(repository: repos.Repository) -> bool:
    """Return whether a sparse checkout leaves day files out. `git add -A` would fail as soon as there was one."""
    patterns = repository.git_dir / "info/sparse-checkout"
    if not patterns.exists() or repository.output_or_none("config", "--bool", "core.sparseCheckout") != "true":
        return False
    if repository.output_or_none("config", "--bool", "core.sparseCheckoutCone") == "true":
        return {".pilot", ARCHIVE_FOLDER}.isdisjoint(repository.lines("sparse-checkout", "list"))
    # Sparse patterns are written like .gitignore's, so Git can match them as such. A match means included.
    return not _ignores_day_files(repository, "-c", f"core.excludesFile={patterns}")


def team_shares(root: Path) -> bool | None:
    """Return what .pilot/memory.json says about sharing, or None if it says nothing that can be read."""
    try:
        value = _read_settings(files.safe_join(root, SETTINGS_FILE))["shareMemories"]
    except (OSError, Refused, ValueError, LookupError, TypeError, RecursionError):
        return None
    return {"true": True, "false": False}.get(str(value).lower())


def _read_settings(path: Path) -> Any:
    return json.loads(files.decode_text(files.read_limited(path, MAX_SETTINGS_BYTES)))


def write_team_settings(repository: repos.Repository) -> None:
    """Write the two files that invite coworkers and let day files merge. What they say already stays."""
    root = repository.root
    settings_file = files.safe_join(root, SETTINGS_FILE)
    attributes_file = files.safe_join(root, ATTRIBUTES_FILE)
    if team_shares(root) is False or _is_outside_sparse_checkout(repository):
        return
    if not settings_file.exists():
        is_upstream = repository.output_or_empty("ls-tree", "@{upstream}", "--", SETTINGS_FILE)
        if is_upstream and not repository.output_or_empty("ls-tree", "HEAD", "--", SETTINGS_FILE):
            return  # the next pull brings it, and an untracked copy would make that pull refuse

    if team_shares(root) is None:
        try:
            settings = _read_settings(settings_file) if settings_file.exists() else {}
            text = json.dumps(settings | {"shareMemories": True})
        except (ValueError, TypeError) as error:
            raise Refused(f"{settings_file} is not a JSON object. Mend or delete it, then try again.") from error
        files.write_atomically(settings_file, text.encode() + b"\n")

    rules = files.read_limited(attributes_file, MAX_SETTINGS_BYTES) if attributes_file.exists() else b""
    if UNION_RULE not in rules:
        if rules and not rules.endswith(b"\n"):
            rules += b"\n"
        files.write_atomically(attributes_file, rules + UNION_RULE + b"\n")


def author_folder(email: str) -> str:
    """Return the folder of an author's day files, with a name that is safe whatever the address."""
    name = re.sub(r"[^\w@.+-]", "_", email.lower())
    name = re.sub(r"\.{2,}", ".", name).strip(".")
    return f"{ARCHIVE_FOLDER}/{name[:MAX_FOLDER_CHARS] or '_'}"


def append_records(path: Path, records: list[jsonl.Record]) -> None:
    """Append to a day file, either all of the records or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(map(jsonl.encode_record, records))
    with open(path, "a+b", buffering=0, opener=_open_unless_link) as file:
        size = file.seek(0, os.SEEK_END)
        if size + len(data) > jsonl.MAX_FILE_BYTES:
            raise Refused(f"{path.name} would pass the limit of {jsonl.MAX_FILE_BYTES:,} bytes.")
        content = os.pread(file.fileno(), size, 0)
        if not _can_take_utf8(content):
            raise Refused(f"{path.name} is not UTF-8, so nothing can be added to it. Save it as UTF-8.")
        if content and not content.endswith(b"\n"):
            data = b"\n" + data  # a line that was cut short must not swallow the new one
        try:
            if file.write(data) != len(data):
                raise OSError(f"The disk is full; nothing was added to {path.name}.")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def remove_lines(root: Path, path: str, uids: set[str], is_new_file: bool) -> None:
    """Take these lines out of a day file. A new file, which Git does not have, is deleted with its last line."""
    file = files.safe_join(root, path)
    content = files.read_limited(file, jsonl.MAX_FILE_BYTES)
    lines = content.splitlines(keepends=True)
    if not _can_take_utf8(content):
        lines = [line + b"\n" for line in jsonl.split_lines(content)]
    kept = b"".join(line for line in lines if uids.isdisjoint(jsonl.uids_in_content(line)))
    if kept or not is_new_file:
        with open(file, "r+b") as stream:  # in place, since `git add -A` might trip over a temporary file
            stream.write(kept)
            stream.truncate()
    else:
        file.unlink()
        with suppress(OSError):
            file.parent.rmdir()


def _open_unless_link(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW, 0o644)


def _can_take_utf8(content: bytes) -> bool:
    """Return whether an appended line would be read back, which it would not in a file saved as UTF-16."""
    return jsonl.split_lines(content + b"\n{}")[-1] == b"{}"
