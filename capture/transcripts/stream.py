"""Reading JSONL that is still being written, without holding more than a line of it."""

import codecs
import hashlib
import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import zstandard

MAX_LINE_BYTES = 16 << 20
CHUNK = 1 << 20
LATELY_SECONDS = 600  # a call can wait that long for the user's leave
DECODER = json.JSONDecoder(strict=False)

Entry = dict[str, Any]


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    if not path.is_file():  # a pipe would block for ever
        raise FileNotFoundError(f"{path} is not a file")
    with open(path, "rb") as file:
        try:
            if path.suffix == ".zst":
                yield io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))
            else:
                yield file
        except zstandard.ZstdError as error:
            raise OSError(f"{path} is not valid Zstandard data") from error


def head(path: Path) -> str:
    with opened(path) as file:
        return hashlib.sha256(file.readline(CHUNK).rstrip()).hexdigest()


def entries(path: Path, offset: int = 0) -> Iterator[tuple[Entry | None, int]]:
    """Each complete line's object, or None where it cannot be read, with the offset after it."""
    with opened(path) as file:
        if file.seekable():
            file.seek(offset)
        else:
            left = offset
            while left and (skipped := file.read(min(left, CHUNK))):
                left -= len(skipped)
        while line := file.readline(MAX_LINE_BYTES):
            offset += len(line)
            entry = None
            if len(line) < MAX_LINE_BYTES:
                if line.isspace():
                    continue
                entry = _parse(line)
            while len(line) >= CHUNK and entry is None and not line.endswith(b"\n"):
                offset += len(line := file.readline(CHUNK))
            # No part of a JSON object is one itself, so a last line that parses is whole even without its newline.
            if entry is None and not line.endswith(b"\n"):
                return
            yield entry, offset


def _parse(line: bytes) -> Entry | None:
    try:
        value = DECODER.decode(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def last_entries(path: Path) -> Iterator[Entry]:
    """Those at the end of a file, the latest first. One that cannot be read has none."""
    try:
        with opened(path) as file:
            file.seek(max(path.stat().st_size - CHUNK, 0))
            lines = file.read(CHUNK).split(b"\n")
    except OSError:
        return
    yield from filter(None, map(_parse, reversed(lines)))


def lately_written(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime < LATELY_SECONDS:
                yield path
