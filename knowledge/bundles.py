"""Where a project's concepts are."""

import hashlib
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


@dataclass(frozen=True)
class Bundle:
    checkout: Checkout
    scope: str

    def file(self, path: str = "") -> Path:
        """Refused if it leads outside the bundle or through a link."""
        if self.scope == "project":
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

    def rows(self) -> QuerySet[Concept]:
        checkout = self.checkout if self.scope == "project" else None
        return Concept.objects.filter(project=self.checkout.project_id, checkout=checkout)


def personal_root(project: Project) -> Path:
    return Path(settings.DATA_DIR, "knowledge", project.uid)


def of(checkout: Checkout, scope: str | None = None) -> list[Bundle]:
    return [Bundle(checkout, one) for one in SCOPES if scope in (None, "", one)]


def exist(checkout: Checkout) -> bool:
    return (checkout.root / FOLDER).exists() or personal_root(checkout.project).exists()


def for_new(checkout: Checkout, scope: str | None) -> Bundle:
    return Bundle(checkout, scope or ("project" if checkout.project.sharing else "personal"))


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
