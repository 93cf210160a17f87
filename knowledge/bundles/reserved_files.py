"""Keeps a bundle's index.md and log.md current. Whatever a person wrote in them stays."""

import logging
import posixpath
import re
from collections import defaultdict
from datetime import date
from functools import partial
from urllib.parse import quote

from knowledge.bundles.layout import Bundle
from knowledge.okf import spec
from memories.lib.errors import Refused
from memories.lib.files import decode_text, encode_like
from memories.text import diffs
from memories.text.strings import one_line

BEGIN_MARKER = "<!-- pilot:index begin (rewritten on each save) -->"
END_MARKER = "<!-- pilot:index end -->"
NEW_INDEX = f'---\nokf_version: "{spec.VERSION}"\n---\n'
NEW_LOG = "# Update log\n"
MAX_LABEL_CHARS = 200
DAY_HEADING = re.compile(r"^## \d{4}-\d\d-\d\d", re.MULTILINE)
LINK_SYNTAX = re.compile(r"([\\\[\]<>])")

logger = logging.getLogger(__name__)


def update_index_and_log(bundle: Bundle, event: str, path: str, title: str) -> None:
    """Record a save in both files. The concept is written by now, so a failure here is only logged."""
    link = _markdown_link(title, f"/{path}")
    update_index = partial(write_index, bundle)
    update_log = partial(_add_log_entry, bundle, f"* **{event}**: {link}")
    for update in (update_index, update_log):
        try:
            update()
        except (Refused, UnicodeDecodeError) as error:
            logger.warning("Left a reserved file as it was (%s)", type(error).__name__)


def write_index(bundle: Bundle, only_if_ours: bool = False) -> None:
    """Rewrite the part of index.md between Pilot's markers. A file without them gains it, unless `only_if_ours`."""
    content = bundle.read(spec.INDEX) or b""
    try:
        old = decode_text(content)
    except UnicodeDecodeError:
        logger.warning("Left an index as it was, since it is not UTF-8")
        return
    if only_if_ours and BEGIN_MARKER not in old:
        return
    newline = diffs.detect_newline(old)
    before, begin, rest = old.rpartition(BEGIN_MARKER)
    _, end, after = rest.partition(END_MARKER)
    if not (begin and end):  # a new part goes at the end
        before = (old or NEW_INDEX) + newline
        after = newline

    targets = spec.link_targets(diffs.cr_to_lf(before + after))
    linked_by_hand = {spec.resolve_link(target, spec.INDEX) for target in targets}
    our_part = [BEGIN_MARKER, *_index_lines(bundle, linked_by_hand), "", END_MARKER]

    new = before + newline.join(our_part) + after
    if new != old:
        bundle.write(spec.INDEX, encode_like(new, like=content))


def _index_lines(bundle: Bundle, left_out: set[str | None]) -> list[str]:
    """Return the index's lines: a heading for each folder, and an item for each of its concepts."""
    entries_by_folder = defaultdict(list)
    rows = bundle.rows().values_list("path", "title", "description")
    for path, title, description in sorted(rows):
        if path in left_out:
            continue
        entry = f"* {_markdown_link(title, path)}"
        if description:
            entry += f" - {_escape_label(description)}"
        entries_by_folder[posixpath.dirname(path)].append(entry)

    listing = []
    for folder in sorted(entries_by_folder):
        heading = _escape_label(folder) or "Concepts"
        listing += ["", f"# {heading}", ""]
        listing += entries_by_folder[folder]
    return listing


def _add_log_entry(bundle: Bundle, entry: str) -> None:
    """Add an entry to log.md, which has the newest first, under a heading for each day."""
    content = bundle.read(spec.LOG) or b""
    old = decode_text(content) or NEW_LOG
    newline = diffs.detect_newline(old)
    heading = f"## {date.today().isoformat()}"

    searchable = diffs.cr_to_lf(old)
    today = re.search(rf"^{heading}[ \t]*\r?\n(?:\r?\n)?", searchable, re.MULTILINE)
    latest_day = DAY_HEADING.search(searchable)
    if today:
        position = today.end()
        added = [entry]
    elif latest_day:
        position = latest_day.start()
        added = [heading, entry, ""]
    else:
        position = len(old)
        added = ["", heading, entry]

    addition = diffs.join_lines(added, newline)
    new = old[:position] + addition + old[position:]
    bundle.write(spec.LOG, encode_like(new, like=content))


def _escape_label(text: str) -> str:
    return LINK_SYNTAX.sub(r"\\\1", one_line(text, MAX_LABEL_CHARS))


def _markdown_link(title: str, path: str) -> str:
    return f"[{_escape_label(title)}]({quote(path)})"
