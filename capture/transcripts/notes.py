"""What the readers of agents' own memory folders share. Models write those files, so nothing here trusts a shape."""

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
    path: Path
    part: str  # its identity within the file, which an edit of its text does not change
    title: str
    text: str
    at: datetime
    subtitle: str = ""
    type: str = "discovery"
    tags: tuple[str, ...] = ()
    session: str = ""
    folders: tuple[str, ...] = ()  # those that it is for, as far as it says; they need not be on this machine
    related: tuple[str, ...] = ()  # others that it may have been learned in


@dataclass(frozen=True)
class NoteFile:
    path: Path
    text: str
    modified_at: datetime


@dataclass(frozen=True)
class Section:
    heading: str
    body: str


class NoteReader(ABC):
    """Turns one agent's memory folders into notes. It only reads."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems

    @staticmethod
    @abstractmethod
    def folders(path: Path) -> list[Path]:
        """The memory folders at or below a folder that are certainly this agent's."""

    @staticmethod
    def could_read(folder: Path) -> bool:
        """Whether a folder that no agent is certain of looks like one of its own, kept elsewhere."""
        return False

    @abstractmethod
    def notes(self, folder: Path) -> Iterator[Note]: ...

    def pages(self, folder: Path) -> Iterator[NoteFile]:
        names = sorted(name for name, _ in files.walk_files(folder) if name.lower().endswith(".md"))
        if len(names) > MAX_FILES:
            self.problems.append(f"{folder}: more than the limit of {MAX_FILES:,} files")
            return
        for name in names:
            page = self.page(folder / name)
            if page:
                yield page

    def page(self, path: Path) -> NoteFile | None:
        """None if it is not there, or cannot be read, which is reported."""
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
        # Before it is cut into sections, since a private span can cross a heading.
        public = PRIVATE_SPAN.sub(_unless_closed, text)
        readable = "\n".join(map(_readable_part, public.split("\n")))
        return NoteFile(path, PRIVATE_SPAN.sub(_unless_closed, printable(readable)), modified_at)

    def within_limit(self, page: NoteFile, found: list[Section]) -> list[Section]:
        if len(found) > MAX_NOTES:
            self.problems.append(f"{page.path}: more than the limit of {MAX_NOTES:,} sections")
            return []
        return found


def find_ignoring_case(folder: Path, name: str) -> Path:
    """The file or folder of that name, in whatever letter case it was written."""
    if not (folder / name).exists():
        with suppress(OSError):
            for path in folder.iterdir():
                if path.name.lower() == name.lower():
                    return path
    return folder / name


def _readable_part(line: str) -> str:
    """A damaged heading keeps its start, or its section would become part of the one before."""
    if files.is_utf8_name(line):
        return line
    if HEADING.match(line):
        return files.SURROGATE.split(line)[0]
    return ""


def _unless_closed(span: re.Match[str]) -> str:
    """A `<private>` that is never closed is ordinary text."""
    closing_tag = span[1]
    if closing_tag:
        return ""
    return span[0]


def split_sections(text: str) -> list[Section]:
    """Cut at each `#` and `##` heading outside code. What comes before the first has no heading."""
    from markdown_it import MarkdownIt  # every command loads this module, and only an import needs that

    lines = text.split("\n")
    tokens = MarkdownIt().disable(["inline", "lheading"]).parse(text)
    found = []
    heading = ""
    start = 0
    for token, following in pairwise(tokens):
        is_heading = token.type == "heading_open" and token.tag in SECTION_TAGS
        if is_heading and token.level == 0 and token.map:
            heading_start, heading_end = token.map
            found.append(_section(heading, lines[start:heading_start]))
            heading = following.content
            start = heading_end
    found.append(_section(heading, lines[start:]))
    return [section for section in found if section.heading or section.body]


def _section(heading: str, lines: list[str]) -> Section:
    return Section(heading, "\n".join(lines).strip())


def parse_fields(text: str) -> dict[str, str]:
    """The first value of each `name: value` line, by the name in lower case."""
    values: dict[str, str] = {}
    for name, value in FIELD.findall(text):
        values.setdefault(name.lower(), value.strip())
    return values


def split_heading(text: str) -> Section:
    """A text's opening heading, if it has one, and the rest."""
    text = text.strip()
    first, _, rest = text.partition("\n")
    if HEADING.match(first):
        return Section(first.lstrip("#").strip(), rest.strip())
    return Section("", text)


# JOINED: What another memory tool has kept of an agent's sessions.


@dataclass(frozen=True)
class StoredPrompt:
    text: str
    at: datetime | None


@dataclass(frozen=True)
class StoredSession:
    agent: str
    key: str  # the agent's own id for it
    row: Row  # the store's own, by which its project is found
    prompts: list[StoredPrompt]  # oldest first
