"""Which files a shell command has read, and whether Pilot may have something to say about a file.

`capture.hints.file_marks` leaves a mark for each file that a memory cites or an open session has edited. A mark is a
file in the data folder, named after the end of the path, so it matches in any checkout. If it has a session's id in it,
that session is the file's only editor and has nothing to hear. `after_read.sh` makes the same test with no Python.
"""

import os

CITED = "cited-files"
EDITED = "edited-files"
MARK_PARTS = 4  # of a path, from its end
MAX_FILES = 10
MAX_WORDS = 200
READERS = frozenset("awk bat cat gc get-content grep head less more nl rg sed select-string tail type".split())  # noqa: SIM905
STEP_BREAK = "\n"
BREAK_SIGNS = ";|&()>\n"


def mark_name(path: str) -> str:
    return "%".join(path.strip("/").split("/")[-MARK_PARTS:]) + "%"


def is_marked(data_dir: str, path: str, session: str) -> bool:
    parts = path.split("/")
    for count in range(1, MARK_PARTS + 1):
        name = mark_name("/".join(parts[-count:]))
        for folder in (CITED, EDITED):
            try:
                with open(os.path.join(data_dir, folder, name), "rb") as mark:
                    if mark.read() != session.encode(errors="replace"):
                        return True
            except OSError:
                continue
    return False


def files_read_by(command: str, cwd: str) -> list[str]:
    """Return the files that exist among the arguments of programs that print files."""
    folders = [cwd]  # an agent may name its folder as it was before the command's `cd`, or after
    paths = []
    program = ""
    for word in _split_words(command)[:MAX_WORDS]:
        if word == STEP_BREAK:
            program = ""
        elif not program:
            program = "" if "=" in word else os.path.basename(word).lower()  # variables may come before it
        elif program == "cd":
            folders.insert(0, os.path.join(folders[0], _expanded(word)))
        elif program in READERS:
            candidates = [os.path.join(folder, _expanded(word)) for folder in (folders[0], cwd)]
            existing = [os.path.normpath(path) for path in candidates if os.path.isfile(path)]
            paths += existing[:1]
    return list(dict.fromkeys(paths))[:MAX_FILES]


def _expanded(word: str) -> str:
    return os.path.expanduser(word) if word.startswith("~/") else word.removeprefix("$PWD/")


def _split_words(command: str) -> list[str]:
    """Split a command into words and the breaks between its steps. `shlex` would import `re`, which is slow."""
    words = [""]
    closing = ""  # the sign that ends the present quotation or comment
    signs = iter(command.replace("\\\n", " "))
    for sign in signs:
        if closing and sign != closing:
            words[-1] += sign
        elif sign in "'\"":
            closing = "" if closing else sign
        elif sign == "#" and not words[-1]:
            closing = "\n"
        elif sign == "\\":
            words[-1] += next(signs, "")
        elif sign in BREAK_SIGNS:
            closing = ""
            words += [STEP_BREAK, ""]
        elif sign.isspace():
            words.append("")
        else:
            words[-1] += sign
    return list(filter(None, words))
