"""Saving what a person typed into a form, though the file may have changed since the form was opened."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from django.core.cache import cache

from knowledge import bundles, concepts, drafts, okf, revising
from knowledge.bundles import Bundle
from knowledge.drafts import Clash, Draft
from knowledge.frontmatter import Document
from knowledge.revising import Redaction, Revised
from memories.errors import Conflict, Refused

REMEMBERED_SECONDS = 7 * 24 * 3600
DELETED = "deleted"  # stands for the revision of a file that is not there


class Taken(Conflict):
    def __init__(self, name: str, scope: str) -> None:
        where = "in the repository" if scope == "project" else "among your personal concepts"
        super().__init__(f"This id is taken by {name}, {where}. Choose another.")
        self.name, self.scope = name, scope


@dataclass(frozen=True)
class Edit:
    bundle: Bundle
    path: str
    actor: str
    draft: Draft
    revision: str | None = None  # of the file that the draft was typed against; None for a new concept
    base: bytes | None = None  # that file, if it is still known
    overrules: str = ""  # the revision that the person was shown in a conflict
    memories: tuple[int, ...] = ()


@dataclass(frozen=True)
class Plan:
    """What saving would do."""

    current: bytes | None
    draft: Draft  # with the file's own changes merged in
    revised: Revised
    is_merged: bool = False
    problem: str = ""  # why the file cannot be merged with
    clashes: list[Clash] = field(default_factory=list)
    is_conflict: bool = False

    @property
    def current_revision(self) -> str:
        return _revision(self.current)


@dataclass(frozen=True)
class Saved:
    revision: str
    redactions: list[Redaction]
    is_changed: bool
    is_merged: bool
    put_aside: Path | None


def remember(bundle: Bundle, content: bytes) -> str:
    """Hold on to a version that a form shows, and give its revision. It is not redacted, so it stays off the disk."""
    revision = bundles.revision(content)
    cache.set(f"concept:{bundle.checkout.project.uid}:{revision}", content, REMEMBERED_SECONDS)
    return revision


def recall(bundle: Bundle, path: str, revision: str) -> bytes | None:
    """The version that a form was opened with."""
    if not (revision.isascii() and revision.isalnum()):
        return None
    remembered: bytes | None = cache.get(f"concept:{bundle.checkout.project.uid}:{revision}")
    if remembered is None and _revision(current := bundle.read(path)) == revision:
        return current
    return remembered


def plan(edit: Edit) -> Plan:
    if edit.revision is None:
        if holder := bundles.holder(bundles.of(edit.bundle.checkout), edit.path):
            bundle, path = holder
            raise Taken(path.removesuffix(".md"), bundle.scope)
        return Plan(None, edit.draft, _revise(edit, None, edit.draft))
    current = edit.bundle.read(edit.path)
    base = None if edit.base is None else okf.decode(edit.base)
    if current is None:
        return _replacing(edit, base, current, "It has been deleted.")
    try:
        theirs = okf.decode(current)
    except Refused as refusal:
        return _replacing(edit, base, current, f"It cannot be read as a concept any more, at {refusal}")
    if bundles.revision(current) == edit.revision:
        return Plan(current, edit.draft, _revise(edit, theirs, edit.draft))
    if not okf.text(theirs, "type"):
        return _replacing(edit, base, current, "It is not a concept any more, since it has no type.")
    merged, clashes = drafts.merge(drafts.of(base) if base else None, edit.draft, drafts.of(theirs))
    revised = _revise(edit, theirs, merged)
    return Plan(current, merged, revised, is_merged=True, clashes=clashes, is_conflict=bool(clashes))


def _replacing(edit: Edit, base: Document | None, current: bytes | None, problem: str) -> Plan:
    """With nothing to merge with, the edit goes on top of the version that it began from."""
    revised = _revise(edit, base, edit.draft)
    clashes = drafts.differences("file", revised.document.text, current.decode(errors="replace")) if current else []
    is_agreed = edit.overrules == _revision(current)
    return Plan(current, edit.draft, revised, problem=problem, clashes=clashes, is_conflict=not is_agreed)


def _revise(edit: Edit, document: Document | None, draft: Draft) -> Revised:
    values = drafts.changed_values(document or Document(), draft)
    values = concepts.citing(edit.bundle.checkout, document, values, edit.memories)
    return revising.revise(document, edit.actor, values, draft.body)


def save(edit: Edit, planned: Plan) -> Saved:
    """Carry out a plan that is no conflict. A version that was overruled is put aside first."""
    content = planned.revised.content
    is_changed = content != planned.current
    put_aside = None
    if planned.current is not None and is_changed and edit.overrules:
        put_aside = edit.bundle.put_aside(edit.path, planned.current)
    with concepts.saving(edit.bundle.checkout):
        concepts.store(edit.bundle, edit.path, planned.current, planned.revised)
    saved = Saved(bundles.revision(content), planned.revised.redactions, is_changed, planned.is_merged, put_aside)
    cache.set(_receipt(edit), saved, REMEMBERED_SECONDS)
    return saved


def saved_before(edit: Edit) -> Saved | None:
    """What came of this very edit, if it is being sent again and the file is as it left it."""
    saved: Saved | None = cache.get(_receipt(edit))
    if saved and saved.revision == _revision(edit.bundle.read(edit.path)):
        return saved
    return None


def _receipt(edit: Edit) -> str:
    sent = (edit.bundle.checkout.project.uid, edit.bundle.scope, edit.path, edit.revision, edit.draft, edit.memories)
    return f"saved:{hashlib.sha256(ascii(sent).encode()).hexdigest()}"


def _revision(content: bytes | None) -> str:
    return DELETED if content is None else bundles.revision(content)
