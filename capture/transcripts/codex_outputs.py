"""The output of one of Codex's function calls: some lines of status, then what the tool printed."""

import re
from typing import NamedTuple

from capture.transcripts.codex_scripts import parse_json_object
from capture.transcripts.reader import as_dict

EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
FAILURE_WORDS = re.compile(r"failed|rejected|aborted")
FAILURE_WORDS_CHARS = 200  # how far into an output they count
SEPARATOR = "\nOutput:\n"


class CallOutput(NamedTuple):
    status: str
    body: str
    is_bare: bool  # it has no separate status, so both are the whole text


def parse_output(whole: str) -> CallOutput:
    if whole.startswith('{"output"'):
        whole = _unwrapped(whole)
    status, separator, body = whole.partition(SEPARATOR)
    if not separator:
        return CallOutput(whole, whole, is_bare=True)
    return CallOutput(status, body, is_bare=False)


def _unwrapped(whole: str) -> str:
    """Older versions give JSON."""
    wrapped = parse_json_object(whole)
    if not wrapped:
        return whole
    code = as_dict(wrapped.get("metadata")).get("exit_code", 0)
    return f"Exit code: {code}{SEPARATOR}{wrapped['output']}"


def output_result(output: CallOutput) -> tuple[str, bool]:
    """The text to keep, and whether the call failed."""
    found = EXIT_CODE.search(output.status)
    if not found:
        failed = output.is_bare and bool(FAILURE_WORDS.search(output.body[:FAILURE_WORDS_CHARS]))
        return output.body, failed
    code = found[1]
    if code == "0":
        return output.body, False
    return with_exit_code(code, output.body), True


def with_exit_code(code: object, printed: str) -> str:
    return f"Exit code {code}\n{printed}"
