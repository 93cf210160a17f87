"""What a hook may add to an agent's context: a note at the start, and hints at a prompt."""

import json
from contextlib import suppress

from django.conf import settings

from capture import handoff, reminders, sessions
from capture.models import Session
from capture.traps import anchors
from memories import bulk, disputes, files, git, recalls, work
from memories.merging import outlook
from memories.merging.outlook import Outlook
from memories.models import Change, Checkout, Memory, Origin, Project, Recall
from memories.recalls import Hint, Listener
from memories.search import hints
from memories.sharing import incoming, team
from memories.sharing.lines import FOLDER

NOTE_BYTES = 1100  # about 300 tokens
SUBAGENT = "subagent "  # before a folder, in the saved notes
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


def start(checkout: Checkout, key: str) -> Hint:
    """The whole note for a session that is starting."""
    unfinished = handoff.note(checkout, asking=key)  # first, since it may read the project's first evidence
    incoming.keep_up(checkout)  # coworkers' errors must be known before the first command
    head = opening(checkout)
    reminder = _reminder(checkout, NOTE_BYTES - len(f"{head}\n{unfinished.text}\n".encode()))
    return Hint(_joined(head, reminder.text, unfinished.text), [*reminder.ids, *unfinished.ids])


def subagent_start(project: Project) -> Hint:
    return reminders.note([], reminders.traps(project), NOTE_BYTES)


def _reminder(checkout: Checkout, room: int) -> Hint:
    """A rule holds on any branch, unless it is the reversal of another by work that this checkout lacks."""
    rules = reminders.rules(checkout.project)
    seen_from = outlook.of(checkout.project_id, checkout.root) if rules else Outlook()
    reversals = [rule for rule in rules if seen_from.lacks(rule) and disputes.rivals(rule, seen_from)]
    holding = [rule for rule in seen_from.current(rules) if rule not in reversals]
    return reminders.note(holding[: reminders.MAX_RULES], reminders.traps(checkout.project), room)


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def save_openings(since: int = 0) -> None:
    """For hooks to read when the server is down. Given a change's id, only projects with a later one are redone."""
    path = settings.DATA_DIR / "openings.json"
    checkouts = Checkout.objects.select_related("project").order_by("-pk")
    with work.lock("openings"):
        notes = {}
        if since > 0 and Change.latest_everywhere() <= since:
            with suppress(OSError, ValueError):  # then all are
                notes = json.loads(path.read_bytes())
                checkouts = checkouts.filter(project__in=Change.objects.filter(pk__gt=since).values("project"))
        for checkout in checkouts:
            if checkout.is_present():
                notes |= _saved_notes(checkout)
        files.write_if_changed(path, json.dumps(notes).encode())
    handoff.save()
    anchors.save()


def _saved_notes(checkout: Checkout) -> dict[str, str]:
    """A hook in a new worktree goes by the repository's Git directory."""
    head = opening(checkout, may_invite=False)
    reminder = _reminder(checkout, NOTE_BYTES - len(head.encode()) - handoff.MAX_BYTES)
    for_subagents = subagent_start(checkout.project).text
    places = [checkout.path]
    if repository := git.at(checkout.root):
        places.append(str(repository.common_dir))
    notes = {}
    for place in places:
        notes[place] = _joined(head, reminder.text)
        notes[SUBAGENT + place] = for_subagents
    return notes


def at_prompt(checkout: Checkout, listener: Listener, prompt: str) -> Hint:
    if not (matches := hints.strong_matches(checkout, prompt, listener.session)):
        return Hint()
    given = listener.given(checkout.project_id, Recall.Kind.PROMPT, Recall.Kind.OPENING)
    is_listeners = "key = %s AND agent = %s AND project_id = %s"
    for session in bulk.select(Session, (), is_listeners, listener.session, listener.agent, checkout.project_id):
        given.update(map(str, session.hinted))
        matches = [memory for memory in matches if not _is_saved_in(session, memory)]
    new = [memory for memory in matches if str(memory.pk) not in given]
    return Hint(hints.as_text(new, checkout.root), [memory.pk for memory in new])


def _is_saved_in(session: Session, memory: Memory) -> bool:
    """For a bridge that does not know its session, or has the id of one that was over by then."""
    began = min(session.created_at, session.started_at or session.created_at)
    if memory.origin != Origin.LOCAL or memory.agent != session.agent or memory.created_at < began:
        return False
    over = Session.objects.filter(agent=memory.agent, key=memory.session, exited=True, heard_at__lt=memory.created_at)
    return not memory.session or over.exists()


def hint(checkout: Checkout, agent: str, key: str, prompt: str) -> str:
    """The hint for a prompt, counted as given."""
    listener = Listener(agent, key)
    found = at_prompt(checkout, listener, prompt)
    if found.ids:
        recalls.sign(recalls.for_hint(checkout.project_id, Recall.Kind.PROMPT, listener, found))
    return found.text
