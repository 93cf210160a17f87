"""The concepts' part in making one project of two."""

import shutil
from pathlib import Path
from typing import Any

from django.db import transaction

from knowledge import bundles, okf
from knowledge.models import Concept
from memories import files
from memories.models import Project


def move_personal_concepts(kept: Project, gone: Project, **signal: Any) -> None:
    """The files are copied now and deleted after the commit, so a join that fails loses none and can be repeated."""
    source = bundles.personal_root(gone)
    names = sorted(name for name, _ in files.walk(source))
    for name in names:
        content = (source / name).read_bytes()
        target = _place_for(kept, name, content)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, target)
    Concept.objects.filter(project=gone, checkout=None).delete()  # the next search reads them where they are now

    def delete_originals() -> None:
        for name in names:
            (source / name).unlink(missing_ok=True)

    transaction.on_commit(delete_originals, robust=True)


def _place_for(project: Project, name: str, content: bytes) -> Path:
    """Where two concepts have one id, the newcomer's gets its revision added. Any other clash is put aside."""
    root, revision = bundles.personal_root(project), bundles.revision(content)
    choices = [root / name]
    if okf.is_concept(name):
        choices.append(root / f"{name.removesuffix('.md')}-{revision[:8]}.md")
    for path in choices:
        is_free = not (path.exists() or any(parent.is_file() for parent in path.parents))
        if is_free or (path.is_file() and path.read_bytes() == content):
            return path
    return bundles.aside(project, name, content)
