"""Putting the records in generated copies back into day files. Each step can be repeated, so a kill loses nothing."""

from contextlib import suppress
from dataclasses import dataclass, field

from knowledge import copies, okf, reserved, sync
from knowledge.bundles import Bundle
from memories import files, work
from memories.errors import Refused
from memories.models import Checkout
from memories.sharing import incoming, lines, outgoing
from memories.text import parse_time


@dataclass
class Report:
    appended: list[str] = field(default_factory=list)  # uids
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # and why


def recover(checkout: Checkout, dry_run: bool = False) -> Report:
    bundle, report = Bundle(checkout, "project"), Report()
    with work.lock(f"saving-{checkout.project.uid}"), work.lock(f"export-{checkout.project.uid}"):
        archived: dict[str, lines.Record] | None = None
        for path, _ in sorted(bundle.walk(".md")):
            try:
                content = (bundle.read(path) or b"") if okf.is_concept(path) else b""
                document = okf.decode(content if b"schemaVersion" in content else b"")
            except Refused:
                continue  # `validate` reports it
            if not (found := copies.records(document)):
                continue
            if archived is None:
                archived = _archived(checkout, lines.FOLDER)
            try:
                for record in found:
                    _archive(checkout, record, archived, report, dry_run)
                if len(found) > 1 or not copies.is_unchanged(document, found[0]):
                    raise Refused("It may have been edited.")
                if bundle.read(path) != content:
                    raise Refused("It was edited just now.")
                if not dry_run:
                    bundle.file(path).unlink()
                report.removed.append(path)
            except (Refused, OSError) as reason:
                report.kept[path] = str(reason)
        if not dry_run and (report.appended or report.removed):
            incoming.read(checkout)
            sync.run(checkout)
            reserved.write_index(bundle, only_if_ours=True)
    return report


def _archive(
    checkout: Checkout, record: lines.Record, archived: dict[str, lines.Record], report: Report, dry_run: bool
) -> None:
    uid, created = lines.uid_of(record), parse_time(record["createdAt"])
    try:
        is_usable = created and isinstance(record["author"], str) and lines.from_record(record, created)
        encoded = lines.encode(record)
    except ValueError as error:
        raise Refused("Its record cannot be read as a memory line.") from error
    if not (created and is_usable) or len(encoded) > lines.MAX_LINE_BYTES:
        raise Refused("Its record has no usable author or date, or is too long for a line.")
    if uid not in archived:
        path = f"{outgoing.author_folder(record['author'])}/{created.date()}.jsonl"
        if not dry_run:
            outgoing.append(files.below(checkout.root, path), [record])
        archived.update({uid: record} if dry_run else _records_in(checkout, path))
        report.appended.append(uid)
    if archived.get(uid) != record:
        raise Refused("The archive's line with this uid says something else.")


def _archived(checkout: Checkout, folder: str) -> dict[str, lines.Record]:
    found: dict[str, lines.Record] = {}
    for path, _ in files.walk(files.below(checkout.root, folder), ".jsonl", f"{folder}/"):
        with suppress(OSError):
            found |= _records_in(checkout, path)
    return found


def _records_in(checkout: Checkout, path: str) -> dict[str, lines.Record]:
    content = files.read_limited(checkout.root / path, lines.MAX_FILE_BYTES)
    return {
        lines.uid_of(entry[1]): entry[1] for entry in lines.records(lines.split(content)) if isinstance(entry, tuple)
    }
