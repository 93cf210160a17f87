"""Edits JSON as text, so that a file keeps its layout and removing a member undoes adding it byte for byte."""

import json
import re
from typing import NamedTuple

JsonPath = tuple[str | int, ...]
SPACE = re.compile(r"[ \t\r\n]*")
FIRST_INDENT = re.compile(r"\s*\{[ \t]*(?P<newline>\r?\n)(?P<indent>[ \t]+)")
_decoder = json.JSONDecoder()


class Member(NamedTuple):
    """A member of an object or an array, with its offsets in the text."""

    key: str | int
    start: int
    value: int
    end: int


class Layout(NamedTuple):
    newline: str = "\n"
    indent: str = "  "

    def line_at(self, depth: int) -> str:
        return self.newline + self.indent * depth


def add_member(text: str, path: JsonPath, key: str | None, value: object) -> str:
    """Return the text with a member appended to the object at `path` or, with no key, to the array there."""
    inside, members = _find_container(text, path)
    layout = _layout(text)
    if members:
        last = members[-1]
        end_of_previous = len(text[: last.start].rstrip())
        lead = text[end_of_previous : last.start]
        position = last.end
        addition = "," + _member_text(lead, key, value, layout)
    else:
        depth = len(path)
        position = inside
        addition = _member_text(layout.line_at(depth + 1), key, value, layout) + layout.line_at(depth)
    return text[:position] + addition + text[position:]


def _member_text(lead: str, key: str | None, value: object, layout: Layout) -> str:
    """Return a member after the white space `lead`. It is spread over lines only if `lead` starts a new line."""
    indent = layout.indent if "\n" in lead else None
    written = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", lead)
    if key is None:
        return lead + written
    return f"{lead}{json.dumps(key)}: {written}"


def remove_member(text: str, path: JsonPath) -> str:
    """Return the text without the member at `path`, its comma and the white space that came with it."""
    parent = path[:-1]
    inside, members = _find_container(text, parent)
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
    """Return the line end and indent at the very start of the text, which adding a member never changes."""
    start = FIRST_INDENT.match(text)
    return Layout(start["newline"], start["indent"]) if start else Layout()


def _find_container(text: str, path: JsonPath) -> tuple[int, list[Member]]:
    """Return the offset just after the opening bracket of the container at `path`, and its members."""
    opening = _skip_space(text, 0)
    for key in path:
        opening = _last_with_key(_members(text, opening), key).value
    return opening + 1, _members(text, opening)


def _last_with_key(members: list[Member], key: str | int) -> Member:
    """Return the last member with this key, since that is the one which JSON readers take."""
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
    space = SPACE.match(text, position)
    return space.end() if space else position
