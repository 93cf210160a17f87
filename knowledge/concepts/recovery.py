"""Putting the records in generated copies back into day files. Each step can be repeated, so a kill loses nothing."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from knowledge.bundles import reserved_files, sync
from knowledge.bundles.layout import Bundle
from knowledge.concepts import operations
from knowledge.okf import generated_copies, spec
from memories.archives import incoming, serializers
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.lib.files import decode_text
from memories.models import Checkout
from memories.sharing import team_files
from memories.text import jsonl
from memories.text.frontmatter import Document
from memories.text.jsonl import Record
from memories.text.timestamps import parse_time

UNUSABLE_RECORD = "Its record has no usable author or date, or is too long for a line."


@dataclass
class RecoveryReport:
    appended: list[str] = field(default_factory=list)  # uids
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # and why


def recover_copies(checkout: Checkout, dry_run: bool = False) -> RecoveryReport:
    bundle = Bundle(checkout, "project")
    recovery = _Recovery(bundle, dry_run)
    report = recovery.report
    with operations.concept_files_lock(checkout), jobs.hold_lock(f"export-{checkout.project.uid}"):
        for path, _ in sorted(bundle.walk(".md")):
            recovery.recover_file(path)
        if not dry_run and (report.appended or report.removed):
            incoming.read_archives(checkout)
            sync.sync_concepts(checkout)
            reserved_files.write_index(bundle, only_if_ours=True)
    return report


class _Recovery:
    def __init__(self, bundle: Bundle, dry_run: bool) -> None:
        self.bundle = bundle
        self.root = bundle.checkout.root
        self.dry_run = dry_run
        self.report = RecoveryReport()

    @cached_property
    def archived(self) -> dict[str, Record]:
        """The records in the day files, by uid. They are read only once a copy has turned up."""
        found: dict[str, Record] = {}
        folder = files.safe_join(self.root, jsonl.ARCHIVE_FOLDER)
        for path, _ in files.walk_files(folder, ".jsonl", f"{jsonl.ARCHIVE_FOLDER}/"):
            with suppress(OSError):
                found |= self.records_in(path)
        return found

    def records_in(self, path: str) -> dict[str, Record]:
        content = files.read_limited(self.root / path, jsonl.MAX_FILE_BYTES)
        found = {}
        for entry in jsonl.parse_records(jsonl.split_lines(content)):
            if not isinstance(entry, jsonl.Problem):
                _, record = entry
                found[jsonl.record_uid(record)] = record
        return found

    def recover_file(self, path: str) -> None:
        document = _possible_copy(self.bundle, path)
        if document is None:
            return
        records = generated_copies.embedded_records(document)
        if not records:
            return
        archived = self.archived  # a folder that cannot be used stops the whole run
        try:
            for record in records:
                self.archive(record, archived)
            self.remove_if_unchanged(path, document, records)
        except (Refused, OSError) as reason:
            self.report.kept[path] = str(reason)

    def archive(self, record: Record, archived: dict[str, Record]) -> None:
        """Refused unless a day file has exactly this record afterwards."""
        uid = jsonl.record_uid(record)
        created = _checked_creation_time(record)
        if uid not in archived:
            if self.dry_run:
                archived[uid] = record
            else:
                folder = team_files.author_folder(record["author"])
                path = f"{folder}/{created.date()}.jsonl"
                team_files.append_records(files.safe_join(self.root, path), [record])
                archived.update(self.records_in(path))
            self.report.appended.append(uid)
        if archived.get(uid) != record:
            raise Refused("The archive's line with this uid says something else.")

    def remove_if_unchanged(self, path: str, document: Document, records: list[Record]) -> None:
        if len(records) > 1 or not generated_copies.is_unedited_copy(document, records[0]):
            raise Refused("It may have been edited.")
        if self.bundle.read(path) != document.original:
            raise Refused("It was edited just now.")
        if not self.dry_run:
            self.bundle.file(path).unlink()
        self.report.removed.append(path)


def _possible_copy(bundle: Bundle, path: str) -> Document | None:
    """A file that cannot hold a record is not parsed. One that cannot be read is left for `validate` to report."""
    if not spec.is_concept_path(path):
        return None
    with suppress(Refused):
        content = bundle.read(path) or b""
        if "schemaVersion" in decode_text(content, "replace"):
            return spec.parse_file(content)
    return None


def _checked_creation_time(record: Record) -> datetime:
    """Refused if the record would not do as a line of a day file."""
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
