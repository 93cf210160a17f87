"""Writing the files from which hooks give hints without the server, and repairing them when they are damaged.

`capture.client.saved_hints` and `capture.client.known_errors` read them.
"""

import json
from collections import defaultdict
from collections.abc import Callable

from capture import hook_files
from capture.client.read_files import CITED
from capture.client.saved_hints import NAMES_PREFIX, NOTICE_PREFIX, SUBAGENT_PREFIX
from capture.hints import file_marks, handoff, start_hint
from capture.traps import known_errors
from memories.git import repos
from memories.lib import jobs
from memories.models import Change, Checkout


def save_hook_files(since: int = 0) -> None:
    """Write the start hints, the handoffs, the marks of files and the known errors.

    Given the id of a change, only the start hints of projects with a later change are worked out again.
    """
    checkouts = Checkout.objects.select_related("project").order_by("-pk")
    with jobs.hold_lock("openings"):
        hints = _reusable_hints(since)
        if hints:
            checkouts = checkouts.filter(project__in=Change.objects.filter(pk__gt=since).values("project"))
        by_project = defaultdict(list)
        for checkout in checkouts:
            if checkout.is_present():
                by_project[checkout.project].append(checkout)
        for project, present in by_project.items():
            for checkout, for_sessions, for_subagents in start_hint.start_texts_to_save(project, present):
                keys = [checkout.path]
                repository = repos.repository_at(checkout.root)
                if repository:  # a hook in a new worktree looks its hint up by the Git directory
                    keys.append(str(repository.common_dir))
                for key in keys:
                    hints[key] = for_sessions.text
                    hints[NOTICE_PREFIX + key] = for_sessions.notice
                    hints[NAMES_PREFIX + key] = " ".join(map(str, [*for_sessions.ids, *for_sessions.also]))
                    hints[SUBAGENT_PREFIX + key] = for_subagents
        hook_files.write_hook_file(hook_files.START_HINTS, json.dumps(hints).encode())
    handoff.save_handoffs()
    if not since or Change.objects.filter(pk__gt=since, kind="memory").exists():
        file_marks.mark_cited_files()
    file_marks.mark_edited_files()
    known_errors.save_known_errors()


def _reusable_hints(since: int) -> dict[str, str]:
    """Return the start hints as they were last saved, or none if all have to be worked out again."""
    if since <= 0 or Change.latest_everywhere() > since:  # a rule for everywhere is in every project's hint
        return {}
    content = hook_files.read_hook_file(hook_files.START_HINTS)
    if not content or not hook_files.is_as_written(hook_files.START_HINTS, content):
        return {}
    hints: dict[str, str] = json.loads(content)
    return hints


WRITERS: dict[str, Callable[[], None]] = {
    hook_files.START_HINTS: save_hook_files,
    hook_files.HANDOFFS: handoff.save_handoffs,
    hook_files.KNOWN_ERRORS: known_errors.save_known_errors,
}


def repair_hook_files() -> list[str]:
    """Write again each file that is missing or damaged, and return their names. It costs little when none is."""
    repaired = []
    contents = {name: hook_files.read_hook_file(name) for name in WRITERS}
    for name, content in contents.items():
        if hook_files.is_as_written(name, content):
            continue
        WRITERS[name]()
        if hook_files.read_hook_file(name) != content:  # otherwise another process had written it, correctly
            repaired.append(name)
    if not hook_files.hook_file_path(CITED).is_dir():
        file_marks.mark_cited_files()
    return repaired
