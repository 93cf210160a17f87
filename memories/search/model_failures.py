"""Why the search model could not be downloaded or loaded. It is noted in a file, since any process may be asked."""

import errno
import os
import shutil
import ssl
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from django.conf import settings

from memories.lib import files
from memories.search import model_files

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


def record_failure(sentence: str) -> None:
    """The note counts for as long as the model's files stay as they are."""
    with suppress(OSError):
        text = f"{model_files.files_stamp()}\n{sentence}"
        files.write_if_changed(_failure_path(), text.encode(errors="replace"))


def clear_failure() -> None:
    with suppress(OSError):
        _failure_path().unlink()


def recorded_failure() -> str:
    try:
        content = files.read_limited(_failure_path(), MAX_FAILURE_BYTES)
    except OSError:
        return ""
    stamp, _, sentence = files.decode_text(content, "replace").partition("\n")
    if stamp != model_files.files_stamp():
        return ""
    return sentence


def why_missing() -> str:
    sentence = recorded_failure()
    if sentence:
        return sentence
    if shutil.disk_usage(settings.DATA_DIR).free < MIN_FREE_BYTES:  # there was no room for a note either
        return f"The model cannot be downloaded: {DISK_FULL}."
    return "The model has not been downloaded yet."


def _failure_path() -> Path:
    return Path(settings.DATA_DIR, FAILURE_FILE)


def explain_download_error(error: BaseException) -> str:
    """In Pilot's own words, since a library's can quote an address with its password or signature."""
    # The library's own error says "check your connection" whatever went wrong, so the first cause comes first.
    causes = list(_causes(error))
    causes.reverse()
    for explain in (_local_cause, _answer, _network_cause):
        for cause in causes:
            reason = explain(cause)
            if reason:
                return f"The model could not be downloaded: {reason}."
    first_cause = type(causes[0]).__name__
    return f"The model could not be downloaded from {_host()} ({first_cause})."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _local_cause(error: BaseException) -> str:
    from huggingface_hub.errors import OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled):
        return "offline mode is on (HF_HUB_OFFLINE)"
    cache = model_files.cache_folder()
    if _is_out_of_space(error):
        return f"{DISK_FULL} where {cache} is"
    hub_home = str(Path(cache).parent)
    if isinstance(error, OSError) and str(error.filename).startswith(hub_home):
        return f"the cache {cache} cannot be written to ({error.strerror}); HF_HUB_CACHE can name another"
    return ""


def _is_out_of_space(error: BaseException) -> bool:
    """By its message, since the native downloader's errors have no number."""
    message = str(error)
    return os.strerror(errno.ENOSPC) in message or os.strerror(errno.EDQUOT) in message


def _answer(error: BaseException) -> str:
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
    if _is_a(error, "ProxyError"):
        return f"the proxy refused to connect to {_host()}"
    return ""


def _network_cause(error: BaseException) -> str:
    route = ""
    if _has_proxy():
        route = " through the proxy"
    if isinstance(error, ssl.SSLError):
        return f"no secure connection to {_host()} could be made{route}"
    if _is_a(error, "TimeoutException"):
        return f"{_host()} did not answer in time{route}"
    if _is_a(error, "ConnectError"):
        return f"there is no connection to {_host()}{route}"
    if _is_a(error, "TransportError"):
        return f"the connection to {_host()}{route} broke off"
    return ""


def _is_a(error: BaseException, name: str) -> bool:
    """By name, since huggingface_hub's versions use different HTTP packages with the same errors."""
    return any(kind.__name__ == name for kind in type(error).__mro__)


def _host() -> str:
    from huggingface_hub import constants

    return urlsplit(constants.ENDPOINT).hostname or "the address in HF_ENDPOINT"


def _has_proxy() -> bool:
    if PROXY_SCHEMES.isdisjoint(getproxies()):
        return False
    return not proxy_bypass(_host())
