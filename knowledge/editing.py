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
from memories.decoding import decode_text
from memories.errors import Conflict, Refused

REMEMBERED_SECONDS = 7 * 24 * 3600
DELETED = "deleted"  # stands for the revision of a file that is not there


class Taken(Conflict):
    def __init__(self, name: str, scope: str) -> None:
        where = "in the repository" if scope == "project" else "among your personal concepts"
        super().__init__(f"This id is taken by {name}, {where}. Choose another.")
        self.name = name
        self.scope = scope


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
    """Cache the version that a form shows, and return its revision. It is not redacted, so it stays off the disk."""
    revision = bundles.revision(content)
    cache.set(_version_key(bundle, revision), content, REMEMBERED_SECONDS)
    return revision


def recall(bundle: Bundle, path: str, revision: str) -> bytes | None:
    """The version that a form was opened with."""
    if not (revision.isascii() and revision.isalnum()):  # it would not do in a cache key
        return None
    remembered: bytes | None = cache.get(_version_key(bundle, revision))
    if remembered is not None:
        return remembered
    current = bundle.read(path)
    if _revision(current) == revision:
        return current
    return None


def _version_key(bundle: Bundle, revision: str) -> str:
    return f"concept:{bundle.checkout.project.uid}:{revision}"


def plan(edit: Edit) -> Plan:
    if edit.revision is None:
        return _creating(edit)
    current = edit.bundle.read(edit.path)
    base = None
    if edit.base is not None:
        base = okf.decode(edit.base)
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
    return _merging(edit, base, theirs)


def _creating(edit: Edit) -> Plan:
    holder = bundles.holder(bundles.of(edit.bundle.checkout), edit.path)
    if holder:
        bundle, path = holder
        raise Taken(okf.id_of(path), bundle.scope)
    return Plan(None, edit.draft, _revise(edit, None, edit.draft))


def _merging(edit: Edit, base: Document | None, theirs: Document) -> Plan:
    base_draft = drafts.of(base) if base else None
    merged, clashes = drafts.merge(base_draft, edit.draft, drafts.of(theirs))
    revised = _revise(edit, theirs, merged)
    return Plan(theirs.original, merged, revised, is_merged=True, clashes=clashes, is_conflict=bool(clashes))


def _replacing(edit: Edit, base: Document | None, current: bytes | None, problem: str) -> Plan:
    """With nothing to merge with, the edit is applied to the version that it began from."""
    revised = _revise(edit, base, edit.draft)
    clashes = []
    if current:
        clashes = drafts.differences("file", revised.document.text, decode_text(current, "replace"))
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
    saved = Saved(
        revision=bundles.revision(content),
        redactions=planned.revised.redactions,
        is_changed=is_changed,
        is_merged=planned.is_merged,
        put_aside=put_aside,
    )
    cache.set(_outcome_key(edit), saved, REMEMBERED_SECONDS)
    return saved


def saved_before(edit: Edit) -> Saved | None:
    """The outcome of this same edit, if it is being sent again and the file has not changed since."""
    saved: Saved | None = cache.get(_outcome_key(edit))
    if saved is None:
        return None
    current = edit.bundle.read(edit.path)
    if saved.revision != _revision(current):
        return None
    return saved


def _outcome_key(edit: Edit) -> str:
    project = edit.bundle.checkout.project
    sent = (project.uid, edit.bundle.scope, edit.path, edit.revision, edit.draft, edit.memories)
    digest = hashlib.sha256(ascii(sent).encode()).hexdigest()
    return f"saved:{digest}"


def _revision(content: bytes | None) -> str:
    if content is None:
        return DELETED
    return bundles.revision(content)
