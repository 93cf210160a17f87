"""The search model's files in the Hugging Face cache, at the one revision that Pilot was measured with."""

import hashlib
import os
from pathlib import Path

from memories.lib import caches, files

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
SHA256 = {
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
FILES = tuple(SHA256)


def cache_folder() -> str:
    from huggingface_hub import constants  # the rest of that package would cost 20 MB

    return constants.HF_HUB_CACHE


@caches.memoize(1)
def _paths(cache: str) -> tuple[Path, ...]:
    folder = "models--" + REPOSITORY.replace("/", "--")
    snapshot = Path(cache, folder, "snapshots", REVISION)
    return tuple(snapshot / name for name in FILES)


def cached_files() -> list[Path]:
    """The model's files, if they are all there."""
    paths = _paths(cache_folder())
    if all(os.path.isfile(path) for path in paths):
        return list(paths)
    return []


def files_stamp() -> str:
    """Changes when the files do; empty unless they are all there."""
    return " ".join(map(files.file_signature, cached_files()))


def damaged_files() -> list[str]:
    """The names of the files that are there, and are not what was published."""
    names = []
    for name, path in zip(FILES, _paths(cache_folder()), strict=True):
        file_stamp = files.file_signature(path)
        if file_stamp and _digest(path, file_stamp) != SHA256[name]:
            names.append(name)
    return names


@caches.memoize(len(FILES))
def _digest(path: Path, stamp: str) -> str:
    """The stamp is only a part of the cache's key, so that a changed file is read again."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def fetch_files() -> None:
    """Download what is missing or damaged."""
    from huggingface_hub import hf_hub_download

    for name in FILES:
        is_damaged = name in damaged_files()
        hf_hub_download(REPOSITORY, name, revision=REVISION, token=False, force_download=is_damaged)
