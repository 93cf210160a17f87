"""GitHub nests by any indent, and starts a block under any line. Python-Markdown wants four spaces and a blank line.

No extension does this.
"""

import re
from collections import deque
from collections.abc import Iterator

MAX_NESTING = 12
INDENT = "    "
FENCE = re.compile(r"```++(?=[^`]*$)|~~~+")
ITEM = re.compile(r"(?:[-*+]|\d{1,9}[.)]) +(?=\S)")
HEADING = re.compile(r"#{1,6} ")
QUOTE = re.compile(r" *>(?: |$)")


def of(text: str) -> str:
    lines = text.replace("\r\n", "\n").expandtabs(len(INDENT)).split("\n")
    return "\n".join(_rewritten(deque(lines), depth=0))


def _rewritten(source: deque[str], depth: int) -> list[str]:
    lines: list[str] = []
    indents: list[int] = []  # of the open lists
    list_margin: str | None = None  # set if the lines since the last blank one began with an item
    while source:
        line = source.popleft()
        content = line.lstrip(" ")
        indent = len(line) - len(content)
        outer = [one for one in indents if one < indent][: MAX_NESTING - 1]
        margin = INDENT * len(outer)
        if not content or (indent >= len(INDENT) and not indents):
            lines.append(line)
            list_margin = None
        elif item := ITEM.match(content):
            if list_margin is None or margin < list_margin:
                lines.append("")
                list_margin = margin
            indents = [*outer, indent]
            if FENCE.match(content, item.end()):  # a fence needs a line of its own
                source.appendleft(" " * (indent + item.end()) + content[item.end() :])
                content = item[0]
            lines.append(margin + content)
        elif block := _block(content, indent, source, depth):
            lines += ["", *(margin + one for one in block)]
            indents, list_margin = outer, None
        else:
            if lines and not lines[-1].strip():  # otherwise it goes on with the line above
                indents = outer
            lines.append(margin + content)
    return lines


def _block(first: str, indent: int, source: deque[str], depth: int) -> list[str]:
    """The code, quote or heading that starts with this line, if one does."""
    if fence := FENCE.match(first):
        return [fence[0], *_code(source, fence[0], indent), fence[0], ""]
    if QUOTE.match(first) and depth < MAX_NESTING:
        source.appendleft(first)
        return [f"> {line}" for line in _rewritten(deque(_quoted(source)), depth + 1)]
    return [first, ""] if HEADING.match(first) else []


def _code(source: deque[str], fence: str, indent: int) -> Iterator[str]:
    """The lines up to the closing fence, without the opening one's indent."""
    while source:
        line = source.popleft()
        content = line.lstrip(" ")
        own_indent = len(line) - len(content)
        if content.startswith(fence) and not content.rstrip().strip(fence[0]) and own_indent < indent + len(INDENT):
            return
        yield line[min(own_indent, indent) :]


def _quoted(source: deque[str]) -> Iterator[str]:
    while source and (mark := QUOTE.match(source[0])):
        yield source.popleft()[mark.end() :]
