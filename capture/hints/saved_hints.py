"""Putting right the files of this package in the data folder, after one was emptied, cut, overwritten or deleted."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from capture import hook_files
from capture.evidence import erasure_log
from capture.hints import handoff, start_hint
from capture.ingest import spool
from capture.traps import known_errors
from memories.git import repos
from memories.lib import jobs
from memories.models import Change, Checkout, Project

SUBAGENT_PREFIX = "subagent "  # in the saved notes, the prefix of the keys for subagents


def save_hook_files(since: int = 0) -> None:
    """Write the files that hooks read when the server is down.

    Given the id of a change, only the notes of projects with a later change are worked out again.
    """
    checkouts = Checkout.objects.select_related("project").order_by("-pk")
    with jobs.hold_lock("openings"):
        notes = _reusable_hints(since)
        if notes:
            changed = Change.objects.filter(pk__gt=since).values("project")
            checkouts = checkouts.filter(project__in=changed)
        by_project = defaultdict(list)
        for checkout in checkouts:
            if checkout.is_present():
                by_project[checkout.project].append(checkout)
        for project, its_checkouts in by_project.items():
            notes |= _hints_to_save(project, its_checkouts)
        hook_files.write_hook_file(hook_files.START_HINTS, json.dumps(notes).encode())
    handoff.save_handoffs()
    known_errors.save_known_errors()


def _reusable_hints(since: int) -> dict[str, str]:
    """The notes as they were last saved, or none if all have to be worked out again."""
    if since <= 0 or Change.latest_everywhere() > since:
        return {}
    content = hook_files.read_hook_file(hook_files.START_HINTS)
    if not content or not hook_files.is_as_written(hook_files.START_HINTS, content):
        return {}
    notes: dict[str, str] = json.loads(content)
    return notes


def _hints_to_save(project: Project, checkouts: list[Checkout]) -> dict[str, str]:
    rules = start_hint.standing_rules(project)
    traps = start_hint.top_traps(project)
    for_subagents = start_hint.rules_and_traps_hint([], traps, start_hint.MAX_HINT_BYTES).text
    notes = {}
    for checkout in checkouts:
        head = start_hint.introduction(checkout, may_invite=False)
        room = start_hint.MAX_HINT_BYTES - len(head.encode()) - handoff.MAX_BYTES
        holding = start_hint.rules_for_checkout(checkout, rules, refresh=checkout is checkouts[0])
        for_sessions = start_hint.join_lines(head, start_hint.rules_and_traps_hint(holding, traps, room).text)

        places = [checkout.path]
        repository = repos.repository_at(checkout.root)
        if repository:  # a hook in a new worktree looks its note up by the Git directory
            places.append(str(repository.common_dir))
        for place in places:
            notes[place] = for_sessions
            notes[SUBAGENT_PREFIX + place] = for_subagents
    return notes


WRITERS: dict[str, Callable[[], None]] = {
    hook_files.START_HINTS: save_hook_files,
    hook_files.HANDOFFS: handoff.save_handoffs,
    hook_files.KNOWN_ERRORS: known_errors.save_known_errors,
}


def repairable_paths() -> list[Path]:
    """The files that `repair_files` puts back."""
    return [erasure_log.log_path(), *map(hook_files.hook_file_path, WRITERS)]


def repair_files() -> list[str]:
    """Returns the names of those that were missing or wrong. It costs little when none is."""
    repaired = []
    if spool.make_spool_folder():
        repaired.append(spool.spool_folder().name)
    if erasure_log.repair_log():
        repaired.append(erasure_log.log_path().name)

    found = {name: hook_files.read_hook_file(name) for name in WRITERS}
    for name, content in found.items():
        if hook_files.is_as_written(name, content):
            continue
        WRITERS[name]()
        if hook_files.read_hook_file(name) != content:  # otherwise another process had written it, correctly
            repaired.append(name)
    return repaired
