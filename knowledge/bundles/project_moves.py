"""Moves concepts when two projects are joined, or one is split in two."""

import shutil
from pathlib import Path
from typing import Any

from django.db import transaction

from knowledge.bundles import layout
from knowledge.models import Concept
from knowledge.okf import spec
from memories.lib import files
from memories.models import Change, Project

REVISION_SUFFIX_CHARS = 8


def move_personal_concepts(kept: Project, gone: Project, **signal: Any) -> None:
    """Give the personal concepts of a project that is being joined into another to the one that stays."""
    move_into_personal_bundle(layout.personal_root(gone), kept)
    Concept.objects.filter(project=gone, checkout=None).delete()  # the next search reads them where they are now


def split_concepts(old: Project, new: Project, former_uid: str, **signal: Any) -> None:
    """Move the concepts of the checkouts that have left `old` to `new`. Personal ones have no checkout, and stay."""
    # The split gave `old` a new uid, and the personal bundle's folder is named after the uid.
    move_into_personal_bundle(layout.personal_root(old).with_name(former_uid), old)
    concepts = Concept.objects.filter(project=old, checkout__project=new)
    Change.record(new.pk, "concept", concepts.values_list("pk", flat=True))
    concepts.update(project=new)


def move_into_personal_bundle(source: Path, project: Project) -> None:
    """Move a folder's files into a project's personal bundle.

    They are copied now and deleted after the commit, so a move that fails loses none and can be repeated.
    """
    names = sorted(name for name, _ in files.walk_files(source))
    for name in names:
        original = source / name
        target = _free_path(project, name, original.read_bytes())
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original, target)

    def delete_originals() -> None:
        for name in names:
            (source / name).unlink(missing_ok=True)

    transaction.on_commit(delete_originals, robust=True)


def _free_path(project: Project, name: str, content: bytes) -> Path:
    """Return where a file can go without replacing another.

    A concept whose id is taken gets its revision added to the id. Any other file that clashes is put aside.
    """
    root = layout.personal_root(project)
    choices = [root / name]
    if spec.is_concept_path(name):
        suffix = layout.content_revision(content)[:REVISION_SUFFIX_CHARS]
        choices.append(root / f"{spec.path_to_id(name)}-{suffix}.md")
    for path in choices:
        if path.is_file() and path.read_bytes() == content:  # from an earlier try
            return path
        if not path.exists() and not any(parent.is_file() for parent in path.parents):
            return path
    return layout.put_aside_path(project, name, content)
