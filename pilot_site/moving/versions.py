"""Which versions of an agent's notes a project has had."""

import hashlib
import re
from dataclasses import dataclass

from capture.evidence import erasure_log
from memories.models import SHORT_UID_CHARS, Memory, Project

DIGEST_CHARS = 24
UID = re.compile(r"[0-9a-f]{8}(?P<number>[0-9a-f]{4})(?P<content>[0-9a-f]{24})(?P<note>[0-9a-f]{24})")


@dataclass(frozen=True, order=True)
class NoteVersion:
    """All of this is in its memory's uid, so it outlasts a purge, an export and a restore."""

    number: int
    content: str  # a digest of what it says
    note: str  # a digest of where it is written

    @classmethod
    def from_uid(cls, uid: str) -> "NoteVersion | None":
        parts = UID.fullmatch(uid)
        if not parts:
            return None
        return cls(int(parts["number"], 16), parts["content"], parts["note"])

    @property
    def uid(self) -> str:
        rest = f"{self.number:04x}{self.content}{self.note}"
        return _digest(rest)[:SHORT_UID_CHARS] + rest  # people quote a uid by its start


class KnownVersions:
    def __init__(self, project: Project) -> None:
        erasure_log.apply_new_erasures(project)
        self.latest: dict[str, NoteVersion] = {}  # by note
        self.contents: set[str] = set()
        self.purged: set[str] = set()  # digests of both kinds
        memories = Memory.objects.filter(project=project)
        for uid, is_purged in memories.values_list("uid", "purged"):
            version = NoteVersion.from_uid(uid)
            if not version:
                continue
            self.add(version)
            if is_purged:
                self.purged |= {version.content, version.note}

    def add(self, version: NoteVersion) -> None:
        latest = self.latest.get(version.note, version)
        self.latest[version.note] = max(version, latest)
        self.contents.add(version.content)

    def has(self, note: str, content: str) -> bool:
        if self.purged & {note, content}:  # an edit would bring most of the purged text back
            return True
        if note in self.latest:
            return self.latest[note].content == content
        return content in self.contents  # it was renamed or copied


def _digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:DIGEST_CHARS]
