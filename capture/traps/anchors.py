"""The file that lets the shell hook tell, without asking the server, that an output has no known error.

Each line after the first has the words of one error. The first line lists the first word of each of those.
While there is no error at all the file is empty, and the hook line does not even start Python.
"""

from pathlib import Path

from capture import hook_files
from capture.models import Trap
from capture.traps import lessons
from memories.lib import jobs

MAX_ERRORS = 20_000  # the latest
MAX_WORDS = 8
NOT_ASCII = "?"  # stands for the words of an error that has none in ASCII


def known_errors_path() -> Path:
    return hook_files.hook_file_path(hook_files.KNOWN_ERRORS)


def save_known_errors() -> None:
    with jobs.hold_lock("anchors"):
        hook_files.write_hook_file(hook_files.KNOWN_ERRORS, _content(_known_errors()))


def _known_errors() -> list[list[str]]:
    """The words of each error that a trap or a memory has."""
    traps = Trap.objects.filter(is_dismissed=False, sessions__gt=0).order_by("-met_at")
    stored = traps.values_list("anchors", flat=True)[:MAX_ERRORS]
    errors = [anchors.split() for anchors in stored]
    for error in lessons.errors_in_memories(MAX_ERRORS):
        errors.append(error.anchors)
    return errors


def _content(errors: list[list[str]]) -> bytes:
    if not errors:
        return b""
    first_words = set()
    lines = set()
    for anchors in errors:
        words = anchors[:MAX_WORDS] or [NOT_ASCII]
        first_words.add(words[0])
        lines.add(" ".join(words) + " ")
    header = " ".join(sorted(first_words))
    body = "\n".join(sorted(lines))
    return f"{header}\n{body}\n".encode()


def on_errors_named(**signal: object) -> None:
    """At once, and not in a task: a coworker's memory is read just before the session's first command."""
    save_known_errors()
