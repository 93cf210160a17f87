"""Claude Code's auto memory: `projects/<slug>/memory/`, with a MEMORY.md and a file for each topic."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from capture.agents.claude import messages
from capture.ingest import transcript_files
from capture.transcripts.notes import (
    Note,
    NoteFile,
    NoteReader,
    StoredPrompt,
    StoredSession,
    find_ignoring_case,
    split_heading,
    split_sections,
)
from capture.transcripts.reader import as_dict, as_text
from memories import exclusions
from memories.importers.observation_rows import Row, row_time
from memories.importers.observations import SourceDatabase
from memories.projects import resolver
from memories.text import frontmatter
from memories.text.timestamps import parse_time

# JOINED: The prompts in claude-mem's database. Columns have been renamed, and the oldest stores keep only a first
# JOINED: prompt.

OBSERVER_PROJECT = "observer-sessions"  # where its note-taker runs
NO_WORDS = "[media prompt]"
AGENT_BY_PLATFORM = {"": "claude", "claude-code": "claude"}


def claude_mem_sessions(store: SourceDatabase) -> Iterator[StoredSession]:
    # Newer stores name a session by its row, since two agents' ids may be the same.
    by_row: dict[object, list[Row]] = defaultdict(list)
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in store.rows("user_prompts"):
        if row.get("session_db_id"):
            by_row[row["session_db_id"]].append(row)
        else:
            by_key[_session_key(row)].append(row)
    for session in store.rows("sdk_sessions"):
        key = _session_key(session)
        rows = by_row[session.get("id")] + by_key.pop(key, [])
        prompts = _prompts(session, rows)
        if key and prompts and session.get("project") != OBSERVER_PROJECT:
            yield StoredSession(_agent(session), key, session, prompts)


def _prompts(session: Row, rows: list[Row]) -> list[StoredPrompt]:
    """`rows` has the newest first, and the result the oldest."""
    started = row_time(session, "started_at")
    prompts = []
    for row in reversed(rows):
        at = row_time(row, "created_at") or started
        prompts.append(StoredPrompt(_typed(row.get("prompt_text")), at))
    if not rows:
        prompts.append(StoredPrompt(_typed(session.get("user_prompt")), started))
    return [prompt for prompt in prompts if prompt.text]


def _session_key(row: Row) -> str:
    return str(row.get("content_session_id") or row.get("claude_session_id") or "")


def _agent(session: Row) -> str:
    platform = as_text(session.get("platform_source")).strip().lower()
    return AGENT_BY_PLATFORM.get(platform, platform)


def _typed(stored: object) -> str:
    """What the user typed. claude-mem's hook also records what Claude Code says in the user's name."""
    words = messages.typed_text(as_text(stored)).strip()
    first_word, _, _ = words.partition(" ")
    if first_word in messages.HOUSEKEEPING_COMMANDS or words == NO_WORDS:
        return ""
    return words


FOLDER = "memory"
INDEX = "MEMORY.md"
SLUG = re.compile(r"-|[A-Za-z]--")  # how one begins: with the root, or a Windows drive
NOT_IN_A_SLUG = re.compile("[^A-Za-z0-9]")
LAST_BASIC_CHARACTER = "\uffff"
SLUG_CHARS = 200  # a longer one is cut here, and given a hash
MAX_TRANSCRIPTS = 20  # that are asked where they were recorded
MAX_TITLE_CHARS = 200
TYPES = {"feedback": "decision"}
# A line that opens with a file: "- [Title](file.md) — blurb", "- See `file.md` for ..." or "| file.md | ... |".
POINTER = re.compile(
    r"[\s*+|>`\d.-]{0,12}?(?:see:? )?[*`]{0,3}"
    r"(?:\[.{0,300}?\]\(<?(?P<link>[^)>#]{1,300})[^)]{0,300}\)|(?P<name>\w[\w./-]{0,300}\.md)\b)(?P<blurb>.*)",
    re.IGNORECASE,
)
# A `name: value` line, or the start of a block, with the lines that are indented further.
FIELD = re.compile(
    r"^(?P<indent>[ \t]*)(?P<name>\w+):[ \t]*(?:[>|][+-]?(?=\n)|(?=\S))(?P<value>.*(?:\n(?P=indent)[ \t]+\S.*)*)",
    re.MULTILINE,
)
QUOTED = re.compile(r"""\A(["'])(.*)\1\Z""")
EMPTY_HEADING = re.compile(r"^#{3,6} .*\n*(?=^#{3} |\Z)", re.MULTILINE)
FILE_HEADING = re.compile(r"(?:.*\W)?memory(?:\.md| index)?|memory [-–—:].*", re.IGNORECASE)


class NoteFolders(NamedTuple):
    """As in `Note`."""

    folders: tuple[str, ...] = ()
    related: tuple[str, ...] = ()


class ClaudeNotes(NoteReader):
    @staticmethod
    def folders(path: Path) -> list[Path]:
        candidates = [path, path / FOLDER]
        candidates += path.glob(f"*/{FOLDER}")
        candidates += path.glob(f"projects/*/{FOLDER}")
        return sorted(folder for folder in candidates if _slug_of(folder) and folder.is_dir())

    @staticmethod
    def could_read(folder: Path) -> bool:
        """The setting autoMemoryDirectory can put it anywhere."""
        if find_ignoring_case(folder, INDEX).is_file():
            return True
        return folder.name == FOLDER and any(folder.glob("*.[mM][dD]"))

    def notes(self, folder: Path) -> Iterator[Note]:
        pages = {page.path: page for page in self.pages(folder)}
        if not pages:
            return
        index = pages.pop(find_ignoring_case(folder, INDEX), None)
        blurbs: dict[Path, str] = {}
        found: list[Note] = []
        if index:
            rest, blurbs = _without_pointers(index, set(pages))
            found += self._written_in_index(index, rest)
        for page in pages.values():
            found.append(_topic(page, blurbs.get(page.path, "")))
        whereabouts = _note_folders(folder)
        for note in found:
            yield replace(note, folders=whereabouts.folders, related=whereabouts.related)

    def _written_in_index(self, index: NoteFile, text: str) -> Iterator[Note]:
        for section in self.within_limit(index, split_sections(text)):
            body = EMPTY_HEADING.sub("", section.body).strip()
            if not re.search(r"\w", body):
                continue
            title = section.heading
            if FILE_HEADING.fullmatch(title[:MAX_TITLE_CHARS]):  # it names the file, and says nothing of the note
                title = ""
            yield Note(index.path, part=section.heading, title=title, text=body, at=index.modified_at)


def _without_pointers(index: NoteFile, topics: set[Path]) -> tuple[str, dict[Path, str]]:
    """The index without the lines that only lead to a topic file, and what those lines say of each topic."""
    kept = []
    blurbs = {}
    by_name = {str(topic).lower(): topic for topic in topics}
    for line in index.text.split("\n"):
        pointer = POINTER.match(line)
        if pointer:
            name = unquote(pointer["link"] or pointer["name"])
            target = by_name.get(str(index.path.parent / name).lower())
            if target:
                blurbs[target] = pointer["blurb"].strip(" \t*`|:-–—")
                continue
        kept.append(line)
    return "\n".join(kept), blurbs


def _topic(page: NoteFile, blurb: str) -> Note:
    head, body = _frontmatter(page.text)
    name = head.get("name", "")
    description = head.get("description", "")
    kind = head.get("type", "")
    opening = split_heading(body)
    title = _title(name, description, opening.heading, page.path)
    subtitle = description or blurb
    if description == title:
        subtitle = ""
    tags = [tag for tag in (kind, name) if tag and tag != title]
    has_content = bool(body or description)
    if opening.heading == title:
        body = opening.body
    return Note(
        page.path,
        part="",
        title=title if has_content else "",
        text=body,
        at=parse_time(head.get("modified")) or page.modified_at,
        subtitle=subtitle,
        type=TYPES.get(kind.lower(), "discovery"),
        tags=tuple(tags),
        session=head.get("originsessionid", ""),
    )


def _title(name: str, description: str, heading: str, path: Path) -> str:
    """A name of one word is only a file name, and is the last resort."""
    if len(name.split()) > 1:
        return name
    if 0 < len(description) <= MAX_TITLE_CHARS:
        return description
    if heading:
        return heading
    return re.sub("[-_]", " ", name or path.stem).capitalize()


def _frontmatter(text: str) -> tuple[dict[str, str], str]:
    """Its scalar fields by their names in lower case, those under `metadata` included, and the body.

    It is often no valid YAML, as with a colon in a description, or YAML would cut a value at a `#`.
    """
    text = text.lstrip()
    closing = frontmatter.OPENING.match(text) and frontmatter.CLOSING.search(text, 1)
    if not closing:
        return {}, text.strip()
    head = _yaml_fields(text)
    for field in FIELD.finditer(text, 0, closing.start()):
        name = field["name"].lower()
        written = " ".join(field["value"].split())
        if name not in head or written.startswith(f"{head[name]} #"):
            head[name] = QUOTED.sub(r"\2", written)
    return head, text[closing.end() :].strip()


def _yaml_fields(text: str) -> dict[str, str]:
    try:
        data = frontmatter.parse_document(text).data
    except frontmatter.UnreadableDocument:
        return {}
    head = {}
    for name, value in (as_dict(data.get("metadata")) | data).items():
        if isinstance(value, str | int | float):
            head[str(name).lower()] = str(value).strip()
    return head


def _slug_of(folder: Path) -> str:
    """Of the project that a memory folder is in. Empty for any other folder."""
    name = folder.parent.name
    if folder.name == FOLDER and SLUG.match(name):
        return name
    return ""


def _slug(path: Path | str) -> str:
    return NOT_IN_A_SLUG.sub(_dashes, str(path))


def _dashes(character: re.Match[str]) -> str:
    """JavaScript counts a character outside the basic plane as two."""
    return "--" if character[0] > LAST_BASIC_CHARACTER else "-"


def _fits(path: Path, slug: str) -> bool:
    own = _slug(path)
    if len(own) > SLUG_CHARS:
        return slug.startswith(own[:SLUG_CHARS])
    return own == slug


def _note_folders(folder: Path) -> NoteFolders:
    """If the slug fits no path or several, it stands in for the note's folder."""
    slug = _slug_of(folder)
    if not slug:
        return NoteFolders()
    paths = sorted(map(str, _paths_fitting(slug, folder.parent)))
    if len(paths) == 1:
        return NoteFolders(folders=tuple(paths))
    return NoteFolders(folders=(slug,), related=(*paths, *_excluded_above(slug)))


def _paths_fitting(slug: str, project: Path) -> set[Path]:
    """A slug cannot be turned back into a path, so paths are tried against it, from the surest source on."""
    recorded = {path for path in _recorded_in(project) if _fits(path, slug)}
    if recorded:
        return recorded
    on_disk = {path.resolve() for path in _on_disk(Path("/"), slug)}
    if on_disk:
        return on_disk
    known = [checkout.root for checkout in resolver.all_checkouts()]
    return {path for path in known if _fits(path, slug)}


def _excluded_above(slug: str) -> Iterator[str]:
    for entry in exclusions.current_exclusions():
        for folder in entry.folders:
            if f"{slug}-".startswith(f"{_slug(folder)}-"):
                yield folder


def _recorded_in(project: Path) -> Iterator[Path]:
    """The folders that its transcripts were recorded in, and those above them."""
    for transcript in islice(project.glob("*.jsonl"), MAX_TRANSCRIPTS):
        try:
            header = transcript_files.read_header(transcript)
        except OSError:
            continue
        if header:
            cwd = Path(header.cwd)
            yield cwd
            yield from cwd.parents


def _on_disk(folder: Path, slug: str) -> Iterator[Path]:
    if _fits(folder, slug):
        yield folder
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in names:
        child = os.path.join(folder, name)
        start = f"{_slug(child)}-"[:SLUG_CHARS]
        if f"{slug}-".startswith(start) and os.path.isdir(child):
            yield from _on_disk(Path(child), slug)
