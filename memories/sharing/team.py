"""What a repository says about sharing."""

import json
from pathlib import Path

from memories import files, git
from memories.errors import Refused
from memories.sharing.lines import FOLDER
from memories.text import clean, one_line

SETTINGS = ".pilot/memory.json"
ATTRIBUTES = ".pilot/.gitattributes"
UNION = b"memories/**/*.jsonl merge=union"
ANY_DAY_FILE = f"{FOLDER}/author/2000-01-01.jsonl"
COMPLAINT_CHARS = 200
MAX_BYTES = 64 << 10


def shares(root: Path) -> bool | None:
    """What .pilot/memory.json says, if anything."""
    try:
        value = json.loads(files.read_limited(files.below(root, SETTINGS), MAX_BYTES))["shareMemories"]
    except (OSError, Refused, ValueError, LookupError, TypeError, RecursionError):
        return None
    return {"true": True, "false": False}.get(str(value).lower())


def missing(root: Path) -> str:
    """What sharing needs and does not have here."""
    if not (repository := git.at(root)):
        return f"Team sharing needs Git, and {root} is not in a repository."
    if not repository.email():
        return "Team sharing needs an author. Set one with `git config user.email you@example.com`."
    return ""


def obstacle(repository: git.Repository) -> str:
    """Why lines cannot travel from this checkout, although the switch may be on."""
    try:
        files.below(repository.root, FOLDER)
    except Refused as refusal:
        return str(refusal)
    if shares(repository.root) is False:
        return f"{SETTINGS} says that this repository does not share, so nothing is written."
    try:
        if _is_ignored(repository):
            return f"Git ignores {FOLDER}/, so coworkers would get nothing. Take .pilot/ out of .gitignore."
        if _is_outside_sparse_checkout(repository):
            return "This sparse checkout leaves .pilot/ out. Run `git sparse-checkout add .pilot`."
    except git.GitError as error:
        return git_failure(error)
    return ""


def git_failure(error: git.GitError) -> str:
    return f"{error}: {one_line(clean(error.complaint), COMPLAINT_CHARS) or 'it did not run'}"


def _is_ignored(repository: git.Repository, *options: str) -> bool:
    return repository.answer(*options, "check-ignore", "-q", "--no-index", ANY_DAY_FILE) is not None


def _is_outside_sparse_checkout(repository: git.Repository) -> bool:
    """`git add -A` fails as soon as there is a file outside it."""
    patterns = repository.git_dir / "info/sparse-checkout"
    if not patterns.exists() or repository.answer("config", "--bool", "core.sparseCheckout") != "true":
        return False
    if repository.answer("config", "--bool", "core.sparseCheckoutCone") == "true":
        return not {".pilot", FOLDER} & set(repository.lines("sparse-checkout", "list"))
    return not _is_ignored(repository, "-c", f"core.excludesFile={patterns}")  # the patterns are of one kind


def announce(repository: git.Repository) -> None:
    """Write the two files that invite coworkers and let day files merge. What is there already stays."""
    root = repository.root
    settings, attributes = files.below(root, SETTINGS), files.below(root, ATTRIBUTES)
    if shares(root) is False or _is_outside_sparse_checkout(repository):
        return
    # An untracked copy of a file that is on its way would make the pull refuse.
    if not settings.exists() and repository.ask("ls-tree", "@{upstream}", "--", SETTINGS):
        if not repository.ask("ls-tree", "HEAD", "--", SETTINGS):
            return
    if shares(root) is None:
        try:
            known = json.loads(files.read_limited(settings, MAX_BYTES)) if settings.exists() else {}
            files.write_atomically(settings, json.dumps(known | {"shareMemories": True}).encode() + b"\n")
        except (ValueError, TypeError) as error:
            raise Refused(f"{settings} is not a JSON object. Mend or delete it, then try again.") from error
    rules = files.read_limited(attributes, MAX_BYTES) if attributes.exists() else b""
    if UNION not in rules:
        files.write_atomically(attributes, rules + (b"\n" if rules[-1:] not in b"\n" else b"") + UNION + b"\n")
