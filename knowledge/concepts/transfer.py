"""Imports and exports bundles as folders, zips and tarballs."""

import io
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from knowledge.bundles import layout, reserved_files, sync
from knowledge.concepts import operations
from knowledge.okf import spec, validation
from memories.lib import files, jobs
from memories.lib.errors import Refused
from memories.lib.files import decode_text, encode_like
from memories.models import Checkout
from memories.redaction.redactor import redact

MAX_FILES = 50_000
MAX_TOTAL_BYTES = 256 << 20
TARBALLS = {".tar": "w", ".tar.gz": "w:gz", ".tgz": "w:gz", ".tar.bz2": "w:bz2", ".tar.xz": "w:xz"}
NOT_A_FILE = "a link or a special file, which Pilot does not follow"
MEDIA_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".ico", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".mov", ".mp3", ".mp4", ".wav", ".webm", ".pdf", ".docx", ".pptx", ".xlsx", ".parquet", ".woff2"),
)
HIDDEN_PREFIXES = (".", "__MACOSX")
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)
ZIP_MODE_SHIFT = 16  # a zip entry has its Unix mode in the upper half of its attributes


class Entry(NamedTuple):
    """A file in a folder or an archive, which has not been read yet."""

    name: str
    size: int
    is_regular_file: bool
    open: Callable[[], Any]


@dataclass
class BundleContents:
    files: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # each path, with the reason


@dataclass
class TransferReport:
    written: list[str] = field(default_factory=list)
    same: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # exists and differs
    notes: list[str] = field(default_factory=list)


def import_bundle(
    checkout: Checkout, path: Path, scope: str | None, progress: jobs.Progress = jobs.ignore_progress
) -> TransferReport:
    """Copy a bundle's files into the project, redacted. No existing file is replaced."""
    contents = read_bundle(path)
    if not any(map(spec.is_concept_path, contents.files)):
        sentences = [f"There is no concept in {path}."]
        for name, reason in contents.skipped.items():
            sentences.append(f"{name} is {reason}.")
        raise Refused(" ".join(sentences))
    bundle = layout.destination_bundle(checkout, scope)
    bundle.file()  # refused once here, not for each file, if the repository's folder is missing

    report = TransferReport()
    for fault in validation.validate_bundle(contents.files, contents.skipped):
        if fault.level == "error":
            report.notes.append(f"{fault.place}: {fault.problem} {fault.remedy}")
    with operations.concept_files_lock(checkout):
        for name, original in sorted(contents.files.items()):
            try:
                content = _redact_file(name, original)
                _write_if_absent(report, name, bundle.read(name), content, partial(bundle.write, name))
            except Refused as refusal:
                report.notes.append(str(refusal))
                continue
            if content != original:
                report.notes.append(f"{name}: a secret was redacted.")
        sync.sync_concepts(checkout, progress=progress)
        reserved_files.write_index(bundle, only_if_ours=True)
    return report


def _redact_file(name: str, content: bytes) -> bytes:
    """Return a file without its secrets. Media stay as they are, and other binary files are refused as uncheckable."""
    try:
        text = decode_text(content)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        if name.lower().endswith(MEDIA_SUFFIXES):
            return content
        raise Refused(f"{name} was left out: it is not UTF-8 or UTF-16 text, so it cannot be checked for secrets.")
    redacted = redact(text)
    if redacted == text:
        return content
    return encode_like(redacted, like=content)


def _write_if_absent(
    report: TransferReport, name: str, old: bytes | None, new: bytes, write: Callable[[bytes], None]
) -> None:
    """Write a file unless it exists, and note in the report what happened. `old` is None if it does not exist."""
    if old is None:
        write(new)
        report.written.append(name)
    elif old == new:
        report.same.append(name)
    else:
        report.kept.append(name)


def export_bundles(checkout: Checkout, path: Path, scope: str | None) -> TransferReport:
    """Write the project's concepts to a zip, a tarball or a folder, as the path's suffix says."""
    sync.sync_concepts(checkout)
    report = TransferReport()
    exported = _files_to_export(checkout, scope, report)
    if not exported:
        raise Refused("This project has no concepts to export.")
    if path.suffix == ".zip" or path.name.endswith(tuple(TARBALLS)):
        _write_archive(path, exported)
        report.written = sorted(exported)
        return report
    for name, content in sorted(exported.items()):
        target = files.safe_join(path, name)
        old = target.read_bytes() if target.exists() else None
        _write_if_absent(report, name, old, content, partial(files.write_atomically, target))
    return report


def _files_to_export(checkout: Checkout, scope: str | None, report: TransferReport) -> dict[str, bytes]:
    """Return the files of both bundles as one. Where they differ under one name, the personal one is renamed."""
    gathered: dict[str, bytes] = {}
    for bundle in layout.available_bundles(checkout, scope):
        if not bundle.file().is_dir():
            continue
        contents = read_bundle(bundle.file())
        for name, reason in contents.skipped.items():
            report.notes.append(f"{name} was left out: it is {reason}.")
        for name, content in contents.files.items():
            path = Path(name)
            if name not in gathered:
                gathered[name] = content
            elif gathered[name] != content and path.name not in spec.RESERVED_FILES:
                renamed = str(path.with_suffix(f".personal{path.suffix}"))
                gathered[renamed] = content
                report.notes.append(f"{name} is in both bundles; the personal one is {renamed}.")
    return gathered


def _write_archive(path: Path, exported: dict[str, bytes]) -> None:
    """Write a zip or tarball, adding an index to `exported` if it has none. Only an earlier export is replaced."""
    if path.exists():
        existing = read_bundle(path)
        if existing.skipped or spec.INDEX not in existing.files:
            raise Refused(f"{path} exists and is not an exported bundle. Choose another name.")
    # An index marks the root, so that an import does not take a lone folder for a wrapper.
    exported.setdefault(spec.INDEX, reserved_files.NEW_INDEX.encode())
    with files.atomic_writer(path, 0o644) as file:
        if path.suffix == ".zip":
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in sorted(exported.items()):
                    archive.writestr(name, content)
        else:
            mode = next(mode for suffix, mode in TARBALLS.items() if path.name.endswith(suffix))
            with tarfile.open(fileobj=file, mode=mode) as tarball:  # type: ignore[call-overload]
                for name, content in sorted(exported.items()):
                    info = tarfile.TarInfo(name)
                    info.size = len(content)
                    info.mtime = int(time.time())
                    tarball.addfile(info, io.BytesIO(content))


def read_bundle(path: Path) -> BundleContents:
    """Read a folder, an archive or one concept into memory. Nothing is extracted by a name that an archive gives."""
    try:
        if path.is_dir():
            return _read_entries(_folder_entries(path))
        if not path.is_file():
            raise Refused(f"There is no folder or archive {path}.")
        if path.suffix == ".md":
            return _read_entries([_file_entry(path.name, path, path.stat())])
        if path.suffix.lower() == ".md":
            raise Refused(f"{path} is not read as a concept. Rename it to end in .md, in small letters.")
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents = _read_entries(_zip_entries(archive))
        else:
            with tarfile.open(path) as tarball:
                contents = _read_entries(_tar_entries(tarball))
    except READ_ERRORS as error:
        raise Refused(f"{path} cannot be read as a folder, zip or tarball ({type(error).__name__}).") from error
    contents.files = _without_top_folder(contents.files, path.name)
    return contents


def _read_entries(entries: Iterable[Entry]) -> BundleContents:
    """Read the entries that are regular files within the limits. Hidden ones are ignored; others go in `skipped`."""
    contents = BundleContents()
    total_bytes = 0
    for count, entry in enumerate(entries, 1):
        name = entry.name.removeprefix("./")
        if not files.is_safe_relative(name):
            raise Refused(f"The entry {name!r} points outside the bundle, so nothing was read.")
        total_bytes += entry.size
        if count > MAX_FILES or total_bytes > MAX_TOTAL_BYTES:
            raise Refused(f"A bundle may have at most {MAX_FILES:,} files and {MAX_TOTAL_BYTES:,} bytes.")
        if any(part.startswith(HIDDEN_PREFIXES) for part in name.split("/")):
            continue
        if not files.is_utf8_name(name):
            contents.skipped[ascii(name)] = "named with bytes that are not UTF-8"
        elif entry.size > spec.MAX_FILE_BYTES:
            contents.skipped[name] = f"larger than the limit of {spec.MAX_FILE_BYTES:,} bytes"
        elif not entry.is_regular_file:
            contents.skipped[name] = NOT_A_FILE
        else:
            with entry.open() as file:
                contents.files[name] = file.read(entry.size)
    return contents


def _folder_entries(root: Path) -> Iterator[Entry]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names + subfolders:  # a link to a folder is among the subfolders
            path = Path(folder, name)
            info = path.lstat()
            if not stat.S_ISDIR(info.st_mode):
                yield _file_entry(path.relative_to(root).as_posix(), path, info)


def _file_entry(name: str, path: Path, info: os.stat_result) -> Entry:
    is_regular_file = stat.S_ISREG(info.st_mode)
    return Entry(name, info.st_size, is_regular_file, partial(open, path, "rb"))


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for info in archive.infolist():
        if info.is_dir():
            continue
        name = info.filename.replace("\\", "/")
        is_link = stat.S_ISLNK(info.external_attr >> ZIP_MODE_SHIFT)
        yield Entry(name, info.file_size, not is_link, partial(archive.open, info))


def _tar_entries(tarball: tarfile.TarFile) -> Iterator[Entry]:
    for info in tarball:
        if not info.isdir():
            yield Entry(info.name, info.size, info.isfile(), partial(tarball.extractfile, info))


def _without_top_folder(contents: dict[str, bytes], archive_name: str) -> dict[str, bytes]:
    """Drop the folder name that an archive of a folder has in front of every path.

    A lone top folder could also be part of the ids, so it goes only if it has the index or the archive's name.
    """
    tops = {name.partition("/")[0] for name in contents}
    if len(tops) != 1:
        return contents
    top = tops.pop()
    prefix = f"{top}/"
    has_root_index = prefix + spec.INDEX in contents
    is_named_like_archive = archive_name.startswith(f"{top}.")
    if not has_root_index and not is_named_like_archive:
        return contents
    return {name.removeprefix(prefix): content for name, content in contents.items()}
