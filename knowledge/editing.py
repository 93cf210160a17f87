"""Saving what a person typed into a form, though the file may have changed since the form was opened."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from django.core.cache import cache

from knowledge import concepts, drafts
from knowledge.bundles import layout
from knowledge.bundles.layout import Bundle
from knowledge.drafts import Clash, Draft
from knowledge.okf import revisions, spec
from knowledge.okf.revisions import NewVersion, Redaction
from memories.lib.errors import Conflict, Refused
from memories.lib.files import decode_text
from memories.text.frontmatter import Document

CACHE_SECONDS = 7 * 24 * 3600
DELETED = "deleted"  # stands for the revision of a file that is not there


class IdTaken(Conflict):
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
class SavePlan:
    """What saving would do."""

    current: bytes | None
    draft: Draft  # with the file's own changes merged in
    revised: NewVersion
    is_merged: bool = False
    problem: str = ""  # why the file cannot be merged with
    clashes: list[Clash] = field(default_factory=list)
    is_conflict: bool = False

    @property
    def current_revision(self) -> str:
        return _revision(self.current)


@dataclass(frozen=True)
class SaveOutcome:
    revision: str
    redactions: list[Redaction]
    is_changed: bool
    is_merged: bool
    put_aside: Path | None


def cache_version(bundle: Bundle, content: bytes) -> str:
    """Cache the version that a form shows, and return its revision. It is not redacted, so it stays off the disk."""
    revision = layout.content_revision(content)
    cache.set(_version_key(bundle, revision), content, CACHE_SECONDS)
    return revision


def find_version(bundle: Bundle, path: str, revision: str) -> bytes | None:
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


def plan_save(edit: Edit) -> SavePlan:
    if edit.revision is None:
        return _plan_creation(edit)
    current = edit.bundle.read(edit.path)
    base = None
    if edit.base is not None:
        base = spec.parse_file(edit.base)
    if current is None:
        return _plan_replacement(edit, base, current, "It has been deleted.")
    try:
        theirs = spec.parse_file(current)
    except Refused as refusal:
        return _plan_replacement(edit, base, current, f"It cannot be read as a concept any more, at {refusal}")
    if layout.content_revision(current) == edit.revision:
        return SavePlan(current, edit.draft, _revise(edit, theirs, edit.draft))
    if not spec.read_text(theirs, "type"):
        return _plan_replacement(edit, base, current, "It is not a concept any more, since it has no type.")
    return _plan_merge(edit, base, theirs)


def _plan_creation(edit: Edit) -> SavePlan:
    holder = layout.find_clashing_file(layout.available_bundles(edit.bundle.checkout), edit.path)
    if holder:
        bundle, path = holder
        raise IdTaken(spec.path_to_id(path), bundle.scope)
    return SavePlan(None, edit.draft, _revise(edit, None, edit.draft))


def _plan_merge(edit: Edit, base: Document | None, theirs: Document) -> SavePlan:
    base_draft = drafts.to_draft(base) if base else None
    merged, clashes = drafts.merge_drafts(base_draft, edit.draft, drafts.to_draft(theirs))
    revised = _revise(edit, theirs, merged)
    return SavePlan(theirs.original, merged, revised, is_merged=True, clashes=clashes, is_conflict=bool(clashes))


def _plan_replacement(edit: Edit, base: Document | None, current: bytes | None, problem: str) -> SavePlan:
    """With nothing to merge with, the edit is applied to the version that it began from."""
    revised = _revise(edit, base, edit.draft)
    clashes = []
    if current:
        clashes = drafts._differences_as_clashes("file", revised.document.text, decode_text(current, "replace"))
    is_agreed = edit.overrules == _revision(current)
    return SavePlan(current, edit.draft, revised, problem=problem, clashes=clashes, is_conflict=not is_agreed)


def _revise(edit: Edit, document: Document | None, draft: Draft) -> NewVersion:
    values = drafts.changed_values(document or Document(), draft)
    values = concepts.with_memory_sources(edit.bundle.checkout, document, values, edit.memories)
    return revisions.revise_concept(document, edit.actor, values, draft.body)


def save_edit(edit: Edit, planned: SavePlan) -> SaveOutcome:
    """Carry out a plan that is no conflict. A version that was overruled is put aside first."""
    content = planned.revised.content
    is_changed = content != planned.current
    put_aside = None
    if planned.current is not None and is_changed and edit.overrules:
        put_aside = edit.bundle.put_aside(edit.path, planned.current)
    with concepts.concept_files_lock(edit.bundle.checkout):
        concepts.write_version(edit.bundle, edit.path, planned.current, planned.revised)
    saved = SaveOutcome(
        revision=layout.content_revision(content),
        redactions=planned.revised.redactions,
        is_changed=is_changed,
        is_merged=planned.is_merged,
        put_aside=put_aside,
    )
    cache.set(_outcome_key(edit), saved, CACHE_SECONDS)
    return saved


def earlier_outcome(edit: Edit) -> SaveOutcome | None:
    """The outcome of this same edit, if it is being sent again and the file has not changed since."""
    saved: SaveOutcome | None = cache.get(_outcome_key(edit))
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
    return layout.content_revision(content)
