"""What must never be stored: turns that touch an excluded folder, and turns whose prompt is wholly private.

Exclusion is decided on the raw event, its input and its output, before anything is filtered or shortened. Either kind
of turn is left out whole, with its subagents and later posts. `Session.private_spans` has a pair of Unix times for each
such turn. While the turn goes on, its end is None.
"""

import glob
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from django.dispatch import Signal

from capture.events.factory import Event, RawEvent
from capture.evidence import erasure_log
from capture.evidence.erasure_log import Erasure
from capture.models import Evidence, Session, Transcript
from capture.registry import READERS
from capture.transcripts import stream
from memories import exclusions
from memories.git import repos
from memories.lib import caches
from memories.lib.errors import Excluded
from memories.models import Source
from memories.projects import identity, resolver
from memories.text.timestamps import parse_time

MAX_WORDS = 100_000  # different ones in one event; with more, it counts as touching the folder
MAX_FOLDERS = 50  # that a command's relative paths are tried in
MAX_MATCHES = 1000  # of one glob
CACHED_REPOSITORIES = 256
NEVER = datetime(9000, 1, 1, tzinfo=UTC)  # the end of a turn that goes on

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

logger = logging.getLogger(__name__)
private_evidence_erased = Signal()  # evidence of a private turn had been stored, and is gone now


class PathScope(NamedTuple):
    """Which folders an event may have touched. It is carried from a call to its output."""

    folders: tuple[str, ...] = ()  # in which its relative paths may lie
    is_search: bool = False  # it recurses or uses a glob above an excluded folder, so its output may be from there
    is_excluded: bool = False


def event_path_scope(raw: RawEvent, cwd: str, open_calls: PathScope) -> PathScope:
    """Work out whether an event touches an excluded folder. `open_calls` is the scope of calls that await output."""
    excluded = exclusions.current_exclusions()
    if not excluded:
        return PathScope()
    written = HOME.sub("~", "\n".join(raw.requests))
    request = _unquoted(written)
    word_pattern = _word_pattern(excluded)
    request_words = _path_words(word_pattern, request)
    output_words = _path_words(word_pattern, _unquoted("\n".join(raw.outputs)))
    output_paths = [word for word in output_words if "/" in word]
    if len(request_words) + len(output_paths) > MAX_WORDS:
        return PathScope(is_excluded=True)

    recurses = raw.is_search or bool(RECURSION.search(REMOVAL.sub("", request)))
    if "/" in request_words and not (recurses and ROOT_FOLDER.search(request)):  # a division, or a separator
        request_words.remove("/")
    folders = _folders_named([raw.folder or cwd, *open_calls.folders], request_words)
    globs = list(_possible_paths(folders, _glob_patterns(written)))
    searched = [os.path.dirname(WILDCARD.split(pattern)[0]) for pattern in globs]
    if recurses:
        searched += folders
    is_search = any(map(exclusions.has_excluded_subfolder, searched))

    # Naming the folder in a request is enough. An output must name something inside it, or every `ls` would count.
    touched = {raw.folder, *_possible_paths(folders, request_words)}
    listed = list(_possible_paths(folders, output_paths))
    for pattern in globs:
        listed += islice(glob.iglob(pattern), MAX_MATCHES)
    touched.update(os.path.dirname(os.path.realpath(path)) for path in listed)
    if is_search or open_calls.is_search:  # `tree` and `ls -R` give a folder's name, and then what is in it
        touched.update(_possible_paths(folders, output_words[:MAX_WORDS]))
    may_quote_excluded = is_search and bool(NAMELESS_OUTPUT.search(request))
    if may_quote_excluded or _any_is_excluded(touched):
        return PathScope(is_excluded=True)
    return PathScope(tuple(folders), is_search or open_calls.is_search)


def without_output(event: Event) -> Event:
    if event.kind not in ("command", "read"):
        return event
    lines = event.text.split("\n")
    return replace(event, text="\n".join(lines[: event.command_lines]))


def _unquoted(text: str) -> str:
    """Return a text with its paths as they would be written without a shell's quotes, variables and colours."""
    text = HOME.sub("~", COLOUR.sub("", text))
    text = VARIABLE_FOLDER.sub(".", text)
    text = ESCAPED_BREAK.sub(" ", text)
    text = QUOTING.sub("", text)
    return text.replace("\0", " ").encode(errors="replace").decode()


def _glob_patterns(request: str) -> list[str]:
    """Return the globs in a request. A loop's variable may be any folder, so it counts as a wildcard."""
    with_wildcards = _unquoted(VARIABLE_FOLDER.sub("*", request))
    patterns = dict.fromkeys(GLOB.findall(with_wildcards))
    return [pattern for pattern in patterns if pattern not in COMMENT_OPENERS]


def _word_pattern(excluded: list[exclusions.Exclusion]) -> re.Pattern[str]:
    """Return a pattern for what may be a path. An excluded folder's name is one word, whatever marks are in it."""
    odd_names: set[str] = set()
    for exclusion in excluded:
        for folder in exclusion.folders:
            for form in ("NFC", "NFD"):
                names = unicodedata.normalize(form, folder).split("/")
                odd_names.update(name for name in names if re.sub(PATH_CHARACTER, "", name))
    pieces = [re.escape(name) for name in sorted(odd_names, key=len, reverse=True)]
    return re.compile(f"(?:{'|'.join([*pieces, PATH_CHARACTER])})++", re.IGNORECASE)


def _path_words(pattern: re.Pattern[str], text: str) -> list[str]:
    words = dict.fromkeys(pattern.findall(text))
    return [NOT_OF_THE_PATH.sub("", word) for word in words if len(word) <= resolver.MAX_PATH_CHARS]


def _folders_named(start: list[str], words: list[str]) -> list[str]:
    """Return the folders that a command began in, and then those it may have gone to, as with `cd ..` or `git -C`."""
    folders = list(dict.fromkeys(filter(os.path.isabs, start)))
    for word in words:
        for path in list(_possible_paths(folders, [word])):
            if len(folders) < MAX_FOLDERS and path not in folders and os.path.isdir(path):
                folders.append(path)
    return folders


def _possible_paths(folders: list[str], words: Iterable[str]) -> Iterator[str]:
    for word in words:
        if word == "~" or word.startswith("~/"):
            word = os.path.expanduser(word)
        if os.path.isabs(word):
            yield os.path.normpath(word)
            continue
        for folder in folders:
            yield os.path.normpath(os.path.join(folder, word))


def _any_is_excluded(paths: set[str]) -> bool:
    excluded = exclusions.current_exclusions()
    existing = set()
    for path in filter(os.path.isabs, paths):
        if any(exclusion.contains(path) for exclusion in excluded):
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
        if _is_excluded_clone(repository.root, signature, tuple(excluded)):
            return True
    return False


@caches.memoize(CACHED_REPOSITORIES)
def _is_excluded_clone(root: Path, signature: str, excluded: tuple[exclusions.Exclusion, ...]) -> bool:
    """Ask Git whether a repository is a clone of an excluded one. The last two arguments are only the cache's key."""
    try:
        resolver.refuse_if_excluded(str(root))
    except Excluded:
        return True
    return False


def set_turn_privacy(session: Session, is_private: bool, at: datetime) -> None:
    """Record that a private turn has begun or ended. The caller saves the session."""
    moment = at.timestamp()
    spans = session.private_spans
    if is_private:
        is_known = any(start == moment for start, _ in spans)  # as when a transcript is read again
        if not is_known and not is_in_private_turn(session):
            spans.append([moment, None])
    elif is_in_private_turn(session):
        start, _ = spans[-1]
        if moment >= start:
            spans[-1] = [start, moment]


def is_in_private_turn(session: Session) -> bool:
    if not session.private_spans:
        return False
    _, end = session.private_spans[-1]
    return end is None


def was_private_at(session: Session, at: datetime) -> bool:
    moment = at.timestamp()
    for start, end in session.private_spans:
        has_ended = end is not None and end <= moment
        if start <= moment and not has_ended:
            return True
    return False


def end_of_turn(rows: Iterable[Evidence], at: datetime) -> datetime:
    """Return the time of the first prompt after `at`, or NEVER."""
    prompts = [row.at for row in rows if row.kind == Evidence.Kind.PROMPT and row.at > at]
    return min(prompts, default=NEVER)


def erase_rest_of_turn(session: Session, at: datetime) -> None:
    """Erase a turn from the moment when a subagent touched an excluded folder.

    The parent's transcript is read first, and will have repeated what the subagent reported.
    """
    end = end_of_turn(session.evidence.filter(at__gt=at).only("kind", "at", "session"), at)
    _make_private(session, at, end)
    if end == NEVER:
        for transcript in session.transcripts.all():
            transcript.state["private"] = True
            transcript.save(update_fields=["state"])


def review_private_turns(transcript: Transcript) -> None:
    """Erase what an earlier release kept of this transcript's private turns, and note the provider that it shows."""
    reader = READERS[transcript.session.agent](transcript.state)
    path = reader.locate(Path(transcript.path))
    for entry in stream.read_last_entries(path):
        reader.note_provider(entry)
    try:
        turns = _private_turns_in(transcript, path)
    except OSError:  # it is gone
        turns = []
    except Exception:  # one transcript in a new shape must not hold up every session behind it
        logger.exception("Could not review a transcript")
        turns = []
    transcript.session.refresh_from_db(fields=["private_spans"])
    for start, end in turns:
        _make_private(transcript.session, start, end)
        if end == NEVER:
            transcript.state["private"] = True
    transcript.needs_review = False
    transcript.save(update_fields=["state", "needs_review"])


def _private_turns_in(transcript: Transcript, path: Path) -> list[tuple[datetime, datetime]]:
    """Return the start and end of each private turn in the part of a transcript that has been read."""
    if not stream.has_private_tag(path):
        return []
    reader = READERS[transcript.session.agent]({})
    turns = []
    start = None
    latest = None
    for entry, offset in stream.read_entries(path):
        if offset > transcript.offset:
            break
        if isinstance(entry, stream.UnreadableLine):
            continue
        reader.read(entry, offset)
        latest = parse_time(entry.get("timestamp")) or latest
        if reader.state.get("private"):
            start = start or latest
        elif start and latest:
            turns.append((start, latest))
            start = None
    if start:  # the session may have gone on in another transcript
        turns.append((start, end_of_turn(transcript.session.evidence.all(), latest or start)))
    return turns


def _make_private(session: Session, start: datetime, end: datetime) -> None:
    """Record a private turn, and erase what is stored of it and what was learned from it."""
    if not was_private_at(session, start):
        span = [start.timestamp(), None if end == NEVER else end.timestamp()]
        session.private_spans = sorted([*session.private_spans, span], key=lambda span: span[0])
        session.save(update_fields=["private_spans"])

    excerpts = Source.objects.filter(memory__project=session.project_id, agent=session.agent, session=session.key)
    digests: set[int] = set()
    for rows in (session.evidence.all(), excerpts.exclude(excerpt=Source.ERASED)):
        of_the_turn = rows.filter(at__gte=start, at__lt=end).exclude(kind=Evidence.Kind.PROMPT, at=start)
        digests.update(of_the_turn.values_list("digest", flat=True))
    if digests:
        erasure = Erasure(digests=digests)
        erasure_log.erase_dependent_memories(session.project, erasure)
        erasure_log.record_erasure(session.project, erasure)
        private_evidence_erased.send(Session)
