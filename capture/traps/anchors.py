"""The file by which the shell hook tells, without asking the server, that an output has no known error.

Each line after the first has the words of one error. The first line lists the word that each of those starts with.
While there is no error at all the file is empty, and the hook line does not even start Python.
"""

from pathlib import Path

from django.conf import settings

from capture.models import Trap
from capture.traps import lessons
from memories import files, work

FILE = "known-errors"  # installed hook lines name it
MAX_ERRORS = 20_000  # the latest
MAX_WORDS = 8
NOT_ASCII = "?"  # stands for the words of an error that has none in ASCII


def path() -> Path:
    return Path(settings.DATA_DIR, FILE)


def save() -> None:
    with work.lock("anchors"):
        known = Trap.objects.filter(is_dismissed=False, sessions__gt=0).order_by("-met_at")
        errors = [anchors.split() for anchors in known.values_list("anchors", flat=True)[:MAX_ERRORS]]
        errors += [error.anchors for error in lessons.every_error(MAX_ERRORS)]
        lines = sorted({" ".join(words[:MAX_WORDS] or [NOT_ASCII]) + " " for words in errors})
        first_words = " ".join(sorted({line.split()[0] for line in lines}))
        files.write_if_changed(path(), "\n".join([first_words, *lines, ""]).encode() if lines else b"")


def follow_memories(**signal: object) -> None:
    """At once, and not in a task: a coworker's memory is read just before the session's first command."""
    save()
