"""Adding to and removing from JSON as text. Each undoes the other exactly, whatever the file's layout."""

import json
import re
from typing import Any, NamedTuple

Path = tuple[str | int, ...]
SPACE = re.compile(r"[\ufeff \t\r\n]*")
_decoder = json.JSONDecoder()


class Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def load(text: str) -> Any:
    return json.loads(text.removeprefix("\ufeff"))


def get(text: str, path: Path) -> Any:
    value = load(text)
    for key in path:
        value = (
            value.get(key)
            if isinstance(value, dict)
            else value[key]
            if isinstance(value, list) and isinstance(key, int)
            else None
        )
    return value


def add(text: str, path: Path, key: str | None, value: object) -> str:
    """Append to the object, or with no key the array, at `path`."""
    opening, members = _find(text, path)
    newline, unit = _layout(text)
    inner = newline + unit * (len(path) + 1)
    lead = text[len(text[: members[-1].start].rstrip()) : members[-1].start] if members else inner
    item = json.dumps(value, indent=unit if "\n" in lead else None, ensure_ascii=False).replace("\n", lead)
    item = item if key is None else f"{json.dumps(key)}: {item}"
    if members:
        return f"{text[: members[-1].end]},{lead}{item}{text[members[-1].end :]}"
    return f"{text[: opening + 1]}{lead}{item}{newline}{unit * len(path)}{text[opening + 1 :]}"


def remove(text: str, path: Path) -> str:
    opening, members = _find(text, path[:-1])
    place = max(place for place, member in enumerate(members) if member.key == path[-1])
    if place:
        return text[: members[place - 1].end] + text[members[place].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    newline, unit = _layout(text)
    return text[: opening + 1] + text[members[0].end :].removeprefix(newline + unit * (len(path) - 1))


def _layout(text: str) -> tuple[str, str]:
    """The newline and the indent, taken from the very start, which adding does not change."""
    found = re.match(r"[\ufeff\s]*\{[ \t]*(\r?\n)([ \t]+)", text)
    return (found[1], found[2]) if found else ("\n", "  ")


def _skip(text: str, position: int) -> int:
    found = SPACE.match(text, position)
    return found.end() if found else position


def _find(text: str, path: Path) -> tuple[int, list[Member]]:
    opening = _skip(text, 0)
    for key in path:
        opening = [member.value for member in _members(text, opening) if member.key == key][-1]
    return opening, _members(text, opening)


def _members(text: str, opening: int) -> list[Member]:
    members: list[Member] = []
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        key: str | int = len(members)
        start = position
        if text[opening] == "{":
            key, position = _decoder.raw_decode(text, position)
            position = _skip(text, _skip(text, position) + 1)
        _, end = _decoder.raw_decode(text, position)
        members.append(Member(key, start, position, end))
        position = _skip(text, end)
        position = _skip(text, position + 1) if text[position] == "," else position
    return members
