"""Importing and exporting bundles as folders, zips and tarballs."""

import io
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from knowledge import bundles, okf, reserved, sync, validation
from memories import files, work
from memories.errors import Refused
from memories.models import Checkout
from memories.redaction import redact

MAX_FILES = 50_000
MAX_TOTAL_BYTES = 256 << 20
TARBALLS = {".tar": "w", ".tar.gz": "w:gz", ".tgz": "w:gz", ".tar.bz2": "w:bz2", ".tar.xz": "w:xz"}
NOT_A_FILE = "a link or a special file, which Pilot does not follow"

Entry = tuple[str, int, Callable[[], IO[Any] | None] | None]  # name, size, and how to open it if it is a file


@dataclass
class Contents:
    files: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # and why


@dataclass
class Report:
    written: list[str] = field(default_factory=list)
    same: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # exists and differs
    notes: list[str] = field(default_factory=list)


def read(path: Path) -> Contents:
    """Every file of a bundle. Nothing is ever extracted by the name that an archive gives."""
    try:
        if path.is_dir():
            return _collect(_folder_entries(path))
        if not path.is_file():
            raise Refused(f"There is no folder or archive {path}.")
        if path.suffix == ".md":
            return _collect(iter([(path.name, path.stat().st_size, partial(open, path, "rb"))]))
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents = _collect(_zip_entries(archive))
        else:
            with tarfile.open(path) as tarball:
                contents = _collect(_tar_entries(tarball))
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError) as error:
        raise Refused(f"{path} cannot be read as a folder, zip or tarball ({type(error).__name__}).") from error
    # An archive of a folder has the folder's name in front of everything.
    if len(tops := {name.partition("/")[0] for name in contents.files}) == 1:
        top = tops.pop()
        if f"{top}/index.md" in contents.files or path.name.startswith(f"{top}."):
            contents.files = {name.removeprefix(f"{top}/"): content for name, content in contents.files.items()}
    return contents


def _folder_entries(root: Path) -> Iterator[Entry]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(folder, name) for name in [*names, *folders]):
            if not stat.S_ISDIR((info := path.lstat()).st_mode):
                opener = partial(open, path, "rb") if stat.S_ISREG(info.st_mode) else None
                yield path.relative_to(root).as_posix(), info.st_size, opener


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for info in archive.infolist():
        if not info.is_dir():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield info.filename.replace("\\", "/"), info.file_size, None if is_link else partial(archive.open, info)


def _tar_entries(tarball: tarfile.TarFile) -> Iterator[Entry]:
    for info in tarball:
        if not info.isdir():
            yield info.name, info.size, partial(tarball.extractfile, info) if info.isfile() else None


def _collect(entries: Iterator[Entry]) -> Contents:
    contents, total = Contents(), 0
    for count, (name, size, opener) in enumerate(entries, 1):
        name = name.removeprefix("./")
        if not files.is_inside(name):
            raise Refused(f"The entry {name!r} points outside the bundle, so nothing was read.")
        if count > MAX_FILES or (total := total + size) > MAX_TOTAL_BYTES:
            raise Refused(f"A bundle may have at most {MAX_FILES:,} files and {MAX_TOTAL_BYTES:,} bytes.")
        if any(part.startswith((".", "__MACOSX")) for part in name.split("/")):
            continue
        if not files.is_text(name):
            contents.skipped[ascii(name)] = "named with bytes that are not UTF-8"
        elif size > okf.MAX_FILE_BYTES:
            contents.skipped[name] = f"larger than the limit of {okf.MAX_FILE_BYTES:,} bytes"
        elif file := opener and opener():
            with file:
                contents.files[name] = file.read(size)
        else:
            contents.skipped[name] = NOT_A_FILE
    return contents


def load(checkout: Checkout, path: Path, scope: str | None, progress: work.Progress = work.silent) -> Report:
    contents = read(path)
    if not any(map(okf.is_concept, contents.files)):
        raise Refused(
            " ".join([f"There is no concept in {path}.", *(f"{n} is {why}." for n, why in contents.skipped.items())])
        )
    bundle, report = bundles.for_new(checkout, scope), Report()
    bundle.file()
    for fault in validation.validate(contents.files, contents.skipped):
        if fault.level == "error":
            report.notes.append(f"{fault.file}:{fault.line}: {fault.problem} {fault.remedy}")
    with work.lock(f"saving-{checkout.project.uid}"):
        for name, original in sorted(contents.files.items()):
            content = original
            if b"\0" not in original:
                content = redact(original.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            if content != original:
                report.notes.append(f"{name}: a secret was redacted.")
            try:
                put(report, name, bundle.read(name), content, partial(bundle.write, name))
            except Refused as refusal:
                report.notes.append(str(refusal))
        sync.run(checkout, progress=progress)
        reserved.write_index(bundle, only_if_ours=True)
    return report


def put(report: Report, name: str, old: bytes | None, new: bytes, write: Callable[[bytes], None]) -> None:
    """Write a file unless there is one already."""
    if old is None:
        write(new)
    (report.written if old is None else report.same if old == new else report.kept).append(name)


def dump(checkout: Checkout, path: Path, scope: str | None) -> Report:
    sync.run(checkout)
    report, everything = Report(), dict[str, bytes]()
    for bundle in bundles.of(checkout, scope):
        contents = read(bundle.file()) if bundle.file().is_dir() else Contents()
        report.notes += [f"{name} was left out: it is {why}." for name, why in contents.skipped.items()]
        for name, content in contents.files.items():
            if everything.setdefault(name, content) != content and Path(name).name not in okf.RESERVED:
                everything[renamed := str(Path(name).with_suffix(f".personal{Path(name).suffix}"))] = content
                report.notes.append(f"{name} is in both bundles; the personal one is {renamed}.")
    if not everything:
        raise Refused("This project has no concepts to export.")

    mode = next((mode for suffix, mode in TARBALLS.items() if path.name.endswith(suffix)), None)
    if not (mode or path.suffix == ".zip"):
        for name, content in sorted(everything.items()):
            target = files.below(path, name)
            old = target.read_bytes() if target.exists() else None
            put(report, name, old, content, partial(files.write_atomically, target))
        return report
    if path.exists() and (there := read(path)) and (there.skipped or "index.md" not in there.files):
        raise Refused(f"{path} exists and is not an exported bundle. Choose another name.")
    # An index marks the root, so that an import does not take a lone folder for a wrapper.
    everything.setdefault("index.md", reserved.NEW_INDEX.encode())
    with files.replacing(path, 0o644) as file:
        if mode:
            with tarfile.open(fileobj=file, mode=mode) as tarball:  # type: ignore[call-overload]
                for name, content in sorted(everything.items()):
                    info = tarfile.TarInfo(name)
                    info.size, info.mtime = len(content), int(time.time())
                    tarball.addfile(info, io.BytesIO(content))
        else:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in sorted(everything.items()):
                    archive.writestr(name, content)
    report.written = sorted(everything)
    return report
