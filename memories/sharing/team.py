"""What a repository says about sharing."""

import json
from pathlib import Path
from typing import Any

from memories import decoding, files, git
from memories.archives import ARCHIVE_FOLDER
from memories.errors import Refused
from memories.text import one_line, redact_and_strip

SETTINGS = ".pilot/memory.json"
ATTRIBUTES = ".pilot/.gitattributes"
UNION = b"memories/**/*.jsonl merge=union"
ANY_DAY_FILE = f"{ARCHIVE_FOLDER}/author/2000-01-01.jsonl"
COMPLAINT_CHARS = 200
MAX_BYTES = 64 << 10
BOOLEANS = {"true": True, "false": False}


def shares(root: Path) -> bool | None:
    """What .pilot/memory.json says, if anything."""
    try:
        settings = _read_settings(files.safe_join(root, SETTINGS))
        value = settings["shareMemories"]
    except (OSError, Refused, ValueError, LookupError, TypeError, RecursionError):
        return None
    return BOOLEANS.get(str(value).lower())


def _read_settings(path: Path) -> Any:
    content = files.read_limited(path, MAX_BYTES)
    return json.loads(decoding.decode_text(content))


def problem(root: Path) -> str:
    """Why nothing can be shared from this folder; empty if something can."""
    lack = missing(root)
    repository = git.repository_at(root)
    if lack or not repository:
        return lack
    return obstacle(repository)


def missing(root: Path) -> str:
    """What sharing needs and does not have here."""
    repository = git.repository_at(root)
    if not repository:
        return f"Team sharing needs Git, and {root} is not in a repository."
    if not repository.email():
        return "Team sharing needs an author. Set one with `git config user.email you@example.com`."
    return ""


def obstacle(repository: git.Repository) -> str:
    """Why lines cannot travel from this checkout, although the switch may be on."""
    try:
        files.safe_join(repository.root, ARCHIVE_FOLDER)
    except Refused as refusal:
        return str(refusal)
    if shares(repository.root) is False:
        return f"{SETTINGS} says that this repository does not share, so nothing is written."
    try:
        if _is_ignored(repository):
            return f"Git ignores {ARCHIVE_FOLDER}/, so coworkers would get nothing. Take .pilot/ out of .gitignore."
        if _is_outside_sparse_checkout(repository):
            return "This sparse checkout leaves .pilot/ out. Run `git sparse-checkout add .pilot`."
    except git.GitError as error:
        return git_failure(error)
    return ""


def git_failure(error: git.GitError) -> str:
    complaint = one_line(redact_and_strip(error.complaint), COMPLAINT_CHARS)
    return f"{error}: {complaint or 'it did not run'}"


def _is_ignored(repository: git.Repository, *options: str) -> bool:
    return repository.answer(*options, "check-ignore", "-q", "--no-index", ANY_DAY_FILE) is not None


def _is_outside_sparse_checkout(repository: git.Repository) -> bool:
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


def _is_configured(repository: git.Repository, option: str) -> bool:
    return repository.answer("config", "--bool", option) == "true"


def announce(repository: git.Repository) -> None:
    """Write the two files that invite coworkers and let day files merge. What is there already stays."""
    root = repository.root
    settings = files.safe_join(root, SETTINGS)
    attributes = files.safe_join(root, ATTRIBUTES)
    if shares(root) is False or _is_outside_sparse_checkout(repository):
        return
    if not settings.exists() and _next_pull_brings_settings(repository):
        return  # an untracked copy would make that pull refuse
    if shares(root) is None:
        _write_invitation(settings)
    _add_union_rule(attributes)


def _next_pull_brings_settings(repository: git.Repository) -> bool:
    if not repository.ask("ls-tree", "@{upstream}", "--", SETTINGS):
        return False
    return not repository.ask("ls-tree", "HEAD", "--", SETTINGS)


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
        rules = files.read_limited(path, MAX_BYTES)
    if UNION in rules:
        return
    if rules and not rules.endswith(b"\n"):
        rules += b"\n"
    files.write_atomically(path, rules + UNION + b"\n")
