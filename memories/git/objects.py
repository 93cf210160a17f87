"""Reading many of a repository's objects with one call to Git, or with none. A failing Git raises GitError."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from memories.git import repos
from memories.lib import files
from memories.lib.errors import Refused

SHA1_CHARS = 40
MAX_WORKING_FILE_BYTES = 1 << 20  # Git is as quick for a larger one


class GitObject(NamedTuple):
    hash: str
    kind: str  # such as "blob" or "tree"
    size: int


def find_objects(repository: repos.Repository, names: Sequence[str]) -> dict[str, GitObject]:
    """Return the object that each name stands for, such as `<commit>:<path>`, except for those that are missing."""
    names = [name for name in names if "\n" not in name]
    if not names:
        return {}
    answers = repository.lines("cat-file", "--batch-check", stdin=repos.input_lines(names))
    found = {}
    for name, answer in zip(names, answers, strict=True):
        *words, size = answer.split()
        if size.isdigit():
            object_hash, kind = words
            found[name] = GitObject(object_hash, kind, int(size))
    return found


def read_blobs(repository: repos.Repository, hashes: Sequence[str]) -> list[bytes]:
    """Return the content of each blob, in order. Raises GitError if one is missing."""
    if not hashes:
        return []
    output = repository.run("cat-file", "--batch", stdin=repos.input_lines(hashes))
    # Each object is a header line that ends with its size, then its content, then a line end.
    contents = []
    position = 0
    for _ in hashes:
        start = output.index(b"\n", position) + 1
        header = output[position:start]
        size = header.split()[-1]
        if not size.isdigit():
            raise repos.GitError(f"An object is missing in {repository.root}")
        end = start + int(size)
        contents.append(output[start:end])
        position = end + 1
    return contents


def read_files(repository: repos.Repository, paths_by_blob: dict[str, str]) -> dict[str, bytes]:
    """Return each blob's content. Git is asked only for those that are not the same as the working file."""
    contents = {}
    for blob, path in paths_by_blob.items():
        with suppress(OSError, Refused):
            content = files.read_limited(files.safe_join(repository.root, path), MAX_WORKING_FILE_BYTES)
            if blob_hash(content, "sha1" if len(blob) == SHA1_CHARS else "sha256") == blob:
                contents[blob] = content
    others = [blob for blob in paths_by_blob if blob not in contents]
    return contents | dict(zip(others, read_blobs(repository, others), strict=True))


def blob_hash(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
