"""What a repository says about sharing."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from memories.git import repos
from memories.lib import files
from memories.lib.errors import Refused
from memories.text import jsonl
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import one_line, redact_and_strip

# JOINED: Choosing the day file for a line, adding to it, and taking a line out again.


def append_records(path: Path, records: list[jsonl.Record]) -> None:
    """All of the records are added, or none."""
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
    """Take these lines out. A file that Git does not have goes with its last line."""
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
    """Whether a line that is added would be read back. In a file that was saved as UTF-16, it would not."""
    return jsonl.split_lines(content + b"\n{}")[-1] == b"{}"


MAX_FOLDER_CHARS = 60


def author_folder(email: str) -> str:
    name = re.sub(r"[^\w@.+-]", "_", email.lower())
    name = re.sub(r"\.{2,}", ".", name).strip(".")
    name = name[:MAX_FOLDER_CHARS] or "_"
    return f"{ARCHIVE_FOLDER}/{name}"


SETTINGS_FILE = ".pilot/memory.json"
ATTRIBUTES_FILE = ".pilot/.gitattributes"
UNION_RULE = b"memories/**/*.jsonl merge=union"
ANY_DAY_FILE = f"{ARCHIVE_FOLDER}/author/2000-01-01.jsonl"
COMPLAINT_CHARS = 200
MAX_SETTINGS_BYTES = 64 << 10
BOOLEANS = {"true": True, "false": False}


def team_shares(root: Path) -> bool | None:
    """What .pilot/memory.json says, if anything."""
    try:
        settings = _read_settings(files.safe_join(root, SETTINGS_FILE))
        value = settings["shareMemories"]
    except (OSError, Refused, ValueError, LookupError, TypeError, RecursionError):
        return None
    return BOOLEANS.get(str(value).lower())


def _read_settings(path: Path) -> Any:
    content = files.read_limited(path, MAX_SETTINGS_BYTES)
    return json.loads(files.decode_text(content))


def sharing_problem(root: Path) -> str:
    """Why nothing can be shared from this folder; empty if something can."""
    lack = missing_requirement(root)
    repository = repos.repository_at(root)
    if lack or not repository:
        return lack
    return _repository_problem(repository)


def missing_requirement(root: Path) -> str:
    """What sharing needs and does not have here."""
    repository = repos.repository_at(root)
    if not repository:
        return f"Team sharing needs Git, and {root} is not in a repository."
    if not repository.email():
        return "Team sharing needs an author. Set one with `git config user.email you@example.com`."
    return ""


def _repository_problem(repository: repos.Repository) -> str:
    """Why lines cannot travel from this checkout, although the switch may be on."""
    try:
        files.safe_join(repository.root, ARCHIVE_FOLDER)
    except Refused as refusal:
        return str(refusal)
    if team_shares(repository.root) is False:
        return f"{SETTINGS_FILE} says that this repository does not share, so nothing is written."
    try:
        if _is_ignored(repository):
            return f"Git ignores {ARCHIVE_FOLDER}/, so coworkers would get nothing. Take .pilot/ out of .gitignore."
        if _is_outside_sparse_checkout(repository):
            return "This sparse checkout leaves .pilot/ out. Run `git sparse-checkout add .pilot`."
    except repos.GitError as error:
        return describe_git_failure(error)
    return ""


def describe_git_failure(error: repos.GitError) -> str:
    complaint = one_line(redact_and_strip(error.complaint), COMPLAINT_CHARS)
    return f"{error}: {complaint or 'it did not run'}"


def _is_ignored(repository: repos.Repository, *options: str) -> bool:
    return repository.answer(*options, "check-ignore", "-q", "--no-index", ANY_DAY_FILE) is not None


def _is_outside_sparse_checkout(repository: repos.Repository) -> bool:
    """`git add -A` fails as soon as there is a file outside it."""
    patterns = repository.git_dir / "info/sparse-checkout"
    if not patterns.exists() or not _is_configured(repository, "core.sparseCheckout"):
        return False
    if _is_configured(repository, "core.sparseCheckoutCone"):
        folders = repository.lines("sparse-checkout", "list")
        return ".pilot" not in folders and ARCHIVE_FOLDER not in folders
    # Sparse patterns are written like .gitignore's, so Git can match them as such.
    is_included = _is_ignored(repository, "-c", f"core.excludesFile={patterns}")
    return not is_included


def _is_configured(repository: repos.Repository, option: str) -> bool:
    return repository.answer("config", "--bool", option) == "true"


def write_team_settings(repository: repos.Repository) -> None:
    """Write the two files that invite coworkers and let day files merge. What is there already stays."""
    root = repository.root
    settings = files.safe_join(root, SETTINGS_FILE)
    attributes = files.safe_join(root, ATTRIBUTES_FILE)
    if team_shares(root) is False or _is_outside_sparse_checkout(repository):
        return
    if not settings.exists() and _next_pull_brings_settings(repository):
        return  # an untracked copy would make that pull refuse
    if team_shares(root) is None:
        _write_invitation(settings)
    _add_union_rule(attributes)


def _next_pull_brings_settings(repository: repos.Repository) -> bool:
    if not repository.ask("ls-tree", "@{upstream}", "--", SETTINGS_FILE):
        return False
    return not repository.ask("ls-tree", "HEAD", "--", SETTINGS_FILE)


def _write_invitation(path: Path) -> None:
    settings = {}
    try:
        if path.exists():
            settings = _read_settings(path)
        text = json.dumps(settings | {"shareMemories": True})
    except (ValueError, TypeError) as error:
        raise Refused(f"{path} is not a JSON object. Mend or delete it, then try again.") from error
    files.write_atomically(path, text.encode() + b"\n")


def _add_union_rule(path: Path) -> None:
    rules = b""
    if path.exists():
        rules = files.read_limited(path, MAX_SETTINGS_BYTES)
    if UNION_RULE in rules:
        return
    if rules and not rules.endswith(b"\n"):
        rules += b"\n"
    files.write_atomically(path, rules + UNION_RULE + b"\n")
