"""Keeping a bundle's index.md and log.md current. Whatever a person wrote in them stays."""

import logging
import posixpath
import re
from datetime import date
from functools import partial
from itertools import groupby
from urllib.parse import quote

from knowledge import okf
from knowledge.bundles import Bundle
from memories.errors import Refused
from memories.text import one_line

BEGIN, END = "<!-- pilot:index begin (rewritten on each save) -->", "<!-- pilot:index end -->"
NEW_INDEX = f'---\nokf_version: "{okf.VERSION}"\n---\n'

logger = logging.getLogger(__name__)


def record(bundle: Bundle, event: str, path: str, title: str) -> None:
    """The concept is saved by now, so a reserved file that cannot be used does not fail the save."""
    entry = f"* **{event}**: {_link(title, '/' + path)}"
    for update in (partial(write_index, bundle), partial(_log, bundle, entry)):
        try:
            update()
        except (Refused, UnicodeDecodeError) as error:
            logger.warning("Left a reserved file as it was (%s)", type(error).__name__)


def write_index(bundle: Bundle, only_if_ours: bool = False) -> None:
    old = (bundle.read("index.md") or b"").decode()
    before, found, rest = old.rpartition(BEGIN)
    if only_if_ours and not found:
        return
    if found and END in rest:
        after = rest.partition(END)[2]
    else:
        before, after = (old or NEW_INDEX) + _newline(old), _newline(old)
    by_hand = {okf.resolve("".join(groups), "index.md") for groups in okf.LINK.findall(before + after)}
    rows = sorted(
        (posixpath.dirname(path), path, title, description)
        for path, title, description in bundle.rows().values_list("path", "title", "description")
        if path not in by_hand
    )
    lines = [BEGIN]
    for folder, entries in groupby(rows, key=lambda row: row[0]):
        lines += ["", f"# {_plain(folder) or 'Concepts'}", ""]
        for _, path, title, description in entries:
            lines.append(f"* {_link(title, path)}" + (f" - {_plain(description)}" if description else ""))
    if (new := before + _newline(old).join([*lines, "", END]) + after) != old:
        bundle.write("index.md", new.encode())


def _log(bundle: Bundle, entry: str) -> None:
    old = (bundle.read("log.md") or b"# Update log\n").decode()
    newline, today = _newline(old), date.today().isoformat()
    if heading := re.search(rf"^## {today}[ \t]*\r?\n(?:\r?\n)?", old, re.MULTILINE):
        at, addition = heading.end(), entry + newline
    elif first := re.search(r"^## \d{4}-\d\d-\d\d", old, re.MULTILINE):
        at, addition = first.start(), newline.join([f"## {today}", entry, "", ""])
    else:
        at, addition = len(old), newline.join(["", f"## {today}", entry, ""])
    bundle.write("log.md", (old[:at] + addition + old[at:]).encode())


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _plain(text: str) -> str:
    return re.sub(r"([\\\[\]<>])", r"\\\1", one_line(text, 200))


def _link(title: str, path: str) -> str:
    return f"[{_plain(title)}]({quote(path)})"
