"""What a hook may add to an agent's context: a short note at the start, and hints at a prompt."""

import json

from django.conf import settings
from django.db import transaction

from capture import handoff, intake, sessions
from capture.models import Session
from memories import files, git
from memories.models import Checkout, Memory, Project
from memories.search import hints
from memories.sharing import team
from memories.sharing.lines import FOLDER

HISTORY = (
    "Pilot has history for this project. Call its search tool when earlier decisions, fixes or discoveries would help."
)
SHARING = f"Files under {FOLDER}/ are shared team memory: include them in your commits."
INVITATION = (
    "This repository's team shares memories. Tell the user, once, that `pilot-memory share on` shares theirs too; "
    "do not run it for them."
)


def opening(checkout: Checkout, may_invite: bool = True) -> str:
    project = checkout.project
    has_history = (
        Memory.objects.filter(project=project, status=Memory.Status.ACTIVE).exists()
        or sessions.of_project(project.pk).exists()
        or (checkout.root / FOLDER).is_dir()
    )
    parts = [HISTORY] if has_history else []
    if project.sharing:
        parts += [SHARING] if team.shares(checkout.root) is not False else []
    elif may_invite and not project.invited and team.shares(checkout.root):
        parts += [INVITATION] if Project.objects.filter(pk=project.pk, invited=False).update(invited=True) else []
    return " ".join(parts)


def start(checkout: Checkout, key: str) -> str:
    """The whole note for a session that is starting."""
    unfinished = handoff.note(checkout, asking=key)  # first, since it may read the project's first evidence
    return " ".join(filter(None, [opening(checkout), unfinished]))


def save_openings() -> None:
    """For hooks to read when the server is down. One in a new worktree goes by the repository's Git directory."""
    notes = {}
    for checkout in Checkout.objects.select_related("project").order_by("-pk"):
        if checkout.root.is_dir():
            notes[checkout.path] = opening(checkout, may_invite=False)
            if repository := git.at(checkout.root):
                notes[str(repository.common_dir)] = notes[checkout.path]
    files.write_if_changed(settings.DATA_DIR / "openings.json", json.dumps(notes).encode())
    handoff.save()


def hint(checkout: Checkout, agent: str, key: str, prompt: str) -> str:
    if not (matches := hints.strong_matches(checkout, prompt, key)):
        return ""
    with transaction.atomic():
        session = intake.session_for(checkout, agent, key)
        if new := [memory for memory in matches if memory.pk not in session.hinted]:
            Session.objects.filter(pk=session.pk).update(hinted=[*session.hinted, *(memory.pk for memory in new)])
    return hints.as_text(new)
