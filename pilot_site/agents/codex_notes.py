"""Codex's memories: one folder for all projects, whose notes name their `cwd`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from memories import files
from memories.text import parse_time
from pilot_site.agents.notes import MAX_FILE_BYTES, Note, NoteReader, Page, Section, fields, sections, titled

FOLDER = "memories"
HANDBOOK = "MEMORY.md"
SUMMARY = "memory_summary.md"
RAW = "raw_memories.md"
ROLLOUTS = "rollout_summaries"
INDEX_HEADING = re.compile(r"what.s in memory", re.IGNORECASE)
GROUP = re.compile(r"^#\sTask\sGroup:?(.*)$", re.MULTILINE)
THREAD = re.compile(r"^## Thread `?([\w-]+)`?[ \t]*$", re.MULTILINE)
APPLIES_TO = re.compile(r"^applies_to:([^;\n]*)", re.MULTILINE)
BETWEEN_PATHS = re.compile(r"cwd=|,\s|\s(?:and|or|plus)\s|\s\(")
CWD = re.compile(r"\bcwd(?:=|: )([^,;\n]+)")
ABSOLUTE = re.compile(r"[/~\\]|[A-Za-z]:[\\/]")
# Lines that only lead to Codex's other files.
ROUTING = re.compile(
    r"^(?:#+ rollout_summary_files|- rollout_summaries/|---[ \t]*$"
    r"|(?:thread_id|updated_at|cwd|git_branch|rollout_path|rollout_summary_file|description):).*\n*",
    re.MULTILINE,
)


class CodexNotes(NoteReader):
    @staticmethod
    def folders(path: Path) -> list[Path]:
        return [folder for folder in (path, path / FOLDER) if _is_own(folder)]

    def notes(self, folder: Path) -> Iterator[Note]:
        handbook = self.page(folder / HANDBOOK)
        if handbook:
            yield from self._groups(handbook)
        if summary := self.page(folder / SUMMARY):
            yield from self._about_the_user(summary)
        if raw := self.page(folder / RAW):
            yield from self._not_yet_merged(raw, handbook.text if handbook else "")
        for page in self.pages(folder / ROLLOUTS):
            yield _rollout(page)

    def _groups(self, page: Page) -> Iterator[Note]:
        before_the_first = GROUP.split(page.text, maxsplit=1)[0]
        found = [*sections(before_the_first), *_cut(GROUP, page.text)]
        for group in self.within_limit(page, found):
            named = " , ".join(APPLIES_TO.findall(group.body))
            meant = _paths(BETWEEN_PATHS.split(named))
            recorded = _paths(CWD.findall(APPLIES_TO.sub("", group.body)))
            times = filter(None, map(parse_time, re.findall(r"updated_at=([\w:.+-]+)", group.body)))
            if text := _without_routing(group.body):
                yield Note(
                    page.path,
                    part=group.heading,
                    title=group.heading,
                    text=text,
                    at=max(times, default=page.modified_at),
                    folders=meant if any(map(os.path.isdir, meant)) else recorded or meant,
                    related=(*meant, *recorded),
                )

    def _about_the_user(self, page: Page) -> Iterator[Note]:
        text = re.sub(r"\A\s*v\d+[ \t]*$", "", page.text, flags=re.MULTILINE)
        for section in self.within_limit(page, sections(text)):
            if section.body and not INDEX_HEADING.match(section.heading):
                related = _paths(CWD.findall(section.body))
                yield Note(page.path, section.heading, section.heading, section.body, page.modified_at, related=related)

    def _not_yet_merged(self, page: Page, handbook: str) -> Iterator[Note]:
        cited = set(re.findall(r"[\w.-]+", handbook))
        for thread in self.within_limit(page, _cut(THREAD, page.text)):
            head = fields(thread.body)
            if not cited & {thread.heading, head.get("rollout_summary_file")}:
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
    if any((folder / name).exists() for name in (SUMMARY, RAW, ROLLOUTS)):
        return True
    try:
        handbook = files.read_limited(folder / HANDBOOK, MAX_FILE_BYTES)
    except OSError:
        return False
    return folder.name == FOLDER or (b"# Task Group:" in handbook and b"applies_to:" in handbook)


def _rollout(page: Page) -> Note:
    head = fields(page.text)
    summary = titled(_without_routing(page.text))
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
    _, *pieces = heading.split(text)
    return [Section(name.strip(), body.strip()) for name, body in zip(pieces[::2], pieces[1::2], strict=True)]


def _without_routing(text: str) -> str:
    return ROUTING.sub("", text).strip()


def _paths(written: list[str]) -> tuple[str, ...]:
    bare = (text.strip(" \t`'\")").removesuffix("/*") for text in written)
    return tuple(dict.fromkeys(os.path.expanduser(path) for path in bare if ABSOLUTE.match(path) and "\0" not in path))
