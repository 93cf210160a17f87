"""Secrets in a column whose heading names them: in a table drawn with bars, in CSV, or in an SQL INSERT."""

import re
from collections.abc import Iterator
from itertools import compress

from memories.redaction import names
from memories.redaction.values import Rating, Span, line_before, rate_value

MAX_HEADING_CHARS = 300

# Each of these ends where a table's first row starts. Markdown and database shells put a rule under the heading.
RULE = re.compile(r"\n[|: ]{0,4}+---*+[: ]{0,2}+[|+][-:|+ ]*+\r?(?=\n)")
CSV_HEADING_END = re.compile(r",(?=[a-z])\w{0,30}(?:password|secret|token|key)(?:,\w{1,40}+){0,20}+\r?(?=\n)")
NEXT_LINE = re.compile(r"\n([^\n]*+)")

INSERT = re.compile(r"insert into [^\s(]{1,100}+\s?\((?P<columns>[^()]{1,1000}+)\)\s{0,20}values")
ROW = re.compile(r"[\s,]{0,40}+\((?P<cells>(?:'[^']{0,2000}+'|\([^()]{0,200}+\)|[^'()]){1,4000}+)\)")
SQL_CELL = re.compile(r"(?:'[^']*+'|\([^()]*+\)|[^',(])++")
DECORATION = " \t\r\n`*\"'"


def find_in_tables(text: str, lower: str) -> Iterator[Span]:
    """Yield each secret in a column. `lower` is the same text in lower case."""
    if "insert into" in lower:
        yield from _in_inserts(text, lower)
    if "|" in text:
        for rule in RULE.finditer(text):
            heading = line_before(text, rule.start(), MAX_HEADING_CHARS)
            yield from _in_table(text, heading, rule.end(), "|")
    for match in CSV_HEADING_END.finditer(lower):
        heading = line_before(text, match.end(), MAX_HEADING_CHARS)
        if " " not in heading:
            yield from _in_table(text, heading, match.end(), ",")


def _in_inserts(text: str, lower: str) -> Iterator[Span]:
    for insert in INSERT.finditer(lower):
        secret_columns = _secret_columns(insert["columns"].split(","))
        row = ROW.match(text, insert.end())
        while row:
            yield from _in_row(text, _sql_cells(row), secret_columns)
            row = ROW.match(text, row.end())


def _in_table(text: str, heading: str, position: int, separator: str) -> Iterator[Span]:
    """Yield the secrets in the rows from `position` on, for as long as they have as many cells as the heading."""
    secret_columns = _secret_columns(heading.split(separator))
    if not any(secret_columns):
        return
    separators = len(secret_columns) - 1
    line = NEXT_LINE.match(text, position)
    while line and line[1].count(separator) == separators:
        if _starts_table(line):  # `find_in_tables` comes to the next table separately
            return
        yield from _in_row(text, _cells(line, separator), secret_columns)
        line = NEXT_LINE.match(text, line.end())


def _starts_table(line: re.Match[str]) -> bool:
    if RULE.match(line.string, line.start()):
        return True
    lower = line[0].lower()
    return bool(CSV_HEADING_END.search(lower + "\n"))


def _secret_columns(headings: list[str]) -> list[bool]:
    """Return, for each column, whether it holds secrets. One with a vague name, such as Key, holds names or ids."""
    thresholds = [names.threshold_for_name(heading.strip(DECORATION)) for heading in headings]
    return [threshold not in (None, Rating.RANDOM) for threshold in thresholds]


def _cells(line: re.Match[str], separator: str) -> list[Span]:
    cells = []
    start = line.start(1)
    for cell in line[1].split(separator):
        end = start + len(cell)
        cells.append(Span(start, end))
        start = end + len(separator)
    return cells


def _sql_cells(row: re.Match[str]) -> list[Span]:
    start, end = row.span("cells")
    cells = SQL_CELL.finditer(row.string, start, end)
    return [Span(*cell.span()) for cell in cells]


def _in_row(text: str, cells: list[Span], secret_columns: list[bool]) -> Iterator[Span]:
    for cell in compress(cells, secret_columns):
        value = text[cell.start : cell.end].strip(DECORATION)
        if "(" not in value and rate_value(value) >= Rating.MIXED:
            start = text.index(value, cell.start)
            yield Span(start, start + len(value))
