"""Codex's memories: one folder for all projects, whose notes name their `cwd`."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from capture.transcripts.notes import (
    MAX_FILE_BYTES,
    Note,
    NoteFile,
    NoteReader,
    Section,
    find_ignoring_case,
    parse_fields,
    split_heading,
    split_sections,
)
from memories.lib import files
from memories.text.timestamps import parse_time

FOLDER = "memories"
HANDBOOK = "MEMORY.md"
SUMMARY = "memory_summary.md"
RAW = "raw_memories.md"
ROLLOUTS = "rollout_summaries"
INDEX_HEADING = re.compile(r"what.s in memory", re.IGNORECASE)
GROUP = re.compile(r"^#\sTask\sGroup:?(.*)$", re.MULTILINE | re.IGNORECASE)
THREAD = re.compile(r"^## Thread `?([\w-]+)`?[ \t]*$", re.MULTILINE | re.IGNORECASE)
APPLIES_TO = re.compile(r"^applies_to:([^;\n]*)", re.MULTILINE | re.IGNORECASE)
BETWEEN_PATHS = re.compile(r"cwd=|,\s|\s(?:and|or|plus)\s|\s\(", re.IGNORECASE)
CWD = re.compile(r"\bcwd(?:=|: )([^,;\n]+)", re.IGNORECASE)
UPDATED_AT = re.compile(r"updated_at=([\w:.+-]+)")
VERSION_LINE = re.compile(r"\A\s*v\d+[ \t]*$", re.MULTILINE)
ID_OR_FILE_NAME = re.compile(r"[\w.-]+")
ABSOLUTE = re.compile(r"[/~\\]|[A-Za-z]:[\\/]")
# Lines that only lead to Codex's other files.
ROUTING = re.compile(
    r"^(?:#+ rollout_summary_files|- rollout_summaries/|---[ \t]*$"
    r"|(?:thread_id|updated_at|cwd|git_branch|rollout_path|rollout_summary_file|description):).*\n*",
    re.MULTILINE | re.IGNORECASE,
)


class CodexNotes(NoteReader):
    @staticmethod
    def folders(path: Path) -> list[Path]:
        return [folder for folder in (path, path / FOLDER) if _is_own(folder)]

    def notes(self, folder: Path) -> Iterator[Note]:
        cited: set[str] = set()
        handbook = self.page(find_ignoring_case(folder, HANDBOOK))
        if handbook:
            cited.update(ID_OR_FILE_NAME.findall(handbook.text))
            yield from self._groups(handbook)
        summary = self.page(find_ignoring_case(folder, SUMMARY))
        if summary:
            yield from self._about_the_user(summary)
        raw = self.page(find_ignoring_case(folder, RAW))
        if raw:
            yield from self._not_yet_merged(raw, cited)
        for page in self.pages(find_ignoring_case(folder, ROLLOUTS)):
            yield _rollout(page)

    def _groups(self, page: NoteFile) -> Iterator[Note]:
        before_the_first = GROUP.split(page.text, maxsplit=1)[0]
        found = split_sections(before_the_first) + _cut(GROUP, page.text)
        for group in self.within_limit(page, found):
            note = _group(page, group)
            if note.text:
                yield note

    def _about_the_user(self, page: NoteFile) -> Iterator[Note]:
        text = VERSION_LINE.sub("", page.text)
        for section in self.within_limit(page, split_sections(text)):
            if section.body and not INDEX_HEADING.match(section.heading):
                yield Note(
                    page.path,
                    part=section.heading,
                    title=section.heading,
                    text=section.body,
                    at=page.modified_at,
                    related=_paths(CWD.findall(section.body)),
                )

    def _not_yet_merged(self, page: NoteFile, cited: set[str]) -> Iterator[Note]:
        """The threads that the handbook cites neither by id nor by their summary's file."""
        for thread in self.within_limit(page, _cut(THREAD, page.text)):
            head = parse_fields(thread.body)
            if thread.heading in cited or head.get("rollout_summary_file") in cited:
                continue
            yield Note(
                page.path,
                part=thread.heading,
                title=head.get("description", ""),
                text=_without_routing(thread.body),
                at=parse_time(head.get("updated_at")) or page.modified_at,
                session=thread.heading,
                folders=_paths([head.get("cwd", "")]),
            )


def _is_own(folder: Path) -> bool:
    for name in (SUMMARY, RAW, ROLLOUTS):
        if find_ignoring_case(folder, name).exists():
            return True
    try:
        content = files.read_limited(find_ignoring_case(folder, HANDBOOK), MAX_FILE_BYTES)
    except OSError:
        return False
    if folder.name == FOLDER:
        return True
    handbook = files.decode_text(content, "replace").lower()
    return "# task group:" in handbook and "applies_to:" in handbook


def _group(page: NoteFile, group: Section) -> Note:
    """A model writes `applies_to`, so it is trusted only if one of its folders exists."""
    applies_to = " , ".join(APPLIES_TO.findall(group.body))
    meant = _paths(BETWEEN_PATHS.split(applies_to))
    recorded = _paths(CWD.findall(APPLIES_TO.sub("", group.body)))
    folders = recorded or meant
    if any(map(os.path.isdir, meant)):
        folders = meant
    return Note(
        page.path,
        part=group.heading,
        title=group.heading,
        text=_without_routing(group.body),
        at=_last_update(group.body) or page.modified_at,
        folders=folders,
        related=meant + recorded,
    )


def _last_update(text: str) -> datetime | None:
    times = map(parse_time, UPDATED_AT.findall(text))
    return max(filter(None, times), default=None)


def _rollout(page: NoteFile) -> Note:
    head = parse_fields(page.text)
    summary = split_heading(_without_routing(page.text))
    return Note(
        page.path,
        part="",
        title=summary.heading,
        text=summary.body,
        at=parse_time(head.get("updated_at")) or page.modified_at,
        type="summary",
        session=head.get("thread_id", ""),
        folders=_paths([head.get("cwd", "")]),
    )


def _cut(heading: re.Pattern[str], text: str) -> list[Section]:
    """By Codex's own headings, so that a code fence left open cannot join two projects' notes."""
    pieces = heading.split(text)  # what precedes the first, then each name and body in turn
    names = pieces[1::2]
    bodies = pieces[2::2]
    found = []
    for name, body in zip(names, bodies, strict=True):
        found.append(Section(name.strip(), body.strip()))
    return found


def _without_routing(text: str) -> str:
    return ROUTING.sub("", text).strip()


def _paths(written: list[str]) -> tuple[str, ...]:
    """The absolute ones, without the quotes or wildcard that they were written with."""
    paths = []
    for text in written:
        path = text.strip(" \t`'\")").removesuffix("/*")
        if ABSOLUTE.match(path) and "\0" not in path:
            paths.append(os.path.expanduser(path))
    return tuple(dict.fromkeys(paths))
