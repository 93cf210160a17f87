"""Saving what a person typed into a form, though the file may have changed since the form was opened."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.core.cache import cache

from knowledge.bundles import layout
from knowledge.bundles.layout import Bundle
from knowledge.concepts import operations
from knowledge.okf import revisions, spec
from knowledge.okf.revisions import NewVersion, Redaction
from memories.lib.errors import Conflict, Refused
from memories.lib.files import decode_text
from memories.text import diffs
from memories.text.frontmatter import Document

# JOINED: A concept as the text of a form's fields, and merging two people's changes to it.

FRONTMATTER_FIELDS = ("type", "title", "description", "tags", "status", "stale_after")


@dataclass(frozen=True)
class Draft:
    type: str = ""
    title: str = ""
    description: str = ""
    tags: str = ""
    status: str = "stable"
    stale_after: str = ""
    body: str = ""


@dataclass(frozen=True)
class Clash:
    """A place that both people changed, each in their own way."""

    field: str
    mine: list[str]
    theirs: list[str]


def to_draft(document: Document) -> Draft:
    tags = ", ".join(spec.read_tags(document))
    stale_after = str(document.data.get("stale_after") or "")
    return Draft(
        type=_on_one_line(spec.read_text(document, "type")),
        title=_on_one_line(spec.read_text(document, "title")),
        description=_on_one_line(spec.read_text(document, "description")),
        tags=_on_one_line(tags),
        status=_on_one_line(spec.read_status(document)),
        stale_after=_on_one_line(stale_after),
        body=diffs.join_lines(diffs.split_as_browser(document.body), "\n"),
    )


def _on_one_line(text: str) -> str:
    """A browser drops the line ends from a field, which would look like a change."""
    return re.sub(r"[\r\n]+", " ", text).strip()


def changed_values(document: Document, draft: Draft) -> dict[str, Any]:
    """The frontmatter values in which the draft differs from the document."""
    before = to_draft(document)
    values: dict[str, Any] = {}
    for key in FRONTMATTER_FIELDS:
        typed = getattr(draft, key)
        if typed != getattr(before, key):
            values[key] = typed
    if "tags" in values:
        values["tags"] = _split_tags(draft.tags, spec.read_tags(document))
    return values


def _split_tags(text: str, present: list[str]) -> list[str]:
    """Split at commas, except inside a tag that the concept already has."""
    patterns = [re.escape(tag) for tag in present if "," in tag]
    patterns.append("[^,]*")
    any_tag = "|".join(patterns)
    tags = re.findall(rf"\s*({any_tag})\s*(?:,|\Z)", text)
    return [tag.strip() for tag in tags if tag.strip()]


def merge_drafts(base: Draft | None, mine: Draft, theirs: Draft) -> tuple[Draft, list[Clash]]:
    """Both people's changes, and mine where they clash. Without the base, every difference is a clash."""
    merged = {}
    clashes = []
    for key in FRONTMATTER_FIELDS:
        base_text = getattr(base, key, None)
        my_text = getattr(mine, key)
        their_text = getattr(theirs, key)
        if my_text == base_text:
            merged[key] = their_text
            continue
        merged[key] = my_text
        if their_text not in (base_text, my_text):
            clashes.append(Clash(key, [my_text], [their_text]))
    if base is None:
        clashes += _differences_as_clashes("body", mine.body, theirs.body)
        return mine, clashes
    body, body_clashes = _merge_bodies(base.body, mine.body, theirs.body)
    return Draft(**merged, body=body), clashes + body_clashes


def _differences_as_clashes(field: str, mine: str, theirs: str) -> list[Clash]:
    my_lines = _inner_lines(mine)
    their_lines = _inner_lines(theirs)
    clashes = []
    for hunk in diffs.diff_lines(their_lines, my_lines):
        replaced = their_lines[hunk.start : hunk.end]
        clashes.append(Clash(field, hunk.lines, replaced))
    return clashes


def _merge_bodies(base: str, mine: str, theirs: str) -> tuple[str, list[Clash]]:
    my_lines = _inner_lines(mine)
    merged, overlaps = diffs.merge_lines(_inner_lines(base), my_lines, _inner_lines(theirs))
    clashes = [Clash("body", overlap.mine, overlap.theirs) for overlap in overlaps]
    if merged == my_lines:
        return mine, clashes
    leading_newlines = theirs.removesuffix(theirs.lstrip("\n"))
    trailing_newlines = theirs.removeprefix(theirs.rstrip("\n"))
    return leading_newlines + "\n".join(merged) + trailing_newlines, clashes


def _inner_lines(text: str) -> list[str]:
    """Blank lines at either end do not count as a change."""
    return diffs.split_as_browser(text.strip("\r\n"))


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
    base_draft = to_draft(base) if base else None
    merged, clashes = merge_drafts(base_draft, edit.draft, to_draft(theirs))
    revised = _revise(edit, theirs, merged)
    return SavePlan(theirs.original, merged, revised, is_merged=True, clashes=clashes, is_conflict=bool(clashes))


def _plan_replacement(edit: Edit, base: Document | None, current: bytes | None, problem: str) -> SavePlan:
    """With nothing to merge with, the edit is applied to the version that it began from."""
    revised = _revise(edit, base, edit.draft)
    clashes = []
    if current:
        clashes = _differences_as_clashes("file", revised.document.text, decode_text(current, "replace"))
    is_agreed = edit.overrules == _revision(current)
    return SavePlan(current, edit.draft, revised, problem=problem, clashes=clashes, is_conflict=not is_agreed)


def _revise(edit: Edit, document: Document | None, draft: Draft) -> NewVersion:
    values = changed_values(document or Document(), draft)
    values = operations.with_memory_sources(edit.bundle.checkout, document, values, edit.memories)
    return revisions.revise_concept(document, edit.actor, values, draft.body)


def save_edit(edit: Edit, planned: SavePlan) -> SaveOutcome:
    """Carry out a plan that is no conflict. A version that was overruled is put aside first."""
    content = planned.revised.content
    is_changed = content != planned.current
    put_aside = None
    if planned.current is not None and is_changed and edit.overrules:
        put_aside = edit.bundle.put_aside(edit.path, planned.current)
    with operations.concept_files_lock(edit.bundle.checkout):
        operations.write_version(edit.bundle, edit.path, planned.current, planned.revised)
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
