"""Giving personal concepts back to their project after the history was lost.

Their folder is named for the project's uid, which only the history knows, and a project that is restored or seen
again gets a new one. So the signs of each project are also kept in a file, by which its old folder is recognised.
"""

import json
from pathlib import Path
from typing import Any

from django.conf import settings
from django.dispatch import receiver

from capture.evidence import erasure_log
from knowledge.bundles import layout, project_moves
from memories.lib import files, jobs
from memories.models import Alias, Checkout, Project
from memories.projects import resolver

FOLDER = "owners"


@receiver(resolver.checkout_found)
def _reclaim_for_new_checkout(checkout: Checkout, **signal: Any) -> None:
    reclaim_concepts(checkout.project)


def record_all_identities() -> None:
    """Signs change, and projects from before this file existed have none on record."""
    for project in Project.objects.all():
        _record_identity(project)


def reclaim_concepts(project: Project) -> None:
    """Move the concepts that this project had under a former uid into its present folder."""
    _record_identity(project)
    for folder in former_concept_folders(project):
        with jobs.hold_lock(f"saving-{project.uid}"):
            project_moves.move_into_personal_bundle(folder, project)


def former_concept_folders(project: Project) -> list[Path]:
    parent = layout.personal_root(project).parent
    if not parent.is_dir():
        return []
    current = set(Project.objects.values_list("uid", flat=True))
    former = set(project.aliases.filter(kind=Alias.Kind.BACKUP).values_list("value", flat=True))
    signs = erasure_log.project_hashes(project)
    left = []
    for folder in sorted(parent.iterdir()):
        uid = folder.name
        if uid in current:
            continue
        if uid in former or signs & _recorded_identity(uid):
            left.append(folder)
    return left


def _record_identity(project: Project) -> None:
    signs = sorted(erasure_log.project_hashes(project))
    files.write_if_changed(_identity_file(project.uid), json.dumps(signs).encode())


def _recorded_identity(uid: str) -> set[str]:
    try:
        return set(json.loads(_identity_file(uid).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


def _identity_file(uid: str) -> Path:
    return Path(settings.DATA_DIR, FOLDER, f"{uid}.json")
