"""The search model's files in the Hugging Face cache, and why they could not be downloaded or loaded.

Pilot uses the one revision that it was measured with. A failure is recorded in a file, since any process may be asked.
"""

import errno
import hashlib
import os
import shutil
import ssl
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from django.conf import settings

from memories.lib import caches, files

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
SHA256 = {
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
FILES = tuple(SHA256)
# The table with a row of bytes for each token, and where it lies in that revision's weights.
TOKEN_TABLE = "embeddings.word_embeddings.weight_quantized"
TOKEN_TABLE_OFFSET = 288_599
TOKEN_TABLE_ROWS = 30_522

FAILURE_FILE = "model-failure.txt"
MAX_FAILURE_BYTES = 16 << 10
MIN_FREE_BYTES = 1 << 20
DISK_FULL = "the disk is full"
PROXY_SCHEMES = {"https", "http", "all"}
HTTP_MEANINGS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "refused the request",
    HTTPStatus.FORBIDDEN: "refused the request",
    HTTPStatus.NOT_FOUND: "does not have it",
    HTTPStatus.TOO_MANY_REQUESTS: "has had too many requests",
}


def cache_folder() -> str:
    from huggingface_hub import constants  # the rest of that package would cost 20 MB

    return constants.HF_HUB_CACHE


@caches.memoize(1)
def _snapshot_paths(cache: str) -> tuple[Path, ...]:
    folder = "models--" + REPOSITORY.replace("/", "--")
    snapshot = Path(cache, folder, "snapshots", REVISION)
    return tuple(snapshot / name for name in FILES)


def cached_files() -> list[Path]:
    """Return the model's files, or nothing unless they are all there."""
    paths = _snapshot_paths(cache_folder())
    if all(os.path.isfile(path) for path in paths):
        return list(paths)
    return []


def files_signature() -> str:
    """Return a string that changes when the files do. It is empty unless they are all there."""
    return " ".join(map(files.file_signature, cached_files()))


def damaged_files() -> list[str]:
    """Return the names of the files that are there, but differ from what was published."""
    names = []
    for name, path in zip(FILES, _snapshot_paths(cache_folder()), strict=True):
        signature = files.file_signature(path)
        if signature and _digest(path, signature) != SHA256[name]:
            names.append(name)
    return names


@caches.memoize(len(FILES))
def _digest(path: Path, signature: str) -> str:
    """Return a file's SHA-256. `signature` is only a part of the cache's key, so that a changed file is read again."""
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


def record_failure(sentence: str) -> None:
    """Record why the model cannot be used. The record holds for as long as the model's files stay as they are."""
    with suppress(OSError):
        text = f"{files_signature()}\n{sentence}"
        files.write_if_changed(_failure_path(), text.encode(errors="replace"))


def clear_failure() -> None:
    with suppress(OSError):
        _failure_path().unlink()


def recorded_failure() -> str:
    try:
        content = files.read_limited(_failure_path(), MAX_FAILURE_BYTES)
    except OSError:
        return ""
    signature, _, sentence = files.decode_text(content, "replace").partition("\n")
    return sentence if signature == files_signature() else ""


def why_missing() -> str:
    """Return why the model's files are not there, in a sentence for the user."""
    sentence = recorded_failure()
    if sentence:
        return sentence
    if shutil.disk_usage(settings.DATA_DIR).free < MIN_FREE_BYTES:  # there was no room for a record either
        return f"The model cannot be downloaded: {DISK_FULL}."
    return "The model has not been downloaded yet."


def _failure_path() -> Path:
    return Path(settings.DATA_DIR, FAILURE_FILE)


def explain_download_error(error: BaseException) -> str:
    """Describe a failed download in Pilot's own words, since a library's can quote an address with its password."""
    # The library's own error says "check your connection" whatever went wrong, so the first cause comes first.
    causes = [error]
    while earlier := causes[0].__cause__ or causes[0].__context__:
        causes.insert(0, earlier)
    for explain in (_local_cause, _response_cause, _network_cause):
        for cause in causes:
            reason = explain(cause)
            if reason:
                return f"The model could not be downloaded: {reason}."
    first_cause = type(causes[0]).__name__
    return f"The model could not be downloaded from {_host()} ({first_cause})."


def _local_cause(error: BaseException) -> str:
    from huggingface_hub.errors import OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled):
        return "offline mode is on (HF_HUB_OFFLINE)"
    cache = cache_folder()
    # The native downloader's errors have no number, so a full disk is told by the message.
    if os.strerror(errno.ENOSPC) in str(error) or os.strerror(errno.EDQUOT) in str(error):
        return f"{DISK_FULL} where {cache} is"
    hub_home = str(Path(cache).parent)
    if isinstance(error, OSError) and str(error.filename).startswith(hub_home):
        return f"the cache {cache} cannot be written to ({error.strerror}); HF_HUB_CACHE can name another"
    return ""


def _response_cause(error: BaseException) -> str:
    """Describe a failure in which something did answer: the host, a proxy, or a server with a bad certificate."""
    from huggingface_hub.errors import FileMetadataError

    if isinstance(error, FileMetadataError):
        return f"something else answered in place of {_host()}, as a proxy or a sign-in page does"
    response = getattr(error, "response", None)
    code = getattr(response, "status_code", None)
    if code:
        meaning = HTTP_MEANINGS.get(code, "answered with an error")
        return f"{_host()} {meaning} (HTTP {code})"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate of {_host()} is not trusted; SSL_CERT_FILE can name your network's authority"
    if _is_instance_named(error, "ProxyError"):
        return f"the proxy refused to connect to {_host()}"
    return ""


def _network_cause(error: BaseException) -> str:
    uses_proxy = not PROXY_SCHEMES.isdisjoint(getproxies()) and not proxy_bypass(_host())
    route = " through the proxy" if uses_proxy else ""
    if isinstance(error, ssl.SSLError):
        return f"no secure connection to {_host()} could be made{route}"
    if _is_instance_named(error, "TimeoutException"):
        return f"{_host()} did not answer in time{route}"
    if _is_instance_named(error, "ConnectError"):
        return f"there is no connection to {_host()}{route}"
    if _is_instance_named(error, "TransportError"):
        return f"the connection to {_host()}{route} broke off"
    return ""


def _is_instance_named(error: BaseException, name: str) -> bool:
    """Match an error's class by name: huggingface_hub's versions use different HTTP packages with the same errors."""
    return any(kind.__name__ == name for kind in type(error).__mro__)


def _host() -> str:
    from huggingface_hub import constants

    return urlsplit(constants.ENDPOINT).hostname or "the address in HF_ENDPOINT"
