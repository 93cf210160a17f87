"""Checking a bundle. An error breaks conformance with the format; advice does not."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from knowledge import okf
from knowledge.frontmatter import Document, Unreadable
from memories.text import parse_time

Remark = tuple[int, str, str]  # line, problem, remedy


@dataclass(frozen=True)
class Fault:
    level: str
    file: str
    line: int
    problem: str
    remedy: str


def validate(contents: Mapping[str, bytes], skipped: Mapping[str, str]) -> list[Fault]:
    faults = [Fault("error", path, 1, f"It is {why}.", "Replace or remove it.") for path, why in skipped.items()]
    for path, content in sorted(contents.items()):
        if not path.endswith(".md"):
            continue
        try:
            document = okf.decode(content)
        except Unreadable as error:
            faults.append(Fault("error", path, error.line, error.problem, error.remedy))
            continue
        if okf.is_concept(path):
            errors, advice = list(_concept_errors(document)), [*_field_advice(document), *_footnote_advice(document)]
        else:
            errors, advice = list(_log_errors(document, path)), list(_index_advice(document, path))
        faults += [Fault("error", path, *remark) for remark in errors]
        faults += [Fault("advice", path, *remark) for remark in [*advice, *_link_advice(document, path, contents)]]
    return faults


def _body_lines(document: Document) -> Iterator[tuple[int, str]]:
    first = (document.opening + document.yaml + document.closing).count("\n") + 1
    return enumerate(okf.prose(document.body).split("\n"), first)


def _concept_errors(document: Document) -> Iterator[Remark]:
    if not document.opening:
        yield 1, "There is no frontmatter.", "Start the file with ---, `type: Reference` and ---, a line each."
    elif not okf.text(document, "type"):
        yield document.line_of("type"), "type is missing or empty.", "Add one, such as `type: Reference`."


def _field_advice(document: Document) -> Iterator[Remark]:
    data, line = document.data, document.line_of
    if "tags" in data and not isinstance(data["tags"], list):
        yield line("tags"), "tags is not a list; it is read as names between commas.", "Write `tags: [a, b]`."
    for key in ("title", "description"):
        if not isinstance(data.get(key, ""), str):
            yield line(key), f"{key} is not text, so it is ignored.", "Put it in quotes."
    if okf.status(document) not in okf.STATUSES:
        yield line("status"), f"status {okf.status(document)!r} is unknown.", "Use draft, stable or deprecated."
    moments = [(key, data.get(key)) for key in ("stale_after", "timestamp")]
    for key in ("generated", "verified"):
        entries = okf.mappings(document, key)
        moments += [(key, entry.get("at")) for entry in entries]
        if data.get(key) and not (entries and all(entry.get("by") for entry in entries)):
            yield line(key), f"{key} does not say by whom.", f"Write `{key}: {{ by: human:name, at: <time> }}`."
    for key, value in moments:
        if value is not None and not parse_time(str(value)):
            remedy = "Write a real date as YYYY-MM-DD, or an instant as YYYY-MM-DDThh:mm:ssZ."
            yield line(key), f"{key} has {value!r}, which is not a date.", remedy
    yield from _staleness_advice(document)
    if not all(source.get("resource") for source in okf.sources(document)):
        yield line("sources"), "A source has no resource.", "Give each one a URL, a path or a description."
    if okf.text(document, "type") == "Attested Computation" and not data.get("runtime"):
        yield line("type"), "An attested computation has no runtime.", "Add one, such as `runtime: postgres`."


def _staleness_advice(document: Document) -> Iterator[Remark]:
    moment, line = okf.stale_after(document), document.line_of("stale_after")
    if isinstance(moment, datetime) and not okf.instant(okf.text(document, "stale_after")):
        spelled = okf.spelled(moment)
        yield line, f"stale_after is not an ISO time with an offset; it is read as {spelled}.", "Write it like that."
    if moment and okf.is_stale(moment):
        yield line, f"It has been stale since {okf.spelled(moment)}.", "Check it, then move stale_after on."


def _footnote_advice(document: Document) -> Iterator[Remark]:
    known = {str(source.get("id")) for source in okf.sources(document)}
    for number, line in _body_lines(document):
        for label in okf.FOOTNOTE.findall(line):
            if label not in known:
                known.add(label)
                yield number, f"The footnote [^{label}] matches no source.", f"Add a source with `id: {label}`."


def _link_advice(document: Document, path: str, contents: Mapping[str, bytes]) -> Iterator[Remark]:
    for number, line in _body_lines(document):
        for groups in okf.LINK.findall(line):
            target = okf.resolve("".join(groups), path)
            if target and target.endswith(".md") and target not in contents:
                yield number, f"The link to {target} is broken.", "Write that concept, or mend the link."


def _log_errors(document: Document, path: str) -> Iterator[Remark]:
    for number, line in _body_lines(document) if posixpath.basename(path) == "log.md" else ():
        heading = re.match(r"## +(\S*\d\S*)", line)
        if heading and not (re.fullmatch(r"\d{4}-\d\d-\d\d", heading[1]) and parse_time(heading[1])):
            yield number, f"The heading {heading[1]} is not an ISO date.", "Write it as ## YYYY-MM-DD."


def _index_advice(document: Document, path: str) -> Iterator[Remark]:
    allowed = {"okf_version"} if path == "index.md" else set()
    if posixpath.basename(path) == "index.md" and document.data.keys() - allowed:
        yield 1, "An index has no frontmatter, except okf_version at the root.", "Remove the other keys."
    if path == "index.md" and okf.text(document, "okf_version") not in ("", "0.1", okf.VERSION):
        yield document.line_of("okf_version"), "This version is read as 0.2.", "Upgrade Pilot if something is missing."
