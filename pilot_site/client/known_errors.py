"""Whether an output might have a known error, told from `capture.traps.anchors`' file and with no slow import."""

import os

FILE = "known-errors"
NOT_ASCII = b"?"
KEPT_BYTES = b"0123456789abcdefghijklmnopqrstuvwxyz\n"
# Lower-cases letters, and turns all but those, digits and line ends into spaces.
TO_WORDS = bytes(byte if byte in KEPT_BYTES else 32 for byte in bytes(range(256)).lower())


def might_be_in(data: str, output: str) -> bool:
    with open(os.path.join(data, FILE), "rb") as file:
        known = file.read()
    text = _without_colours(output).encode(errors="replace").translate(TO_WORDS)
    words = set(text.split())
    if not output.isascii():
        words.add(NOT_ASCII)
    for first_word in words.intersection(known[: known.find(b"\n")].split()):
        line_start = b"\n" + first_word + b" "
        start = known.find(line_start)
        while start >= 0 and known.startswith(line_start, start):  # the lines are sorted
            end = known.index(b"\n", start + 1)
            anchors = known[start:end].split()
            if words.issuperset(anchors) and (first_word == NOT_ASCII or _share_a_line(anchors, text)):
                return True
            start = end
    return False


def _share_a_line(anchors: list[bytes], text: bytes) -> bool:
    """A long output has most common words somewhere."""
    lines = (line for line in text.split(b"\n") if anchors[0] in line)
    return any(set(line.split()).issuperset(anchors) for line in lines)


def _without_colours(output: str) -> str:
    """Also where JSON has escaped them, and its line ends."""
    plain, *coloured = output.replace("\\n", " ").replace("\\u001b", "\x1b").split("\x1b[")
    return plain + "".join(part.lstrip("0123456789;")[1:] for part in coloured)
