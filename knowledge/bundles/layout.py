"""Where a project's bundles are, and how a concept's id names a file in one."""

import hashlib
import os
import posixpath
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet

from knowledge.models import Concept
from knowledge.okf import spec
from memories.lib import files
from memories.lib.errors import Refused
from memories.models import Checkout, Project
from memories.text.strings import printable

SCOPES = ("project", "personal")
PROJECT_FOLDER = ".pilot/knowledge"
MAX_ID_BYTES = 240
QUOTED_ID_CHARS = 100
FORBIDDEN_IN_IDS = frozenset("\\\n\r\t")
REVISION_CHARS = 16
FOLDER_MISSING = "The repository's concepts are out of reach while its folder is missing."


@dataclass(frozen=True)
class Bundle:
    """A folder of concepts. Its scope is "project" for the checkout's `.pilot/knowledge`, or else "personal"."""

    checkout: Checkout
    scope: str

    @property
    def owning_checkout(self) -> Checkout | None:
        """The value of `Concept.checkout`: None for the personal bundle, which a project's checkouts share."""
        if self.scope == "project":
            return self.checkout
        return None

    def file(self, path: str = "") -> Path:
        """Return a file's absolute path. Raises Refused if it leads outside the bundle or through a link."""
        if self.scope == "project":
            if not has_folder(self.checkout):
                raise Refused(FOLDER_MISSING)
            return files.safe_join(self.checkout.root, f"{PROJECT_FOLDER}/{path}")
        return files.safe_join(personal_root(self.checkout.project), f"./{path}")

    def walk(self, suffix: str = "") -> Iterator[tuple[str, str]]:
        """Yield each file's path and a signature that changes with it. An unreachable bundle has no files."""
        try:
            return files.walk_files(self.file(), suffix)
        except Refused:
            return iter(())

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if it does not exist."""
        try:
            return files.read_limited(self.file(path), spec.MAX_FILE_BYTES)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Refused(f"{path} cannot be read: {error.strerror}.") from error

    def write(self, path: str, content: bytes) -> None:
        try:
            files.write_atomically(self.file(path), content)
        except OSError as error:
            raise Refused(f"{path} cannot be written: {error.strerror}.") from error

    def put_aside(self, path: str, content: bytes) -> Path:
        """Keep the losing version of a conflict in the data folder, and return where it is."""
        target = put_aside_path(self.checkout.project, path, content)
        try:
            files.write_atomically(target, content, 0o600)
        except OSError as error:
            raise Refused(f"Nothing was saved, since {target} cannot be written: {error.strerror}.") from error
        return target

    def rows(self) -> QuerySet[Concept]:
        return Concept.objects.filter(project=self.checkout.project_id, checkout=self.owning_checkout)


def personal_root(project: Project) -> Path:
    return Path(settings.DATA_DIR, "knowledge", project.uid)


def put_aside_path(project: Project, path: str, content: bytes) -> Path:
    """Return where to keep a version of a file that has lost to another."""
    return Path(settings.DATA_DIR, "put-aside", project.uid, content_revision(content), path)


def has_folder(checkout: Checkout) -> bool:
    """Whether this is a real checkout, and not the placeholder for a project whose folder is gone."""
    return checkout.path != os.devnull


def available_bundles(checkout: Checkout, scope: str | None = None) -> list[Bundle]:
    """Return the bundles that can be read, the repository's first. A scope leaves out the other one."""
    scopes = SCOPES if has_folder(checkout) else ("personal",)
    return [Bundle(checkout, name) for name in scopes if not scope or name == scope]


def other_bundles(bundle: Bundle) -> list[Bundle]:
    return [other for other in available_bundles(bundle.checkout) if other != bundle]


def has_bundles(checkout: Checkout) -> bool:
    return (checkout.root / PROJECT_FOLDER).exists() or personal_root(checkout.project).exists()


def destination_bundle(checkout: Checkout, scope: str | None) -> Bundle:
    """Return the bundle for a new concept. With no scope, that is the repository's only if Team sharing is on."""
    if scope:
        return Bundle(checkout, scope)
    if checkout.project.sharing and has_folder(checkout):
        return Bundle(checkout, "project")
    return Bundle(checkout, "personal")


def find_clashing_file(bundles: list[Bundle], path: str) -> tuple[Bundle, str] | None:
    """Return the bundle and path of a file that has this path, or one that macOS would take for the same."""
    wanted = _comparable_path(path)
    for bundle in bundles:
        for other, _ in bundle.walk():
            if _comparable_path(other) == wanted:
                return bundle, other
    return None


def _comparable_path(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def id_to_path(concept_id: str) -> str:
    """Return the path in a bundle that an id names. Raises Refused if it cannot be a concept's."""
    path = concept_id.removesuffix(".md") + ".md"
    has_bad_character = printable(path) != path or FORBIDDEN_IN_IDS.intersection(path)
    has_bad_part = any(not part or part.startswith(".") for part in path.split("/"))  # absolute, hidden or `..`
    if has_bad_character or has_bad_part:
        quoted = repr(concept_id[:QUOTED_ID_CHARS])
        raise Refused(f"{quoted} is not a concept id. Use a path inside the bundle, such as decisions/money.")
    if len(path.encode()) > MAX_ID_BYTES:
        raise Refused(f"A concept id may be at most {MAX_ID_BYTES} bytes.")
    file_name = posixpath.basename(path)
    if file_name.lower() in spec.RESERVED_FILES:
        raise Refused(f"{file_name} is a reserved file, and cannot be a concept.")
    return path


def content_revision(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:REVISION_CHARS]
