"""Adding to and removing from JSON as text. Each undoes the other exactly, whatever the file's layout."""

import json
import re
from typing import Any, NamedTuple

JsonPath = tuple[str | int, ...]
SPACE = re.compile(r"[ \t\r\n]*")
FIRST_INDENT = re.compile(r"\s*\{[ \t]*(?P<newline>\r?\n)(?P<indent>[ \t]+)")
_decoder = json.JSONDecoder()


class Member(NamedTuple):
    """Of an object or an array, with its offsets in the text."""

    key: str | int
    start: int
    value: int
    end: int


class Layout(NamedTuple):
    newline: str = "\n"
    indent: str = "  "

    def line_at(self, depth: int) -> str:
        return self.newline + self.indent * depth


def load(text: str) -> Any:
    return json.loads(text)


def get_value(text: str, path: JsonPath) -> Any:
    """None if there is nothing at `path`."""
    value = load(text)
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int):
            value = value[key]
        else:
            return None
    return value


def add_member(text: str, path: JsonPath, key: str | None, value: object) -> str:
    """Append to the object, or with no key the array, at `path`."""
    inside, members = _find(text, path)
    layout = _layout(text)
    if members:
        last = members[-1]
        lead = _space_before(text, last.start)
        return _insert(text, last.end, "," + _member_text(lead, key, value, layout))
    depth = len(path)
    member = _member_text(layout.line_at(depth + 1), key, value, layout)
    return _insert(text, inside, member + layout.line_at(depth))


def _member_text(lead: str, key: str | None, value: object, layout: Layout) -> str:
    """`lead` is the space before it. It is spread over lines only if that starts a new line."""
    indent = layout.indent if "\n" in lead else None
    written = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", lead)
    if key is None:
        return lead + written
    return f"{lead}{json.dumps(key)}: {written}"


def _insert(text: str, position: int, addition: str) -> str:
    return text[:position] + addition + text[position:]


def _space_before(text: str, position: int) -> str:
    start = len(text[:position].rstrip())
    return text[start:position]


def remove_member(text: str, path: JsonPath) -> str:
    parent = path[:-1]
    inside, members = _find(text, parent)
    member = _last_with_key(members, path[-1])
    position = members.index(member)
    if position > 0:
        previous = members[position - 1]
        return text[: previous.end] + text[member.end :]
    if len(members) > 1:
        following = members[1]
        return text[: member.start] + text[following.start :]
    added_line = _layout(text).line_at(len(parent))
    return text[:inside] + text[member.end :].removeprefix(added_line)


def _layout(text: str) -> Layout:
    """Taken from the very start, which adding does not change."""
    found = FIRST_INDENT.match(text)
    if not found:
        return Layout()
    return Layout(found["newline"], found["indent"])


def _find(text: str, path: JsonPath) -> tuple[int, list[Member]]:
    """The offset just after the opening bracket of the container at `path`, and its members."""
    opening = _skip_space(text, 0)
    for key in path:
        opening = _last_with_key(_members(text, opening), key).value
    return opening + 1, _members(text, opening)


def _last_with_key(members: list[Member], key: str | int) -> Member:
    """Where a key occurs twice, JSON readers take the last."""
    return [member for member in members if member.key == key][-1]


def _members(text: str, opening: int) -> list[Member]:
    is_object = text[opening] == "{"
    members: list[Member] = []
    position = _skip_space(text, opening + 1)
    while text[position] not in "]}":
        key: str | int = len(members)
        start = position
        if is_object:
            key, after_key = _decoder.raw_decode(text, position)
            colon = _skip_space(text, after_key)
            position = _skip_space(text, colon + 1)
        _, end = _decoder.raw_decode(text, position)
        members.append(Member(key, start, position, end))
        position = _skip_space(text, end)
        if text[position] == ",":
            position = _skip_space(text, position + 1)
    return members


def _skip_space(text: str, position: int) -> int:
    found = SPACE.match(text, position)
    return found.end() if found else position
