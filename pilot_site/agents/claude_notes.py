"""Claude Code's auto memory: `projects/<slug>/memory/`, with a MEMORY.md and a file for each topic."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from capture import past
from capture.transcripts.reader import mapping
from knowledge import frontmatter
from memories import kept_out
from memories.models import Checkout
from memories.text import parse_time
from pilot_site.agents.notes import Note, NoteReader, Page, fields, sections, titled

FOLDER = "memory"
INDEX = "MEMORY.md"
SLUG = re.compile(r"-|[A-Za-z]--")  # how one begins: with the root, or a Windows drive
SLUG_CHARS = 200  # a longer one is cut here, and given a hash
MAX_TRANSCRIPTS = 20  # that are asked where they were recorded
MAX_TITLE_CHARS = 200
TYPES = {"feedback": "decision"}
# A line that opens with a file: "- [Title](file.md) — hook", "- See `file.md` for ..." or "| file.md | ... |".
POINTER = re.compile(
    r"[\s*+|>`\d.-]{0,12}?(?:see:? )?[*`]{0,3}"
    r"(?:\[.{0,300}?\]\(<?(?P<link>[^)>#]{1,300})[^)]{0,300}\)|(?P<name>\w[\w./-]{0,300}\.md)\b)(?P<hook>.*)",
    re.IGNORECASE,
)
EMPTY_HEADING = re.compile(r"^#{3,6} .*\n*(?=^#{3} |\Z)", re.MULTILINE)
FILE_HEADING = re.compile(r"(?:.*\W)?memory(?:\.md| index)?|memory [-–—:].*", re.IGNORECASE)


class ClaudeNotes(NoteReader):
    @staticmethod
    def folders(path: Path) -> list[Path]:
        candidates = [path, path / FOLDER, *path.glob(f"*/{FOLDER}"), *path.glob(f"projects/*/{FOLDER}")]
        return sorted(folder for folder in candidates if _slug_of(folder) and folder.is_dir())

    @staticmethod
    def could_read(folder: Path) -> bool:
        """The setting autoMemoryDirectory can put it anywhere."""
        return (folder / INDEX).is_file() or (folder.name == FOLDER and any(folder.glob("*.md")))

    def notes(self, folder: Path) -> Iterator[Note]:
        pages = {page.path: page for page in self.pages(folder)}
        if not pages:
            return
        index = pages.pop(folder / INDEX, None)
        hooks: dict[Path, str] = {}
        found: list[Note] = []
        if index:
            rest, hooks = _without_pointers(index, set(pages))
            found += self._written_in_index(index, rest)
        found += [_topic(page, hooks.get(page.path, "")) for page in pages.values()]
        folders, related = _whereabouts(folder)
        for note in found:
            yield replace(note, folders=folders, related=related)

    def _written_in_index(self, index: Page, text: str) -> Iterator[Note]:
        for section in self.within_limit(index, sections(text)):
            body = EMPTY_HEADING.sub("", section.body).strip()
            if re.search(r"\w", body):
                is_telling = section.heading and not FILE_HEADING.fullmatch(section.heading[:MAX_TITLE_CHARS])
                title = section.heading if is_telling else ""
                yield Note(index.path, section.heading, title, body, index.modified_at)


def _without_pointers(index: Page, topics: set[Path]) -> tuple[str, dict[Path, str]]:
    """The index without the lines that only lead to a topic file, and what those say of each."""
    kept, hooks = [], {}
    for line in index.text.split("\n"):
        pointer = POINTER.match(line)
        target = index.path.parent / unquote(pointer["link"] or pointer["name"]) if pointer else None
        if pointer and target and target in topics:
            hooks[target] = pointer["hook"].strip(" \t*`|:-–—")
        else:
            kept.append(line)
    return "\n".join(kept), hooks


def _topic(page: Page, hook: str) -> Note:
    head, body = _frontmatter(page.text)
    name, description, kind = head.get("name", ""), head.get("description", ""), head.get("type", "")
    opening = titled(body)
    if len(name.split()) > 1:
        title = name
    elif 0 < len(description) <= MAX_TITLE_CHARS:  # the name is only a file name
        title = description
    else:
        title = opening.heading or re.sub("[-_]", " ", name or page.path.stem).capitalize()
    return Note(
        page.path,
        part="",
        title=title if body or description else "",
        text=opening.body if opening.heading == title else body,
        at=parse_time(head.get("modified")) or page.modified_at,
        subtitle="" if description == title else description or hook,
        type=TYPES.get(kind, "discovery"),
        tags=tuple(tag for tag in (kind, name) if tag and tag != title),
        session=head.get("originSessionId", ""),
    )


def _frontmatter(text: str) -> tuple[dict[str, str], str]:
    text = text.lstrip()
    try:
        document = frontmatter.parse(text)
    except frontmatter.Unreadable:  # most often a colon in a description, which Claude Code puts up with
        closing = frontmatter.CLOSING.search(text, 1)
        return (fields(text[: closing.start()]), text[closing.end() :].strip()) if closing else ({}, text)
    values = mapping(document.data.get("metadata")) | document.data
    head = {name: str(value).strip() for name, value in values.items() if isinstance(value, str | int | float)}
    return head, document.body.strip()


def _slug_of(folder: Path) -> str:
    return folder.parent.name if folder.name == FOLDER and SLUG.match(folder.parent.name) else ""


def _slug(path: Path | str) -> str:
    """JavaScript counts a character outside the basic plane as two."""
    return re.sub("[^A-Za-z0-9]", lambda letter: "--" if letter[0] > "\uffff" else "-", str(path))


def _fits(path: Path, slug: str) -> bool:
    own = _slug(path)
    return own == slug or (len(own) > SLUG_CHARS and own[:SLUG_CHARS] == slug[:SLUG_CHARS])


def _whereabouts(folder: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A note's `folders` and `related`. A slug cannot be turned back into a path, so paths are tried against it."""
    slug = _slug_of(folder)
    if not slug:
        return (), ()
    recorded = {path for path in _recorded_in(folder.parent) if _fits(path, slug)}
    known = {checkout.root for checkout in Checkout.objects.all() if _fits(checkout.root, slug)}
    candidates = recorded or {path.resolve() for path in _on_disk(Path("/"), slug)} or known
    paths = tuple(sorted(map(str, candidates)))
    if len(paths) == 1:
        return paths, ()
    kept = [path for entry in kept_out.entries() for path in entry.folders if f"{slug}-".startswith(f"{_slug(path)}-")]
    return (slug,), (*paths, *kept)


def _recorded_in(project: Path) -> Iterator[Path]:
    for transcript in islice(project.glob("*.jsonl"), MAX_TRANSCRIPTS):
        if header := past.header_of(transcript):
            yield Path(header.cwd)
            yield from Path(header.cwd).parents


def _on_disk(folder: Path, slug: str) -> Iterator[Path]:
    if _fits(folder, slug):
        yield folder
        return
    children = []
    with suppress(OSError):
        children = os.listdir(folder)
    for name in children:
        own = f"{_slug(os.path.join(folder, name))}-"
        if f"{slug}-".startswith(own[:SLUG_CHARS]) and os.path.isdir(folder / name):
            yield from _on_disk(folder / name, slug)
