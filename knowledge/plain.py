"""Markdown as plain words, for snippets. Only marks go: every word, and each link's target, stays."""

import re
from collections.abc import Iterable, Iterator

from knowledge import marks

FENCE = re.compile(r"(?<!\S)`{3,}+[\w+#-]*+(?!\S)")
CODE = re.compile(r"(?<!`)`([^`\n]{1,500}+)`(?!`)")
LINK = r"(?<![\w\]])!?\[([^\[\]\n]{1,300}+)\]\((%s[^()\s]{1,500}+)\)"
Rules = list[tuple[re.Pattern[str], str]]


def _rules(*rules: tuple[str, str]) -> Rules:
    return [(re.compile(pattern, re.MULTILINE), replacement) for pattern, replacement in rules]


CERTAIN = _rules(
    (LINK % "https?://", r"\1 (\2)"),
    (marks.clearly_between("**"), r"\2"),
    (r"(?<!\S)#{2,6} ", ""),
)
IN_CONCEPTS = CERTAIN + _rules(
    (LINK % "", r"\1 (\2)"),
    (r"^(?=[^\n]*--)[ |:-]++$|^===++$", ""),  # rules, and what is under a table's head
    (r"^(?: |>(?!\S))*+(?:# |[-*+] (?:\[ \] )?)?", ""),
    (r"^\| *+| ?\|$", ""),
    (r"(?<= )\|(?= )", "·"),
    (r"^\[\^([^\]\s]{1,100}+)\]:", r"\1:"),
    (r" ?\[\^([^\]\s]{1,100}+)\]", r" (\1)"),
    (marks.BREAK, " "),
    (marks.clearly_between("*"), r"\2"),
    (marks.clearly_between("_"), r"\2"),
    (marks.clearly_between("~~"), r"\2 (struck out)"),
)


def of_memory(text: str) -> str:
    """Also right for a piece that was cut from a longer text."""
    return _without_marks(FENCE.sub("", text), CERTAIN)


def of_concept(text: str) -> str:
    return "".join(of_passages([text]))


def of_passages(passages: Iterable[str]) -> Iterator[str]:
    """A concept's passages in order, since a block of code may go on from one into the next."""
    is_code = False
    for passage in passages:
        pieces = []
        for number, piece in enumerate(FENCE.split(passage)):
            if number:
                is_code = not is_code
            pieces.append(piece if is_code else _without_marks(piece, IN_CONCEPTS))
        yield "".join(pieces)


def _without_marks(text: str, rules: Rules) -> str:
    # Code is set aside meanwhile. Stored text holds no NUL.
    text = text.replace("\0", "").replace("\r\n", "\n")
    code = iter(CODE.findall(text))
    text = CODE.sub("\0", text)
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return re.sub("\0", lambda place: next(code), text)
