"""Giving personal concepts back to their project after the history was lost.

Their folder is named for the project's uid, which only the history knows, and a project that is restored or seen
again gets a new one. So each project's identity is also kept in a file, by which its old folder is recognised.
"""

import json
from pathlib import Path
from typing import Any

from django.conf import settings

from capture.evidence import erasure_log
from knowledge.bundles import layout, project_moves
from memories.lib import files, jobs
from memories.models import Alias, Checkout, Project

FOLDER = "owners"


def reclaim_for_new_checkout(checkout: Checkout, **signal: Any) -> None:
    reclaim_concepts(checkout.project)


def reclaim_concepts(project: Project) -> None:
    """Move the personal concepts that this project had under a former uid into its present folder."""
    _record_identity(project)
    parent = layout.personal_root(project).parent
    if not parent.is_dir():
        return
    current_uids = set(Project.objects.values_list("uid", flat=True))
    former_uids = set(project.aliases.filter(kind=Alias.Kind.BACKUP).values_list("value", flat=True))
    identity = erasure_log.project_hashes(project)
    for folder in sorted(parent.iterdir()):
        uid = folder.name
        if uid in current_uids:
            continue
        if uid in former_uids or identity & _recorded_identity(uid):
            with jobs.hold_lock(f"saving-{project.uid}"):
                project_moves.move_into_personal_bundle(folder, project)


def record_all_identities() -> None:
    """Bring every project's identity file up to date. Remotes and paths change, and older projects have no file."""
    for project in Project.objects.all():
        _record_identity(project)


def _record_identity(project: Project) -> None:
    hashes = sorted(erasure_log.project_hashes(project))
    files.write_if_changed(_identity_file(project.uid), json.dumps(hashes).encode())


def _recorded_identity(uid: str) -> set[str]:
    try:
        return set(json.loads(_identity_file(uid).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


def _identity_file(uid: str) -> Path:
    return Path(settings.DATA_DIR, FOLDER, f"{uid}.json")
