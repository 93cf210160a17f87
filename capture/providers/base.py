"""What the providers share: their failures, and running a child that cannot outlive its call."""

import json
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from dateutil import parser, tz

from capture.models import Provider
from capture.providers import guard
from capture.registry import OPTION
from memories.lib import jobs

CALL_SECONDS = 180
PROBE_SECONDS = 30
MAX_OUTPUT_BYTES = 8 << 20
READ_BYTES = 64 << 10
OUTPUT_WAIT_SECONDS = 0.1
EXIT_WAIT_SECONDS = 0.005  # a child that has closed its pipes is about to exit
MAX_TOKEN_COUNT = 1 << 40  # a larger one is nonsense
SIGNED_OUT_STATUS = 1

LIMIT_NOTICE = re.compile(r"(?:hit|reached) your.{0,30} limit|(?:usage|spend) limit reached", re.IGNORECASE)
MAX_NOTICE_CHARS = 400
RESET_TIME = re.compile(
    r"(?:try again|resets?)(?: at| on)? (?P<time>.{0,40}?\d ?[ap]m)\b(?: \((?P<zone>[\w/+-]{1,40})\))?", re.IGNORECASE
)
REFUSAL = re.compile(
    r"content.?(?:filter|policy|management)|usage polic|flagged|invalid.?prompt|guardrail", re.IGNORECASE
)
NO_CONNECTION = re.compile(
    r"connection (?:refused|failed|error)|unable to connect|error sending request|certificate"
    r"|\b(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(?:HOST|NET)UNREACH)\b",
    re.IGNORECASE,
)
MODEL_NOT_ENABLED = re.compile(
    r"model.{0,200}(?:does not exist|not (?:found|supported|available|enabled|allowed)|is invalid)"
    r"|(?:invalid|unknown|no such|unsupported) model|(?:access|issue with)(?: to)?(?: the| this)?(?: selected)? model",
    re.IGNORECASE,
)
NO_LOGIN = re.compile(r'"loggedIn": ?false|not (?:logged|signed) in', re.IGNORECASE)
ERROR_LINE = re.compile(r"\s*\w*error\b", re.IGNORECASE)

State = Provider.State
Cause = Provider.Cause


class Failure(Exception):
    """The provider could not do the work. It is no fault of the batch."""

    def __init__(self, state: str, reason: str, retry_at: datetime | None = None, cause: str = "") -> None:
        super().__init__(reason)
        self.state = state
        self.reason = reason
        self.retry_at = retry_at
        self.cause = cause


class Broken(Failure):
    """The program itself does not work, whoever is signed in."""

    def __init__(self, program: str, complaint: str) -> None:
        super().__init__(State.UNAVAILABLE, f"{program} does not work: {complaint}", cause=Cause.BROKEN)


class Unanswered(Failure):
    """The request went out and Pilot gave up on it, so it may well have been paid for."""


class Unreproducible(Failure):
    """Pilot cannot act under the session's account as things stand. The provider itself is sound."""

    def __init__(self, reason: str) -> None:
        super().__init__(State.UNAVAILABLE, reason)

    @classmethod
    def at_another_endpoint(cls, shown: str) -> "Unreproducible":
        return cls(f"Its transcript shows an endpoint ({shown}) that its agent's settings do not lead to here.")

    @classmethod
    def for_lack_of(cls, names: Sequence[str], agent: str) -> "Unreproducible":
        lacking = " and ".join(name.removeprefix(OPTION) for name in names)
        return cls(
            f"It needs {lacking}, which Pilot never stores. It goes on at the next `{agent}` session there under "
            "that account, or after `pilot-memory start` in a shell that has the same variables."
        )


class BadAnswer(Exception):
    """The provider ran, and this batch led to nothing usable."""


@dataclass(frozen=True)
class CliOutput:
    code: int
    stdout: str
    stderr: str
    model: str = ""  # that really ran

    def objects(self) -> Iterator[dict[str, Any]]:
        for line in self.stdout.split("\n"):
            with suppress(ValueError, RecursionError):
                if line.startswith("{"):
                    yield json.loads(line)

    def of_type(self, kind: str) -> list[dict[str, Any]]:
        return [line for line in self.objects() if line.get("type") == kind]

    def complaint(self) -> str:
        _, _, last_line = self.stderr.strip().rpartition("\n")
        return last_line or f"It exited with status {self.code} and no answer."

    def crash(self) -> str:
        """A stack trace seldom ends with its error."""
        for line in self.stderr.splitlines():
            if ERROR_LINE.match(line):
                return line.strip()
        return self.complaint()


@dataclass(frozen=True)
class CliRunner:
    program: str
    environment: dict[str, str]
    folder: Path  # empty; files that the CLI needs go beside it
    options: dict[str, str] = field(default_factory=dict)  # of the session's own command line
    secret_names: frozenset[str] = frozenset()  # of those in either whose values may go in no file or argument
    session_model: str = ""  # the one that the session used, which is the last resort

    def file(self, name: str, content: str) -> str:
        path = self.folder.parent / name
        path.write_text(content, encoding="utf-8")
        return str(path)

    def without(self, *names: str) -> "CliRunner":
        kept = {name: value for name, value in self.environment.items() if name not in names}
        return replace(self, environment=kept)

    def having(self, variables: dict[str, str]) -> "CliRunner":
        return replace(self, environment=self.environment | variables)

    def send(self, *arguments: str, request: str) -> CliOutput:
        """A run that costs tokens."""
        try:
            return self.run(*arguments, stdin=request, seconds=CALL_SECONDS)
        except Failure as failure:
            raise Unanswered(failure.state, failure.reason) from failure

    def run(self, *arguments: str, stdin: str = "", seconds: float = PROBE_SECONDS) -> CliOutput:
        mark = self.environment[guard.MARK]
        guard_command = [sys.executable, "-I", guard.__file__, mark]
        leader = subprocess.Popen(guard_command, stdin=subprocess.PIPE, process_group=0)
        with leader, tempfile.TemporaryFile() as prompt:
            prompt.write(stdin.encode())
            prompt.seek(0)
            with subprocess.Popen(
                [self.program, *arguments],
                stdin=prompt,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.folder,
                env=self.environment,
                process_group=leader.pid,
            ) as child:
                try:
                    stdout, stderr = _collect_output(child, seconds)
                finally:
                    child.kill()
                    guard.kill_marked_processes(mark)
                    os.killpg(leader.pid, signal.SIGKILL)  # last, so that the guard takes over if Pilot is killed here
        return CliOutput(child.returncode, _decode(stdout), _decode(stderr))


def _decode(output: bytearray) -> str:
    return output.decode(errors="replace")


def _collect_output(child: "subprocess.Popen[bytes]", seconds: float) -> tuple[bytearray, bytearray]:
    """Its output and its errors. Unlike `communicate`, this has a size limit, and ends when the child does."""
    deadline = time.monotonic() + seconds
    stdout = bytearray()
    stderr = bytearray()
    with selectors.DefaultSelector() as selector:
        assert child.stdout and child.stderr
        selector.register(child.stdout, selectors.EVENT_READ, stdout)
        selector.register(child.stderr, selectors.EVENT_READ, stderr)
        while True:
            if child.poll() is not None:
                # A child of its own may hold the pipes open for ever, so only what is there already is read.
                if not _read_ready(selector, timeout=0):
                    return stdout, stderr
            elif selector.get_map():
                _read_ready(selector, OUTPUT_WAIT_SECONDS)
            else:
                time.sleep(EXIT_WAIT_SECONDS)

            if len(stdout) + len(stderr) > MAX_OUTPUT_BYTES:
                raise Failure(State.TEMPORARY, f"It wrote more than {MAX_OUTPUT_BYTES:,} bytes.")
            if time.monotonic() > deadline:
                raise Failure(State.TEMPORARY, f"It gave no answer within {seconds:g} seconds.")
            if jobs.stopping.is_set():
                raise Failure(State.READY, "")  # the provider is not at fault


def _read_ready(selector: selectors.BaseSelector, timeout: float) -> bool:
    """Add to each pipe's buffer. Returns whether any pipe was ready."""
    ready = selector.select(timeout)
    for key, _events in ready:
        chunk = os.read(key.fd, READ_BYTES)
        if chunk:
            key.data.extend(chunk)
        else:
            selector.unregister(key.fileobj)
    return bool(ready)


def read_version(runner: CliRunner) -> str:
    """What it prints for `--version`. Raises Broken if it cannot do even that."""
    output = runner.run("--version")
    if output.code:
        raise Broken(runner.program, output.crash())
    return output.stdout


def sign_in_failure(runner: CliRunner, probe: CliOutput, command: str) -> Failure:
    """Why a probe of the login failed: a crash also exits with 1."""
    if not NO_LOGIN.search(probe.stdout + probe.stderr):
        if probe.code != SIGNED_OUT_STATUS or probe.stderr.strip():
            return Broken(runner.program, probe.crash())
        read_version(runner)  # raises Broken if it fails in silence at everything
    return Failure(State.SIGNED_OUT, f"Not signed in. Run `{command}`.", cause=Cause.NO_LOGIN)


def outage(message: str) -> Failure:
    if NO_CONNECTION.search(message):
        return Failure(State.TEMPORARY, message, cause=Cause.UNREACHABLE)
    return Failure(State.TEMPORARY, message)


def says_limit(message: str) -> bool:
    """A notice of a limit has been known to come as an ordinary answer."""
    return len(message) < MAX_NOTICE_CHARS and bool(LIMIT_NOTICE.search(message))


def reset_time(message: str) -> datetime | None:
    """From "try again at 1:34 PM" or "resets 3pm (Europe/Oslo)", which have a date only when that is not today."""
    found = RESET_TIME.search(message)
    if not found:
        return None
    zone = tz.gettz(found["zone"]) or tz.tzlocal()
    now = datetime.now(zone)
    this_hour = now.replace(minute=0, second=0, microsecond=0)
    try:
        moment = parser.parse(found["time"], default=this_hour)
    except (ValueError, OverflowError):
        return None
    moment += timedelta(minutes=1)  # the seconds are not given
    if moment <= now:
        moment += timedelta(days=1)
    return moment


def count_tokens(usage: object, *names: str) -> int:
    if not isinstance(usage, dict):
        return 0
    total = 0
    for name in names:
        count = usage.get(name)
        if isinstance(count, int) and 0 < count < MAX_TOKEN_COUNT:
            total += count
    return total
