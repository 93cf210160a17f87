"""Reading YAML frontmatter, and changing it a key at a time. Dumping it again would reflow the untouched lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from memories.errors import Refused
from memories.text import printable

MAX_CHARS = 64 << 10
MAX_DEPTH = 20
TEXT_KEYS = ("type", "title", "description", "tags", "status", "okf_version")  # `1.10` and `true` are words here
OPENING = re.compile(r"\ufeff?---[ \t]*\r?\n")
CLOSING = re.compile(r"^---[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[^\W\d_](?:[\w./@+()'-]|:(?=[\w/])| (?=\w))*\Z")
MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.]+(?:Z|[+-]\d\d:\d\d))?\Z")


class Unreadable(Refused):
    def __init__(self, line: int, problem: str, remedy: str) -> None:
        super().__init__(f"line {line}: {problem} {remedy}")
        self.line, self.problem, self.remedy = line, problem, remedy


@dataclass
class Document:
    opening: str = ""
    yaml: str = ""
    closing: str = ""
    body: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # in `yaml`: from each key to the end of its value

    @property
    def text(self) -> str:
        return self.opening + self.yaml + self.closing + self.body

    @property
    def newline(self) -> str:
        return "\r\n" if (self.opening or self.body.partition("\n")[0] + "\n").endswith("\r\n") else "\n"

    def line_of(self, key: str) -> int:
        return self.yaml.count("\n", 0, self.spans[key][0]) + 2 if key in self.spans else 1


def parse(text: str) -> Document:
    if not (opening := OPENING.match(text)):
        return Document(body=text)
    if not (closing := CLOSING.search(text, opening.end())):
        raise Unreadable(1, "The frontmatter is never closed.", "End it with a line of three dashes.")
    document = Document(opening[0], text[opening.end() : closing.start()], closing[0], text[closing.end() :])
    if len(document.yaml) > MAX_CHARS:
        raise Unreadable(1, f"The frontmatter is longer than {MAX_CHARS:,} characters.", "Move text to the body.")
    try:
        _Builder(document).build()
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:  # the last three come from odd escapes
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        problem = getattr(error, "problem", None) or "it has a character that YAML does not allow"
        raise Unreadable(line, f"The frontmatter is not YAML: {problem}.", "Quote values that hold : or #.") from error
    return document


class _Builder:
    """Builds values from the parser's events, so that no alias is ever expanded and no date can raise."""

    def __init__(self, document: Document) -> None:
        self.document, self.end = document, 0
        self.events: Iterator[Any] = YAML(typ="safe", pure=True).parse(document.yaml)

    def build(self) -> None:
        for event in self.events:
            if isinstance(event, events.MappingStartEvent):
                self.document.data = self.mapping(0, as_text=False)
            elif isinstance(event, events.NodeEvent):
                raise Unreadable(2, "The frontmatter is not a set of keys.", "Start it with `type: Reference`.")

    def mapping(self, depth: int, as_text: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while not isinstance(event := next(self.events), events.MappingEndEvent):
            key = str(self.value(event, depth + 2, as_text=True))
            if key in found:
                raise Unreadable(event.start_mark.line + 2, f"The key {key} is there twice.", "Keep one.")
            found[key] = self.value(next(self.events), depth + 1, as_text or (depth == 0 and key in TEXT_KEYS))
            if depth == 0:
                self.document.spans[key] = (event.start_mark.index, self.end)
        self.reach(event)
        return found

    def value(self, event: Any, depth: int, as_text: bool) -> Any:
        line = event.start_mark.line + 2
        if isinstance(event, events.AliasEvent):
            raise Unreadable(line, "YAML aliases are not allowed.", "Write the value out, or quote it.")
        if depth > MAX_DEPTH:
            raise Unreadable(line, f"Values are nested more than {MAX_DEPTH} deep.", "Flatten them.")
        if isinstance(event, events.MappingStartEvent):
            return self.mapping(depth, as_text)
        if isinstance(event, events.SequenceStartEvent):
            items = []
            while not isinstance(event := next(self.events), events.SequenceEndEvent):
                items.append(self.value(event, depth + 1, as_text))
            self.reach(event)
            return items
        self.reach(event)
        text = printable(event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        if as_text or event.style:
            return "" if text in ("null", "~") and not event.style and depth == 1 else text
        return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) else CONSTANTS.get(text, text)

    def reach(self, event: Any) -> None:
        """The end of a block, or an empty value, is reported at the next token, past any comments."""
        if event.end_mark.index > event.start_mark.index:
            self.end = len(self.document.yaml[: event.end_mark.index].rstrip())


def with_values(document: Document, changes: dict[str, Any]) -> Document:
    """The document with these keys set, or removed where the value is None. Every other line stays as it is."""
    if not document.opening:
        dashes = f"---{document.newline}"
        document = Document(dashes, "", dashes, document.body.removeprefix("\ufeff"))
    for key, value in changes.items():
        if document.data.get(key) == value:
            continue
        expected = {
            name: old for name, old in (document.data | {key: value}).items() if name != key or value is not None
        }
        closing = document.closing if document.closing.endswith("\n") else document.closing + document.newline
        document = parse(document.opening + _spliced(document, key, value) + closing + document.body)
        if document.data != expected:
            raise Refused(f"{key} cannot be changed without disturbing the rest of the frontmatter. Edit the file.")
    return document


def _spliced(document: Document, key: str, value: Any) -> str:
    yaml, old = document.yaml, document.data.get(key)
    new = [] if value is None else _lines(key, value)
    start = end = len(yaml)
    if key in document.spans:
        start, value_end = document.spans[key]
        end = yaml.index("\n", value_end) + 1
        lines = [line.rstrip("\r") for line in yaml[start:end].split("\n")[:-1]]
        dash = next((found for line in lines[1:] if (found := re.match(r" *(?=- )", line))), None)
        if dash and isinstance(old, list) and isinstance(value, list) and value[: len(old)] == old:
            start, new = end, [f"{dash[0]}- {_inline(item)}" for item in value[len(old) :]]
        else:
            inner = [] if isinstance(old, str) else [line for line in lines[1:] if line.lstrip().startswith("#")]
            on_key_line = re.match(r"[^:]+:(?: +[>|][\d+-]*)?([ \t]+#.*)", lines[0]) if len(lines) > 1 else None
            comment = on_key_line or re.search(r"([ \t]+#[^\r\n]*)", yaml[value_end:end])
            new = [*inner, *([new[0] + comment[1], *new[1:]] if comment and new else new)]
    return yaml[:start] + "".join(line + document.newline for line in new) + yaml[end:]


def _lines(key: str, value: Any) -> list[str]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return [f"{key}:", *(f"  - {_inline(item)}" for item in value)]
    return [f"{key}: {_inline(value, dated=key not in TEXT_KEYS)}"]


def _inline(value: Any, dated: bool = True) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(_inline(item, dated) for item in value) + "]"
    if isinstance(value, str) and (PLAIN.match(value) or (dated and MOMENT.match(value))):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x80-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", quoted)
