"""A quick test of whether a command's output may have a known error, so that most outputs never reach the server.

`capture.traps.known_errors` writes the file. Its first line lists the first word of each error. The other lines, which
are sorted, have each error's words.
"""

import os

FILE = "known-errors"
NOT_ASCII = b"?"  # stands for the words of an error that has none in ASCII
KEPT_BYTES = b"0123456789abcdefghijklmnopqrstuvwxyz\n"


def _words_table() -> bytes:
    """Return a `bytes.translate` table that lower-cases letters, and blanks all but them, digits and line ends."""
    table = bytearray(b" " * 256)
    for byte in KEPT_BYTES:
        table[byte] = byte
    for capital, small in zip(KEPT_BYTES.upper(), KEPT_BYTES, strict=True):
        table[capital] = small
    return bytes(table)


TO_WORDS = _words_table()


def may_have_known_error(data_dir: str, output: str) -> bool:
    """Return whether one line of the output has all the words of a known error."""
    with open(os.path.join(data_dir, FILE), "rb") as file:
        listing = file.read()
    plain = _without_colours(output)
    text = plain.encode(errors="replace").translate(TO_WORDS)
    words = set(text.split())
    if not output.isascii():
        words.add(NOT_ASCII)

    first_line = listing[: listing.find(b"\n")]
    for first_word in words.intersection(first_line.split()):
        if _has_error_starting_with(first_word, listing, words, text):
            return True
    return False


def _has_error_starting_with(first_word: bytes, listing: bytes, words: set[bytes], text: bytes) -> bool:
    line_start = b"\n" + first_word + b" "
    start = listing.find(line_start)
    if start < 0:
        return False
    while listing.startswith(line_start, start):
        end = listing.find(b"\n", start + 1)
        if end < 0:  # the file was cut in the middle of a line
            return False
        anchors = listing[start:end].split()
        if words.issuperset(anchors):
            if first_word == NOT_ASCII or _share_a_line(anchors, text):
                return True
        start = end
    return False


def _share_a_line(anchors: list[bytes], text: bytes) -> bool:
    """Return whether one line has all these words. A long output has most common words somewhere."""
    first_word = anchors[0]
    for line in text.split(b"\n"):
        if first_word in line:
            if set(line.split()).issuperset(anchors):
                return True
    return False


def _without_colours(output: str) -> str:
    """Remove terminal colour codes, also where JSON has escaped them and the line ends."""
    unescaped = output.replace("\\n", " ").replace("\\u001b", "\x1b")
    first, *coloured = unescaped.split("\x1b[")
    parts = [first]
    for part in coloured:
        # A code is numbers, then one letter.
        parts.append(part.lstrip("0123456789;")[1:])
    return "".join(parts)
