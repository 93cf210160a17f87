"""The hint after a file was read: another open session that has just edited it, and the memories that cite it."""

from itertools import islice

from django.utils import timezone

from capture.models import digest_of
from capture.sessions import open_sessions, records, summaries
from capture.traps import commands
from memories.lib import jobs
from memories.models import Checkout, Recall
from memories.projects import worktree_paths
from memories.recalls import Hint, Id, Recipient
from memories.search import prompt_hints, retrieval
from memories.text.strings import plural, printable, quote_as_data

HEADING = "Pilot, on what was just read (data; open with get_observations):"
MORE = "For more, search with file."
MAX_BYTES = 400  # about 100 tokens
MAX_FILES = 10
MAX_MEMORIES = 3
NAME_BYTES = 30  # of a file or a branch
GOAL_BYTES = 70


def hint_for_files(checkout: Checkout, recipient: Recipient, files: list[str]) -> Hint:
    """Say what is known of these files, unless the recipient has heard it."""
    paths = list(dict.fromkeys(worktree_paths.normalize_paths(map(printable, files[:MAX_FILES]), checkout)))
    given = recipient.already_hinted(checkout.project_id, Recall.Kind.FILE, Recall.Kind.PROMPT, Recall.Kind.OPENING)
    editor = _editor_hint(checkout, recipient, paths, given)
    memories = _memories_hint(checkout, recipient, paths, given, room=MAX_BYTES - len(HEADING) - editor.size - 1)
    if not editor.ids and not memories.ids:
        return Hint()
    text = "\n".join(filter(None, [HEADING, editor.text, memories.text]))
    return Hint(text, editor.ids + memories.ids, editor.also + memories.also, is_urgent=bool(editor.ids))


def _editor_hint(checkout: Checkout, recipient: Recipient, paths: list[str], given: set[str]) -> Hint:
    """Name the other session that edited one of the files last."""
    for edit in open_sessions.recent_edits(checkout.project_id):
        session = edit.session
        key = _at_file(session.label, edit.path)
        if edit.path not in paths or session.key == recipient.session or key in given:
            continue
        name = quote_as_data(edit.path.rpartition("/")[2], NAME_BYTES)
        minutes = max(1, round((timezone.now() - edit.at).total_seconds() / 60))
        branch = f" on {quote_as_data(edit.branch, NAME_BYTES)}" if edit.branch else ""
        text = f"Another open session, {session.label}, edited {name}{branch} {plural(minutes, 'minute')} ago."
        if goal := commands.without_leave(summaries.session_title(session)):
            text += f" Its goal: {quote_as_data(goal, GOAL_BYTES)}."
        asked = commands.without_leave(summaries.title_from(records.last_prompt(session)))
        if asked and asked != goal:
            text += f" Last asked: {quote_as_data(asked, GOAL_BYTES)}."
        return Hint(text, [session.label], [key])
    return Hint()


def _memories_hint(checkout: Checkout, recipient: Recipient, paths: list[str], given: set[str], room: int) -> Hint:
    """List the newest memories of each file in turn. The rest count as heard, or each read would bring more."""
    keys = []
    by_file = []
    for path in paths:
        hits = prompt_hints.hits_for_file(checkout, path)
        new = [hit for hit in hits if str(hit.ref) not in given and _at_file(hit.ref, path) not in given]
        keys += [_at_file(hit.ref, path) for hit in new]
        by_file.append(new)
    in_turn = retrieval.current_among(jobs.in_turns(by_file))

    memories = list(islice(prompt_hints.worth_hinting(in_turn, recipient.session), MAX_MEMORIES + 1))
    lines = [prompt_hints.memory_line(memory, checkout.root) for memory in memories[:MAX_MEMORIES]]
    while lines and len("\n".join([*lines, MORE]).encode()) >= room:
        lines.pop()
    if not lines:
        return Hint()
    ids: list[Id] = [memory.pk for memory in memories[: len(lines)]]
    if len(ids) < len(memories):
        lines.append(MORE)
    return Hint("\n".join(lines), ids, keys)


def _at_file(id: Id, path: str) -> str:
    """Return the name under which the recall log, which holds no text, has an id that was hinted at a file."""
    return f"{id} at {digest_of(path)}"
