"""Where a project's concepts are."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet

from knowledge import okf
from knowledge.models import Concept
from memories import files
from memories.errors import Refused
from memories.models import Checkout, Project
from memories.text import printable

SCOPES = ("project", "personal")
FOLDER = ".pilot/knowledge"
MAX_ID_BYTES = 240
OUT_OF_REACH = "The repository's concepts are out of reach while its folder is missing."


@dataclass(frozen=True)
class Bundle:
    checkout: Checkout
    scope: str

    def file(self, path: str = "") -> Path:
        """Refused if it leads outside the bundle or through a link."""
        if self.scope == "project":
            if not has_folder(self.checkout):
                raise Refused(OUT_OF_REACH)
            return files.below(self.checkout.root, f"{FOLDER}/{path}")
        return files.below(personal_root(self.checkout.project), f"./{path}")

    def walk(self, suffix: str = "") -> Iterator[tuple[str, str]]:
        try:
            return files.walk(self.file(), suffix)
        except Refused:
            return iter(())

    def read(self, path: str) -> bytes | None:
        try:
            return files.read_limited(self.file(path), okf.MAX_FILE_BYTES)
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
        """Keep a version that lost to another, outside the repository."""
        target = aside(self.checkout.project, path, content)
        try:
            files.write_atomically(target, content, 0o600)
        except OSError as error:
            raise Refused(f"Nothing was saved, since {target} cannot be written: {error.strerror}.") from error
        return target

    def rows(self) -> QuerySet[Concept]:
        checkout = self.checkout if self.scope == "project" else None
        return Concept.objects.filter(project=self.checkout.project_id, checkout=checkout)


def personal_root(project: Project) -> Path:
    return Path(settings.DATA_DIR, "knowledge", project.uid)


def aside(project: Project, path: str, content: bytes) -> Path:
    """The place for a version of a file that lost to another."""
    return Path(settings.DATA_DIR, "put-aside", project.uid, revision(content), path)


def has_folder(checkout: Checkout) -> bool:
    """False for the stand-in of a project whose folder is gone. Its personal concepts are still here."""
    return checkout.path != os.devnull


def of(checkout: Checkout, scope: str | None = None) -> list[Bundle]:
    scopes = SCOPES if has_folder(checkout) else ("personal",)
    return [Bundle(checkout, one) for one in scopes if scope in (None, "", one)]


def exist(checkout: Checkout) -> bool:
    return (checkout.root / FOLDER).exists() or personal_root(checkout.project).exists()


def for_new(checkout: Checkout, scope: str | None) -> Bundle:
    is_shared = checkout.project.sharing and has_folder(checkout)
    return Bundle(checkout, scope or ("project" if is_shared else "personal"))


def holder(among: list[Bundle], path: str) -> tuple[Bundle, str] | None:
    """The file that has this path, or one that macOS would take for the same."""
    wanted = _folded(path)
    for bundle in among:
        for other, _ in bundle.walk():
            if _folded(other) == wanted:
                return bundle, other
    return None


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def path_of(concept_id: str) -> str:
    path = concept_id.removesuffix(".md") + ".md"
    parts = path.split("/")
    if printable(path) != path or any(
        not part or part.startswith(".") or set(part) & set("\\\n\r\t") for part in parts
    ):
        raise Refused(
            f"{concept_id[:100]!r} is not a concept id. Use a path inside the bundle, such as decisions/money."
        )
    if len(path.encode()) > MAX_ID_BYTES:
        raise Refused(f"A concept id may be at most {MAX_ID_BYTES} bytes.")
    if parts[-1].lower() in okf.RESERVED:
        raise Refused(f"{parts[-1]} is a reserved file, and cannot be a concept.")
    return path


def revision(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
