"""Puts memories that a converter turned into concepts back into day files, and removes the unedited copies.

A copy is removed only once its record has been read back from a day file, and each step can be repeated. So a kill
loses nothing.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from knowledge.bundles import reserved_files, sync
from knowledge.bundles.layout import Bundle
from knowledge.concepts import operations
from knowledge.okf import generated_copies, spec
from memories.archives import incoming, serializers
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.lib.files import decode_text
from memories.models import Checkout
from memories.sharing import outgoing, team_files
from memories.text import jsonl
from memories.text.frontmatter import Document
from memories.text.jsonl import Record
from memories.text.timestamps import parse_time

UNUSABLE_RECORD = "Its record has no usable author or date, or is too long for a line."


@dataclass
class RecoveryReport:
    appended: list[str] = field(default_factory=list)  # uids
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # each path, with the reason


def recover_copies(checkout: Checkout, dry_run: bool = False) -> RecoveryReport:
    bundle = Bundle(checkout, "project")
    report = RecoveryReport()
    archived = None  # read only once a copy has turned up
    with operations.concept_files_lock(checkout), jobs.hold_lock(outgoing.sharing_lock_name(checkout.project)):
        for path, document, records in _find_copies(bundle):
            if archived is None:
                archived = _archived_records(checkout.root)  # a folder that cannot be used stops the whole run
            try:
                for record in records:
                    _archive_record(checkout.root, record, archived, report, dry_run)
                if len(records) > 1 or not generated_copies.is_unedited_copy(document, records[0]):
                    raise Refused("It may have been edited.")
                if bundle.read(path) != document.original:
                    raise Refused("It was edited just now.")
                if not dry_run:
                    bundle.file(path).unlink()
                report.removed.append(path)
            except (Refused, OSError) as reason:
                report.kept[path] = str(reason)
        if not dry_run and (report.appended or report.removed):
            incoming.read_archives(checkout)
            sync.sync_concepts(checkout)
            reserved_files.write_index(bundle, only_if_ours=True)
    return report


def _find_copies(bundle: Bundle) -> Iterator[tuple[str, Document, list[Record]]]:
    """Yield the path, document and records of each concept that holds a memory record."""
    for path, _ in sorted(bundle.walk(".md")):
        if not spec.is_concept_path(path):
            continue
        try:
            content = bundle.read(path) or b""
            if "schemaVersion" not in decode_text(content, "replace"):  # it cannot hold a record, so spare the parsing
                continue
            document = spec.parse_file(content)
        except Refused:  # `validate` reports it
            continue
        records = generated_copies.embedded_records(document)
        if records:
            yield path, document, records


def _archived_records(root: Path) -> dict[str, Record]:
    """Return the records in all of a checkout's day files, by uid."""
    records: dict[str, Record] = {}
    folder = files.safe_join(root, jsonl.ARCHIVE_FOLDER)
    for path, _ in files.walk_files(folder, ".jsonl", f"{jsonl.ARCHIVE_FOLDER}/"):
        with suppress(OSError):
            records |= _day_file_records(root / path)
    return records


def _day_file_records(path: Path) -> dict[str, Record]:
    content = files.read_limited(path, jsonl.MAX_FILE_BYTES)
    records = {}
    for entry in jsonl.parse_records(jsonl.split_lines(content)):
        if not isinstance(entry, jsonl.Problem):
            _, record = entry
            records[jsonl.record_uid(record)] = record
    return records


def _archive_record(
    root: Path, record: Record, archived: dict[str, Record], report: RecoveryReport, dry_run: bool
) -> None:
    """Append a record to its author's day file if it is missing. Raises Refused unless it is then there exactly."""
    uid = jsonl.record_uid(record)
    created = _checked_creation_time(record)
    if uid not in archived:
        if dry_run:
            archived[uid] = record
        else:
            folder = team_files.author_folder(record["author"])
            path = f"{folder}/{created.date()}.jsonl"
            team_files.append_records(files.safe_join(root, path), [record])
            archived.update(_day_file_records(root / path))
        report.appended.append(uid)
    if archived.get(uid) != record:
        raise Refused("The archive's line with this uid says something else.")


def _checked_creation_time(record: Record) -> datetime:
    """Return when a record was made. Raises Refused if it would not be a valid line of a day file."""
    created = parse_time(record["createdAt"])
    has_author = isinstance(record["author"], str)
    try:
        if created and has_author:
            serializers.line_from_record(record, created)
        encoded = jsonl.encode_record(record)
    except ValueError as error:
        raise Refused("Its record cannot be read as a memory line.") from error
    if created is None or not has_author or len(encoded) > jsonl.MAX_LINE_BYTES:
        raise Refused(UNUSABLE_RECORD)
    return created
