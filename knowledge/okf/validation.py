"""Checks a bundle against the format. An error breaks conformance, and advice does not."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from knowledge.okf import spec
from memories.text import diffs
from memories.text.frontmatter import Document, UnreadableDocument
from memories.text.timestamps import parse_time

KNOWN_VERSIONS = ("0.1", spec.VERSION)
TIME_KEYS = ("stale_after", "timestamp")
STAMP_KEYS = ("generated", "verified")  # each has who did it, and when
HEADING_WITH_DIGIT = re.compile(r"## +(\S*\d\S*)")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Fault:
    level: str
    file: str
    line: int
    problem: str
    remedy: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


class Remark(NamedTuple):
    """What one check found in a file. It becomes a `Fault` once the level and the file's path are added."""

    line: int
    problem: str
    remedy: str


def validate_bundle(contents: Mapping[str, bytes], skipped: Mapping[str, str]) -> list[Fault]:
    """Return the faults of a bundle, given its files' contents and the reason for each file that was not read."""
    faults = []
    for path, reason in skipped.items():
        faults.append(Fault("error", path, 1, f"It is {reason}.", "Replace or remove it."))
    for path in sorted(contents):
        if path.endswith(".md"):
            faults += _file_faults(path, contents)
        elif path.lower().endswith(".md"):
            remedy = "Rename it to end in .md, in small letters."
            faults.append(Fault("advice", path, 1, "It is not read as a concept.", remedy))
    return faults


def _file_faults(path: str, contents: Mapping[str, bytes]) -> list[Fault]:
    try:
        document = spec.parse_file(contents[path])
    except UnreadableDocument as error:
        return [Fault("error", path, error.line, error.problem, error.remedy)]
    errors: list[Remark] = []
    advice: list[Remark] = []
    if spec.is_concept_path(path):
        errors += _concept_errors(document)
        advice += _text_advice(document)
        advice += _stamp_advice(document)
        advice += _time_advice(document)
        advice += _source_advice(document)
    elif posixpath.basename(path) == spec.LOG:
        errors += _log_errors(document)
    elif posixpath.basename(path) == spec.INDEX:
        advice += _index_advice(document, is_root=path == spec.INDEX)
    advice += _link_advice(document, path, contents)
    faults = [Fault("error", path, *remark) for remark in errors]
    return faults + [Fault("advice", path, *remark) for remark in advice]


def _concept_errors(document: Document) -> Iterator[Remark]:
    if not document.opening:
        yield Remark(1, "There is no frontmatter.", "Start the file with ---, `type: Reference` and ---, a line each.")
    elif not spec.read_text(document, "type"):
        yield Remark(document.line_of("type"), "type is missing or empty.", "Add one, such as `type: Reference`.")


def _text_advice(document: Document) -> Iterator[Remark]:
    if not isinstance(document.data.get("tags", []), list):
        problem = "tags is not a list; it is read as names between commas."
        yield Remark(document.line_of("tags"), problem, "Write `tags: [a, b]`.")
    for key in ("title", "description"):
        if not isinstance(document.data.get(key, ""), str):
            yield Remark(document.line_of(key), f"{key} is not text, so it is ignored.", "Put it in quotes.")
    status = spec.read_status(document)
    if status not in spec.STATUSES:
        yield Remark(document.line_of("status"), f"status {status!r} is unknown.", "Use draft, stable or deprecated.")


def _stamp_advice(document: Document) -> Iterator[Remark]:
    for key in STAMP_KEYS:
        if not document.data.get(key):
            continue
        actors = [entry.get("by") for entry in spec.read_mappings(document, key)]
        if not actors or not all(actors):
            remedy = f"Write `{key}: {{ by: human:name, at: <time> }}`."
            yield Remark(document.line_of(key), f"{key} does not say by whom.", remedy)


def _time_advice(document: Document) -> Iterator[Remark]:
    times = [(key, document.data.get(key)) for key in TIME_KEYS]
    for key in STAMP_KEYS:
        for entry in spec.read_mappings(document, key):
            times.append((key, entry.get("at")))
    for key, value in times:
        if value is not None and not parse_time(str(value)):
            remedy = "Write a real date as YYYY-MM-DD, or an instant as YYYY-MM-DDThh:mm:ssZ."
            yield Remark(document.line_of(key), f"{key} has {value!r}, which is not a date.", remedy)

    moment = spec.read_stale_after(document)
    if moment is None:
        return
    line = document.line_of("stale_after")
    written = spec.read_text(document, "stale_after")
    formatted = spec.format_moment(moment)
    if isinstance(moment, datetime) and not spec.parse_instant(written):
        problem = f"stale_after is not an ISO time with an offset; it is read as {formatted}."
        yield Remark(line, problem, "Write it like that.")
    if spec.is_stale(moment):
        yield Remark(line, f"It has been stale since {formatted}.", "Check it, then move stale_after on.")


def _source_advice(document: Document) -> Iterator[Remark]:
    """Check that the concept says where its content comes from: its sources, its runtime and its footnotes."""
    sources = spec.read_sources(document)
    if not all(source.get("resource") for source in sources):
        remedy = "Give each one a URL, a path or a description."
        yield Remark(document.line_of("sources"), "A source has no resource.", remedy)

    is_computation = spec.read_text(document, "type") == "Attested Computation"
    if is_computation and not document.data.get("runtime"):
        remedy = "Add one, such as `runtime: postgres`."
        yield Remark(document.line_of("type"), "An attested computation has no runtime.", remedy)

    source_ids = {str(source.get("id")) for source in sources}
    for number, line in _body_lines(document):
        for label in spec.FOOTNOTE.findall(line):
            if label not in source_ids:
                source_ids.add(label)  # once is enough
                yield Remark(number, f"The footnote [^{label}] matches no source.", f"Add a source with `id: {label}`.")


def _log_errors(document: Document) -> Iterator[Remark]:
    for number, line in _body_lines(document):
        heading = HEADING_WITH_DIGIT.match(line)
        if not heading:
            continue
        day = heading[1]
        if not ISO_DATE.fullmatch(day) or not parse_time(day):
            yield Remark(number, f"The heading {day} is not an ISO date.", "Write it as ## YYYY-MM-DD.")


def _index_advice(document: Document, is_root: bool) -> Iterator[Remark]:
    unexpected = set(document.data)
    if is_root:
        unexpected.discard("okf_version")
    if unexpected:
        yield Remark(1, "An index has no frontmatter, except okf_version at the root.", "Remove the other keys.")
    version = spec.read_text(document, "okf_version")
    if is_root and version and version not in KNOWN_VERSIONS:
        remedy = "Upgrade Pilot if something is missing."
        yield Remark(document.line_of("okf_version"), "This version is read as 0.2.", remedy)


def _link_advice(document: Document, path: str, contents: Mapping[str, bytes]) -> Iterator[Remark]:
    for number, line in _body_lines(document):
        for target in spec.link_targets(line):
            linked = spec.resolve_link(target, path)
            if linked and linked.endswith(".md") and linked not in contents:
                yield Remark(number, f"The link to {linked} is broken.", "Write that concept, or mend the link.")


def _body_lines(document: Document) -> Iterator[tuple[int, str]]:
    """Return each line of the body with its number in the file. Code is blanked out."""
    prose = spec.blank_out_code(document.markdown)
    return enumerate(prose.split("\n"), start=diffs.line_number_after(document.head))
