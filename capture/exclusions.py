"""Whether something that an agent did touches a folder which the user keeps out.

This is decided on the raw event, its input and its output, before anything is filtered or shortened.
"""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from capture.events.factory import Event, RawEvent
from memories import exclusions
from memories.git import repos
from memories.lib import caches
from memories.lib.errors import Excluded
from memories.projects import identity, resolver

MAX_WORDS = 100_000  # different ones in one event; with more, it counts as touching the folder
MAX_FOLDERS = 50  # that a command's relative paths are tried in
MAX_MATCHES = 1000  # of one glob
CACHED_REPOSITORIES = 256

PATH_CHARACTER = r"[\w@./+~-]"
HOME = re.compile(r"\$(?:HOME\b|\{HOME\})")
VARIABLE_FOLDER = re.compile(r"(?:\$\w+|\$\{\w+\}|\$\(pwd\))(?=/)")
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
REMOVAL = re.compile(r"\brm(?: -\w+)+")  # it recurses, but prints nothing
ROOT_FOLDER = re.compile(r"\b(?:cd|du|find|ls|tree)(?: -\w+)* /(?!\S)|(?<!\S)/ *(?:$|[|;&]|\d?>| --)", re.MULTILINE)
COMMENT_OPENERS = ("/*", "/**")
ESCAPED_BREAK = re.compile(r"\\[nrt]")  # in a script's strings
QUOTING = re.compile(r"""["'\\]""")
NOT_OF_THE_PATH = re.compile(r"^(?:-[A-Za-z](?=[/.~])|@)|(?<=\w)\.$")  # as in -I../lib, @file, or a sentence's end
GLOB = re.compile(r"(?<![^\s=(])(?=[^\s*?\[]{0,4096}+(?:\*|[?\[][^\s/]{0,255}/))[^\s;|&)]++")
WILDCARD = re.compile(r"[*?\[]")
RECURSION = re.compile(
    r"(?<![\w./-])(?:rg|ag|ack|fd|fdfind|find|tree|du|tar|rsync|rgrep|git grep)(?![\w./-])"
    r"|\s-[A-Za-z]{0,4}[rR][A-Za-z]{0,4}\b|(?i:recurs)|\b(?:walk|r?glob)\(|/\.\.\."
)
# These print what is in files without saying which.
NAMELESS_OUTPUT = re.compile(
    r"grep\b[^|;&\n]{0,500}\s-[A-Za-z]{0,5}h|\brg\b[^|;&\n]{0,500}\s-[A-Za-z]{0,5}I|--no-filename"
    r"|(?:\bxargs|-exec)\b[^|;&\n]{0,100}\b(?:cat|head|tail|sed|awk|jq)\b"
)


class PathScope(NamedTuple):
    """How far an event reaches. It is carried from a call to its output."""

    folders: tuple[str, ...] = ()  # in which its relative paths may lie
    is_search: bool = False  # it recurses or uses a glob above a kept-out folder, so its output may be from there
    is_excluded: bool = False


def event_path_scope(raw: RawEvent, cwd: str, open_calls: PathScope) -> PathScope:
    """`open_calls` is the reach of the calls that still wait for their output."""
    entries = exclusions.current_exclusions()
    if not entries:
        return PathScope()
    written = HOME.sub("~", "\n".join(raw.requests))
    request = _plain(written)
    output = _plain("\n".join(raw.outputs))
    word_pattern = _word_pattern(entries)
    named = _words(word_pattern, request)
    output_words = _words(word_pattern, output)
    shown = [word for word in output_words if "/" in word]
    if len(named) + len(shown) > MAX_WORDS:
        return PathScope(is_excluded=True)

    recurses = raw.is_search or bool(RECURSION.search(REMOVAL.sub("", request)))
    if "/" in named and not (recurses and ROOT_FOLDER.search(request)):  # a division, or a separator
        named.remove("/")
    folders = _folders_named([raw.folder or cwd, *open_calls.folders], named)
    globs = list(_paths(folders, _glob_patterns(written)))
    searched = [os.path.dirname(WILDCARD.split(pattern)[0]) for pattern in globs]
    if recurses:
        searched += folders
    is_search = any(map(exclusions.has_excluded_subfolder, searched))

    # Naming the folder in a request is enough. An output must name something inside it, or every `ls` would count.
    places = {raw.folder, *_paths(folders, named)}
    for path in [*_paths(folders, shown), *_matches(globs)]:
        places.add(os.path.dirname(os.path.realpath(path)))
    if is_search or open_calls.is_search:  # `tree` and `ls -R` give a folder's name, and then what is in it
        places.update(_paths(folders, output_words[:MAX_WORDS]))
    may_quote_it = is_search and bool(NAMELESS_OUTPUT.search(request))
    if may_quote_it or _any_is_excluded(places):
        return PathScope(is_excluded=True)
    return PathScope(tuple(folders), is_search or open_calls.is_search)


def without_output(event: Event) -> Event:
    if event.kind not in ("command", "read"):
        return event
    lines = event.text.split("\n")
    return replace(event, text="\n".join(lines[: event.command_lines]))


def _plain(text: str) -> str:
    """With paths as they would be spelled without a shell."""
    text = HOME.sub("~", COLOUR.sub("", text))
    text = VARIABLE_FOLDER.sub(".", text)
    text = ESCAPED_BREAK.sub(" ", text)
    text = QUOTING.sub("", text)
    return text.replace("\0", " ").encode(errors="replace").decode()


def _glob_patterns(request: str) -> list[str]:
    """A loop's variable may be any folder, so it counts as a wildcard."""
    with_wildcards = _plain(VARIABLE_FOLDER.sub("*", request))
    patterns = dict.fromkeys(GLOB.findall(with_wildcards))
    return [pattern for pattern in patterns if pattern not in COMMENT_OPENERS]


def _word_pattern(entries: list[exclusions.Exclusion]) -> re.Pattern[str]:
    """What may be a path. A kept-out folder's own name is one word, whatever spaces or marks are in it."""
    odd_names: set[str] = set()
    for entry in entries:
        for folder in entry.folders:
            for form in ("NFC", "NFD"):
                names = unicodedata.normalize(form, folder).split("/")
                odd_names.update(name for name in names if re.sub(PATH_CHARACTER, "", name))
    pieces = [re.escape(name) for name in sorted(odd_names, key=len, reverse=True)]
    return re.compile(f"(?:{'|'.join([*pieces, PATH_CHARACTER])})++", re.IGNORECASE)


def _words(pattern: re.Pattern[str], text: str) -> list[str]:
    words = dict.fromkeys(pattern.findall(text))
    return [NOT_OF_THE_PATH.sub("", word) for word in words if len(word) <= resolver.MAX_PATH_CHARS]


def _folders_named(start: list[str], words: list[str]) -> list[str]:
    """The folders that a command may have gone to, as with `cd ..` or `git -C`, after those that it began in."""
    folders = list(dict.fromkeys(filter(os.path.isabs, start)))
    for word in words:
        for path in list(_paths(folders, [word])):
            if len(folders) < MAX_FOLDERS and path not in folders and os.path.isdir(path):
                folders.append(path)
    return folders


def _paths(folders: list[str], words: Iterable[str]) -> Iterator[str]:
    for word in words:
        if word == "~" or word.startswith("~/"):
            word = os.path.expanduser(word)
        if os.path.isabs(word):
            yield os.path.normpath(word)
            continue
        for folder in folders:
            yield os.path.normpath(os.path.join(folder, word))


def _matches(globs: list[str]) -> Iterator[str]:
    for pattern in globs:
        yield from islice(glob.iglob(pattern), MAX_MATCHES)


def _any_is_excluded(paths: set[str]) -> bool:
    entries = exclusions.current_exclusions()
    existing = set()
    for path in filter(os.path.isabs, paths):
        if any(entry.holds(path) for entry in entries):
            return True
        while not os.path.lexists(path):  # most words are no path at all, and come to the same few folders
            path = os.path.dirname(path)
        existing.add(path)
    for path in existing:
        real = Path(os.path.realpath(path))
        if exclusions.exclusion_for(real):
            return True
        repository = repos.repository_containing(real)
        if not repository:
            continue
        signature = identity.checkout_signature(repository.root, repository)
        if _is_excluded_clone(repository.root, signature, tuple(entries)):
            return True
    return False


@caches.memoize(CACHED_REPOSITORIES)
def _is_excluded_clone(root: Path, signature: str, entries: tuple[exclusions.Exclusion, ...]) -> bool:
    """It takes Git to recognise one that Pilot has not met. The last two arguments are only the cache's key."""
    try:
        resolver.refuse_if_excluded(str(root))
    except Excluded:
        return True
    return False
