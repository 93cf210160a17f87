"""Whether an output might have a known error, told from `capture.traps.known_errors`' file and with no slow import.

The file's first line lists the first word of each error. The other lines, which are sorted, have each error's words.
"""

import os

FILE = "known-errors"
NOT_ASCII = b"?"  # stands for the words of an error that has none in ASCII
KEPT_BYTES = b"0123456789abcdefghijklmnopqrstuvwxyz\n"


def _words_table() -> bytes:
    """For `bytes.translate`: lower-cases letters, and turns all but those, digits and line ends into spaces."""
    table = bytearray(b" " * 256)
    for byte in KEPT_BYTES:
        table[byte] = byte
    for capital, small in zip(KEPT_BYTES.upper(), KEPT_BYTES, strict=True):
        table[capital] = small
    return bytes(table)


TO_WORDS = _words_table()


def may_have_known_error(data: str, output: str) -> bool:
    with open(os.path.join(data, FILE), "rb") as file:
        known = file.read()
    plain = _without_colours(output)
    text = plain.encode(errors="replace").translate(TO_WORDS)
    words = set(text.split())
    if not output.isascii():
        words.add(NOT_ASCII)

    first_line = known[: known.find(b"\n")]
    for first_word in words.intersection(first_line.split()):
        if _has_error_starting_with(first_word, known, words, text):
            return True
    return False


def _has_error_starting_with(first_word: bytes, known: bytes, words: set[bytes], text: bytes) -> bool:
    line_start = b"\n" + first_word + b" "
    start = known.find(line_start)
    if start < 0:
        return False
    while known.startswith(line_start, start):
        end = known.find(b"\n", start + 1)
        if end < 0:  # the file was cut in the middle of a line
            return False
        anchors = known[start:end].split()
        if words.issuperset(anchors):
            if first_word == NOT_ASCII or _share_a_line(anchors, text):
                return True
        start = end
    return False


def _share_a_line(anchors: list[bytes], text: bytes) -> bool:
    """A long output has most common words somewhere, so they count only on one line."""
    first_word = anchors[0]
    for line in text.split(b"\n"):
        if first_word in line:
            if set(line.split()).issuperset(anchors):
                return True
    return False


def _without_colours(output: str) -> str:
    """Also where JSON has escaped the colour codes and the line ends."""
    unescaped = output.replace("\\n", " ").replace("\\u001b", "\x1b")
    first, *coloured = unescaped.split("\x1b[")
    parts = [first]
    for part in coloured:
        # A code is numbers, then one letter.
        parts.append(part.lstrip("0123456789;")[1:])
    return "".join(parts)
