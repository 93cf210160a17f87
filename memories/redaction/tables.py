"""Secrets in a column, whose name is in a heading: of a table with bars, of CSV, or of an SQL INSERT."""

import re
from collections.abc import Iterator

from memories.redaction import names
from memories.redaction.spans import Span, line_before
from memories.redaction.values import Look, look_of

MAX_HEADING_CHARS = 300

# Each of these ends where a table's first row starts. Markdown and database shells put a rule under the heading.
RULE = re.compile(r"\n[|: ]{0,4}+---*+[: ]{0,2}+[|+][-:|+ ]*+\r?(?=\n)")
CSV_HEADING_END = re.compile(r",(?=[a-z])\w{0,30}(?:password|secret|token|key)(?:,\w{1,40}+){0,20}+\r?(?=\n)")
NEXT_LINE = re.compile(r"\n([^\n]*+)")

INSERT = re.compile(r"insert into [^\s(]{1,100}+\s?\((?P<columns>[^()]{1,1000}+)\)\s{0,20}values")
ROW = re.compile(r"[\s,]{0,40}+\((?P<cells>(?:'[^']{0,2000}+'|\([^()]{0,200}+\)|[^'()]){1,4000}+)\)")
SQL_CELL = re.compile(r"(?:'[^']*+'|\([^()]*+\)|[^',(])++")
DECORATION = " \t\r\n`*\"'"


def secrets(text: str, lower: str) -> Iterator[Span]:
    if "insert into" in lower:
        yield from _in_inserts(text, lower)
    if "|" in text:
        for rule in RULE.finditer(text):
            yield from _in_table(text, line_before(text, rule.start(), MAX_HEADING_CHARS), rule.end(), "|")
    for found in CSV_HEADING_END.finditer(lower):
        heading = line_before(text, found.end(), MAX_HEADING_CHARS)
        if " " not in heading:
            yield from _in_table(text, heading, found.end(), ",")


def _in_inserts(text: str, lower: str) -> Iterator[Span]:
    for insert in INSERT.finditer(lower):
        columns = _columns(insert["columns"].split(","))
        position = insert.end()
        while row := ROW.match(text, position):
            cells = [Span(*cell.span()) for cell in SQL_CELL.finditer(text, *row.span("cells"))]
            yield from _in_row(text, cells, columns)
            position = row.end()


def _in_table(text: str, heading: str, position: int, separator: str) -> Iterator[Span]:
    columns = _columns(heading.split(separator))
    if not any(columns):
        return
    while (line := NEXT_LINE.match(text, position)) and line[1].count(separator) == len(columns) - 1:
        if RULE.match(text, position) or CSV_HEADING_END.search(line[0].lower() + "\n"):
            return  # another table starts, and is read in its own turn
        yield from _in_row(text, _cells(line, separator), columns)
        position = line.end()


def _columns(headings: list[str]) -> list[Look | None]:
    """What a value in each column must look like to be a secret. A column called Key holds names or ids."""
    looks = [names.look_needed(heading.strip(DECORATION)) for heading in headings]
    return [None if look in (None, Look.RANDOM) else Look.MIXED for look in looks]


def _cells(line: re.Match[str], separator: str) -> list[Span]:
    cells = []
    start = line.start(1)
    for cell in line[1].split(separator):
        cells.append(Span(start, start + len(cell)))
        start += len(cell) + len(separator)
    return cells


def _in_row(text: str, cells: list[Span], columns: list[Look | None]) -> Iterator[Span]:
    for (start, end), needed in zip(cells, columns, strict=False):
        value = text[start:end].strip(DECORATION)
        if needed is not None and "(" not in value and look_of(value) >= needed:
            value_start = text.index(value, start)
            yield Span(value_start, value_start + len(value))
