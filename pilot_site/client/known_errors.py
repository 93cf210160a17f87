"""Whether an output might have a known error, told from `capture.traps.anchors`' file and with no slow import."""

import os

FILE = "known-errors"
NOT_ASCII = b"?"
WORD_BYTES = b"0123456789abcdefghijklmnopqrstuvwxyz"
# Lower-cases letters, and turns all that is not a letter or a digit into a space.
TO_WORDS = bytes(byte if byte in WORD_BYTES else 32 for byte in bytes(range(256)).lower())


def might_be_in(data: str, output: str) -> bool:
    with open(os.path.join(data, FILE), "rb") as file:
        known = file.read()
    words = set(_without_colours(output).encode(errors="replace").translate(TO_WORDS).split())
    if not output.isascii():
        words.add(NOT_ASCII)
    for first_word in words.intersection(known[: known.find(b"\n")].split()):
        line_start = b"\n" + first_word + b" "
        start = known.find(line_start)
        while start >= 0 and known.startswith(line_start, start):  # the lines are sorted
            end = known.index(b"\n", start + 1)
            if words.issuperset(known[start:end].split()):
                return True
            start = end
    return False


def _without_colours(output: str) -> str:
    """Also where JSON has escaped them, and its line ends."""
    plain, *coloured = output.replace("\\n", " ").replace("\\u001b", "\x1b").split("\x1b[")
    return plain + "".join(part.lstrip("0123456789;")[1:] for part in coloured)
