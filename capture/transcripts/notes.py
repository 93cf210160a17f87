"""The base class and helpers for reading what an agent, or its memory plugin, has remembered by itself.

Models write those files, so no shape is trusted.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from memories.importers.observation_rows import Row
from memories.lib import files
from memories.text.strings import PRIVATE_SPAN, printable

MAX_FILE_BYTES = 4 << 20
MAX_FILES = 10_000  # in one folder
MAX_NOTES = 5000  # in one file
SECTION_TAGS = ("h1", "h2")
FIELD = re.compile(r"^[ \t]*(\w+):[ \t]*(\S.*)$", re.MULTILINE)
HEADING = re.compile(r"#{1,6}\s")
LINE_END = re.compile(r"\r\n?")


@dataclass(frozen=True)
class Note:
    """One entry in an agent's memory folder. An import makes a personal memory of it."""

    path: Path
    part: str  # identifies it within the file, even after an edit of its text
    title: str
    text: str
    at: datetime
    subtitle: str = ""
    type: str = "discovery"
    tags: tuple[str, ...] = ()
    session: str = ""
    folders: tuple[str, ...] = ()  # the project folders that it says it is for; they need not be on this machine
    related: tuple[str, ...] = ()  # other folders in which it may have been learned


@dataclass(frozen=True)
class NoteFile:
    path: Path
    text: str
    modified_at: datetime


@dataclass(frozen=True)
class Section:
    heading: str
    body: str


@dataclass(frozen=True)
class StoredPrompt:
    text: str
    at: datetime | None


@dataclass(frozen=True)
class StoredSession:
    """The prompts that a memory plugin has kept of one session."""

    agent: str
    key: str  # the agent's own id for the session
    row: Row  # the plugin's row, by which the session's project is found
    prompts: list[StoredPrompt]  # oldest first


class NoteReader(ABC):
    """Turns one agent's memory folders into notes. What it cannot read, it reports in `problems`."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems

    @staticmethod
    @abstractmethod
    def folders(path: Path) -> list[Path]:
        """Return the memory folders at or below `path` that are certainly this agent's."""

    @staticmethod
    def could_read(folder: Path) -> bool:
        """Return whether a folder that no agent has claimed looks like this agent's memory in an unusual place."""
        return False

    @abstractmethod
    def notes(self, folder: Path) -> Iterator[Note]: ...

    def read_files(self, folder: Path) -> Iterator[NoteFile]:
        """Yield the Markdown files at or below a folder."""
        names = sorted(name for name, _ in files.walk_files(folder) if name.lower().endswith(".md"))
        if len(names) > MAX_FILES:
            self.problems.append(f"{folder}: more than the limit of {MAX_FILES:,} files")
            return
        for name in names:
            file = self.read_file(folder / name)
            if file:
                yield file

    def read_file(self, path: Path) -> NoteFile | None:
        """Return a file without its private spans and damaged lines, or None if it is missing or unreadable."""
        try:
            text = files.decode_text(files.read_limited(path, MAX_FILE_BYTES), "surrogateescape")
            modified_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        except FileNotFoundError:
            return None
        except OSError as error:
            self.problems.append(f"{path}: {error.strerror}")
            return None
        except UnicodeDecodeError:
            self.problems.append(f"{path}: not valid UTF-16")
            return None
        text = LINE_END.sub("\n", text)
        for number, line in enumerate(text.split("\n"), 1):
            if not files.is_utf8_name(line):
                self.problems.append(f"{path}:{number}: this line is not UTF-8, and is left out")
        # Private spans go before the text is cut into sections, since one can cross a heading.
        public = PRIVATE_SPAN.sub(_drop_if_closed, text)
        readable = "\n".join(map(_readable_part, public.split("\n")))
        return NoteFile(path, PRIVATE_SPAN.sub(_drop_if_closed, printable(readable)), modified_at)

    def within_limit(self, file: NoteFile, sections: list[Section]) -> list[Section]:
        """Return a file's sections or, if it has more than MAX_NOTES, report that and return none."""
        if len(sections) > MAX_NOTES:
            self.problems.append(f"{file.path}: more than the limit of {MAX_NOTES:,} sections")
            return []
        return sections


def find_ignoring_case(folder: Path, name: str) -> Path:
    """Return the path of `name` in a folder, in whatever letter case it exists."""
    if not (folder / name).exists():
        with suppress(OSError):
            for path in folder.iterdir():
                if path.name.lower() == name.lower():
                    return path
    return folder / name


def _readable_part(line: str) -> str:
    """Blank a line that is not UTF-8. A heading keeps its valid start, or its section would join the one before."""
    if files.is_utf8_name(line):
        return line
    if HEADING.match(line):
        return files.SURROGATE.split(line)[0]
    return ""


def _drop_if_closed(span: re.Match[str]) -> str:
    """Return the replacement for a private span. A `<private>` that is never closed is ordinary text, and stays."""
    closing_tag = span[1]
    return "" if closing_tag else span[0]


def split_sections(text: str) -> list[Section]:
    """Cut Markdown at each `#` and `##` heading outside code. The text before the first has no heading."""
    from markdown_it import MarkdownIt  # every command loads this module, and only an import needs that

    lines = text.split("\n")
    tokens = MarkdownIt().disable(["inline", "lheading"]).parse(text)
    sections = []
    heading = ""
    start = 0
    for token, following in pairwise(tokens):
        is_heading = token.type == "heading_open" and token.tag in SECTION_TAGS
        if is_heading and token.level == 0 and token.map:
            heading_start, heading_end = token.map
            sections.append(_section(heading, lines[start:heading_start]))
            heading = following.content
            start = heading_end
    sections.append(_section(heading, lines[start:]))
    return [section for section in sections if section.heading or section.body]


def _section(heading: str, lines: list[str]) -> Section:
    return Section(heading, "\n".join(lines).strip())


def parse_fields(text: str) -> dict[str, str]:
    """Return the first value of each `name: value` line, by the name in lower case."""
    values: dict[str, str] = {}
    for name, value in FIELD.findall(text):
        values.setdefault(name.lower(), value.strip())
    return values


def split_heading(text: str) -> Section:
    """Split a text into the heading that it opens with, if any, and the rest."""
    text = text.strip()
    first, _, rest = text.partition("\n")
    if HEADING.match(first):
        return Section(first.lstrip("#").strip(), rest.strip())
    return Section("", text)
