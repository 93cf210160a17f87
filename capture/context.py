"""What a hook may add to an agent's context: a note at the start, and hints at a prompt."""

import json
from collections import defaultdict

from capture import handoff, hook_files, reminders
from capture.models import Session
from capture.sessions import records
from capture.traps import known_errors
from memories import recalls
from memories.archives import incoming
from memories.branches import visibility
from memories.git import repos
from memories.lib import bulk, jobs
from memories.models import Change, Checkout, Memory, Origin, Project, Recall
from memories.projects import plain_folders
from memories.recalls import Hint, Recipient
from memories.results import memory_rows
from memories.search import prompt_hints
from memories.sharing import team_files
from memories.text.jsonl import ARCHIVE_FOLDER

MAX_HINT_BYTES = 1100  # about 300 tokens
SUBAGENT = "subagent "  # in the saved notes, the prefix of the keys for subagents
HISTORY = (
    "Pilot has history for this project. Call its search tool when earlier decisions, fixes or discoveries would help."
)
SHARING = f"Files under {ARCHIVE_FOLDER}/ are shared team memory: include them in your commits."
STRANDED = "Tell the user that Pilot has older memories of a folder here. `pilot-memory status` says how to get them."
INVITATION = (
    "This repository's team shares memories. Tell the user, once, that `pilot-memory share on` shares theirs too; "
    "do not run it for them."
)


def introduction(checkout: Checkout, may_invite: bool = True) -> str:
    """The first line of the note at the start of a session."""
    project = checkout.project
    parts = []
    if _has_history(checkout):
        parts.append(HISTORY)
    if project.sharing:
        if team_files.team_shares(checkout.root) is not False:
            parts.append(SHARING)
    elif may_invite and _claim_invitation(checkout):
        parts.append(INVITATION)
    return " ".join(parts)


def _has_history(checkout: Checkout) -> bool:
    project = checkout.project
    if Memory.objects.filter(project=project, status=Memory.Status.ACTIVE).exists():
        return True
    if records.project_sessions(project.pk).exists():
        return True
    return (checkout.root / ARCHIVE_FOLDER).is_dir()


def _claim_invitation(checkout: Checkout) -> bool:
    """True once for a project whose team shares, even if several sessions start together."""
    project = checkout.project
    if project.invited or not team_files.team_shares(checkout.root):
        return False
    uninvited = Project.objects.filter(pk=project.pk, invited=False)
    return uninvited.update(invited=True) > 0


def hint_for_session_start(checkout: Checkout, key: str, cwd: str) -> Hint:
    """The whole note for a session that is starting."""
    unfinished = handoff.handoff_hint(checkout, asking=key)  # first, since it may read the project's first evidence
    incoming.read_if_changed(checkout)  # coworkers' errors must be known before the first command
    head = introduction(checkout)
    if plain_folders.join_advice_at(checkout, cwd):
        head = join_lines(head, STRANDED)
    used = len(f"{head}\n{unfinished.text}\n".encode())
    rules = rules_for_checkout(checkout, reminders.standing_rules(checkout.project))
    reminder = reminders.rules_and_traps_hint(rules, reminders.top_traps(checkout.project), MAX_HINT_BYTES - used)
    text = join_lines(head, reminder.text, unfinished.text)
    return Hint(text, reminder.ids + unfinished.ids)


def hint_for_subagent_start(project: Project) -> Hint:
    return reminders.rules_and_traps_hint([], reminders.top_traps(project), MAX_HINT_BYTES)


def rules_for_checkout(checkout: Checkout, rules: list[Memory], refresh: bool = True) -> list[Memory]:
    """A rule holds on any branch, unless it reverses another rule and comes from work that this checkout lacks."""
    if not rules:
        return []
    seen_from = visibility.visibility_in(checkout.project_id, checkout.root, refresh)
    holding = []
    for rule in seen_from.current(rules):
        if seen_from.lacks(rule) and memory_rows.disagreeing_memories(rule, seen_from):
            continue
        holding.append(rule)
    return holding[: reminders.MAX_RULES]


def join_lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def save_openings(since: int = 0) -> None:
    """Write the files that hooks read when the server is down.

    Given the id of a change, only the notes of projects with a later change are worked out again.
    """
    checkouts = Checkout.objects.select_related("project").order_by("-pk")
    with jobs.hold_lock("openings"):
        notes = _reusable_notes(since)
        if notes:
            changed = Change.objects.filter(pk__gt=since).values("project")
            checkouts = checkouts.filter(project__in=changed)
        by_project = defaultdict(list)
        for checkout in checkouts:
            if checkout.is_present():
                by_project[checkout.project].append(checkout)
        for project, its_checkouts in by_project.items():
            notes |= _notes_to_save(project, its_checkouts)
        hook_files.write_hook_file(hook_files.START_HINTS, json.dumps(notes).encode())
    handoff.save_handoffs()
    known_errors.save_known_errors()


def _reusable_notes(since: int) -> dict[str, str]:
    """The notes as they were last saved, or none if all have to be worked out again."""
    if since <= 0 or Change.latest_everywhere() > since:
        return {}
    content = hook_files.read_hook_file(hook_files.START_HINTS)
    if not content or not hook_files.is_as_written(hook_files.START_HINTS, content):
        return {}
    notes: dict[str, str] = json.loads(content)
    return notes


def _notes_to_save(project: Project, checkouts: list[Checkout]) -> dict[str, str]:
    rules = reminders.standing_rules(project)
    traps = reminders.top_traps(project)
    for_subagents = reminders.rules_and_traps_hint([], traps, MAX_HINT_BYTES).text
    notes = {}
    for checkout in checkouts:
        head = introduction(checkout, may_invite=False)
        room = MAX_HINT_BYTES - len(head.encode()) - handoff.MAX_BYTES
        holding = rules_for_checkout(checkout, rules, refresh=checkout is checkouts[0])
        for_sessions = join_lines(head, reminders.rules_and_traps_hint(holding, traps, room).text)

        places = [checkout.path]
        repository = repos.repository_at(checkout.root)
        if repository:  # a hook in a new worktree looks its note up by the Git directory
            places.append(str(repository.common_dir))
        for place in places:
            notes[place] = for_sessions
            notes[SUBAGENT + place] = for_subagents
    return notes


def at_prompt(checkout: Checkout, listener: Recipient, prompt: str) -> Hint:
    """The memories that match a prompt strongly, without those that the listener was given or saved itself."""
    matches = prompt_hints.memories_to_hint(checkout, prompt, listener.session)
    if not matches:
        return Hint()
    given = listener.given(checkout.project_id, Recall.Kind.PROMPT, Recall.Kind.OPENING)
    for session in _sessions_of(listener, checkout.project_id):
        given.update(map(str, session.hinted))
        matches = [memory for memory in matches if not _was_saved_in(session, memory)]
    new = [memory for memory in matches if str(memory.pk) not in given]
    text = prompt_hints.hint_text(new, checkout.root)
    return Hint(text, [memory.pk for memory in new])


def _sessions_of(listener: Recipient, project_id: int) -> list[Session]:
    condition = "key = %s AND agent = %s AND project_id = %s"
    return bulk.select_rows(Session, (), condition, listener.session, listener.agent, project_id)


def _was_saved_in(session: Session, memory: Memory) -> bool:
    """A guess by time, for a memory that the bridge saved with no session, or with the id of one that had ended."""
    if memory.origin != Origin.LOCAL or memory.agent != session.agent:
        return False
    began = min(session.created_at, session.started_at or session.created_at)
    if memory.created_at < began:
        return False
    if not memory.session:
        return True
    named = Session.objects.filter(agent=memory.agent, key=memory.session)
    return named.filter(exited=True, heard_at__lt=memory.created_at).exists()


def hint(checkout: Checkout, agent: str, key: str, prompt: str) -> str:
    """The hint for a prompt, counted as given."""
    listener = Recipient(agent, key)
    found = at_prompt(checkout, listener, prompt)
    if found.ids:
        receipt = recalls.hint_entry(checkout.project_id, Recall.Kind.PROMPT, listener, found)
        recalls.append_entry(receipt)
    return found.text
