"""Reads Codex's own memory: one folder for all projects, in which each note names its `cwd`."""

import os
import re
from collections.abc import Iterator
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
# Lines that only point to Codex's other files.
POINTER_LINES = re.compile(
    r"^(?:#+ rollout_summary_files|- rollout_summaries/|---[ \t]*$"
    r"|(?:thread_id|updated_at|cwd|git_branch|rollout_path|rollout_summary_file|description):).*\n*",
    re.MULTILINE | re.IGNORECASE,
)


class CodexNotes(NoteReader):
    @staticmethod
    def folders(path: Path) -> list[Path]:
        return [folder for folder in (path, path / FOLDER) if _is_memory_folder(folder)]

    def notes(self, folder: Path) -> Iterator[Note]:
        cited: set[str] = set()
        handbook = self.read_file(find_ignoring_case(folder, HANDBOOK))
        if handbook:
            cited.update(ID_OR_FILE_NAME.findall(handbook.text))
            yield from self._handbook_notes(handbook)
        summary = self.read_file(find_ignoring_case(folder, SUMMARY))
        if summary:
            yield from self._summary_notes(summary)
        raw = self.read_file(find_ignoring_case(folder, RAW))
        if raw:
            yield from self._unmerged_notes(raw, cited)
        for file in self.read_files(find_ignoring_case(folder, ROLLOUTS)):
            yield _rollout_note(file)

    def _handbook_notes(self, file: NoteFile) -> Iterator[Note]:
        """Yield a note for each task group in the handbook, and for each section before the first."""
        before_the_first = GROUP.split(file.text, maxsplit=1)[0]
        groups = split_sections(before_the_first) + _split_at(GROUP, file.text)
        for group in self.within_limit(file, groups):
            note = _group_note(file, group)
            if note.text:
                yield note

    def _summary_notes(self, file: NoteFile) -> Iterator[Note]:
        """Yield the sections of the summary, which are about the user, except its index of the handbook."""
        text = VERSION_LINE.sub("", file.text)
        for section in self.within_limit(file, split_sections(text)):
            if section.body and not INDEX_HEADING.match(section.heading):
                yield Note(
                    file.path,
                    part=section.heading,
                    title=section.heading,
                    text=section.body,
                    at=file.modified_at,
                    related=_absolute_paths(CWD.findall(section.body)),
                )

    def _unmerged_notes(self, file: NoteFile, cited: set[str]) -> Iterator[Note]:
        """Yield a note for each thread that the handbook cites neither by id nor by its summary's file."""
        for thread in self.within_limit(file, _split_at(THREAD, file.text)):
            head = parse_fields(thread.body)
            if thread.heading in cited or head.get("rollout_summary_file") in cited:
                continue
            yield Note(
                file.path,
                part=thread.heading,
                title=head.get("description", ""),
                text=_without_pointers(thread.body),
                at=parse_time(head.get("updated_at")) or file.modified_at,
                session=thread.heading,
                folders=_absolute_paths([head.get("cwd", "")]),
            )


def _is_memory_folder(folder: Path) -> bool:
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


def _group_note(file: NoteFile, group: Section) -> Note:
    """Return a task group as a note. A model writes `applies_to`, so it wins only if one of its folders exists."""
    applies_to = " , ".join(APPLIES_TO.findall(group.body))
    stated = _absolute_paths(BETWEEN_PATHS.split(applies_to))
    recorded = _absolute_paths(CWD.findall(APPLIES_TO.sub("", group.body)))
    folders = recorded or stated
    if any(map(os.path.isdir, stated)):
        folders = stated
    updates = filter(None, map(parse_time, UPDATED_AT.findall(group.body)))
    return Note(
        file.path,
        part=group.heading,
        title=group.heading,
        text=_without_pointers(group.body),
        at=max(updates, default=file.modified_at),
        folders=folders,
        related=stated + recorded,
    )


def _rollout_note(file: NoteFile) -> Note:
    head = parse_fields(file.text)
    summary = split_heading(_without_pointers(file.text))
    return Note(
        file.path,
        part="",
        title=summary.heading,
        text=summary.body,
        at=parse_time(head.get("updated_at")) or file.modified_at,
        type="summary",
        session=head.get("thread_id", ""),
        folders=_absolute_paths([head.get("cwd", "")]),
    )


def _split_at(heading: re.Pattern[str], text: str) -> list[Section]:
    """Cut at Codex's own headings, not as Markdown, so that an open code fence cannot join two projects' notes."""
    pieces = heading.split(text)  # what precedes the first, then each name and body in turn
    names = pieces[1::2]
    bodies = pieces[2::2]
    return [Section(name.strip(), body.strip()) for name, body in zip(names, bodies, strict=True)]


def _without_pointers(text: str) -> str:
    return POINTER_LINES.sub("", text).strip()


def _absolute_paths(written: list[str]) -> tuple[str, ...]:
    """Return the absolute paths among these, without the quotes or wildcard that they were written with."""
    paths = []
    for text in written:
        path = text.strip(" \t`'\")").removesuffix("/*")
        if ABSOLUTE.match(path) and "\0" not in path:
            paths.append(os.path.expanduser(path))
    return tuple(dict.fromkeys(paths))
