"""What a provider is: the variables that make an account, and the functions that its module has."""

import json
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from capture.providers import guard
from capture.providers.failures import BrokenProgram, Cause, ProviderFailure, State, UnansweredCall
from capture.registry import Environment
from memories.lib import files, jobs

# JOINED: What the providers share: their failures, and running a child that cannot outlive its call.

CALL_SECONDS = 180
PROBE_SECONDS = 30
MAX_OUTPUT_BYTES = 8 << 20
READ_BYTES = 64 << 10
OUTPUT_WAIT_SECONDS = 0.1
EXIT_WAIT_SECONDS = 0.005  # a child that has closed its pipes is about to exit
MAX_TOKEN_COUNT = 1 << 40  # a larger one is nonsense
SIGNED_OUT_STATUS = 1
NO_LOGIN = re.compile(r'"loggedIn": ?false|not (?:logged|signed) in', re.IGNORECASE)
ERROR_LINE = re.compile(r"\s*\w*error\b", re.IGNORECASE)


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
        except ProviderFailure as failure:
            raise UnansweredCall(failure.state, failure.reason) from failure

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
                raise ProviderFailure(State.TEMPORARY, f"It wrote more than {MAX_OUTPUT_BYTES:,} bytes.")
            if time.monotonic() > deadline:
                raise ProviderFailure(State.TEMPORARY, f"It gave no answer within {seconds:g} seconds.")
            if jobs.stopping.is_set():
                raise ProviderFailure(State.READY, "")  # the provider is not at fault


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
        raise BrokenProgram(runner.program, output.crash())
    return output.stdout


def sign_in_failure(runner: CliRunner, probe: CliOutput, command: str) -> ProviderFailure:
    """Why a probe of the login failed: a crash also exits with 1."""
    if not NO_LOGIN.search(probe.stdout + probe.stderr):
        if probe.code != SIGNED_OUT_STATUS or probe.stderr.strip():
            return BrokenProgram(runner.program, probe.crash())
        read_version(runner)  # raises Broken if it fails in silence at everything
    return ProviderFailure(State.SIGNED_OUT, f"Not signed in. Run `{command}`.", cause=Cause.NO_LOGIN)


def count_tokens(usage: object, *names: str) -> int:
    if not isinstance(usage, dict):
        return 0
    total = 0
    for name in names:
        count = usage.get(name)
        if isinstance(count, int) and 0 < count < MAX_TOKEN_COUNT:
            total += count
    return total


PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
NETWORK_VARIABLES = (*PROXIES, *map(str.lower, PROXIES), *CERTIFICATES)
VARIABLE_NAME = re.compile(r"(?<=[$'\"{.])[A-Z][A-Z0-9_]+")  # as in $NAME, ${NAME}, env["NAME"] or env.NAME
MAX_SCRIPT_BYTES = 64 << 10


@dataclass(frozen=True)
class AccountVariables:
    """What of a session's surroundings a call takes. A name that ends in * stands for all that begin so."""

    endpoint: Sequence[str]  # they say where requests go, and so tell accounts apart
    companions: Sequence[str]  # proxies, certificates and opt-outs
    credentials: Sequence[str]  # never written down; one that the session had is required, unless it is optional
    optional: Sequence[str] = ()  # a stored login does in their place
    required: Sequence[str] = ()  # whether or not a hook noted them


@dataclass(frozen=True)
class AccountClues:
    """What a transcript says of its session's account."""

    provider: str = ""
    model: str = ""
    was_hooked: bool = False  # a hook noted its variables, so they need not be inferred


class ProviderCli(Protocol):
    """A module in this package."""

    @property
    def NOTED(self) -> AccountVariables:
        """All that a hook should note, for any account."""

    @property
    def PLACES(self) -> Sequence[str]:
        """Where its program may be, beside the PATH."""

    @property
    def SIGN_IN(self) -> str:
        """The command with which a user signs in."""

    @property
    def OLDEST(self) -> str:
        """The first version that has every option which `call` gives."""

    def needs(self, home: Path, noted: Environment) -> AccountVariables: ...

    def own_endpoints(self, home: Path, noted: Environment) -> list[str]:
        """The addresses, clouds or providers that take the place of the vendor's own service."""

    def configured(self, home: Path, folder: Path | None) -> dict[str, str]:
        """The variables that its settings give a session in this folder."""

    def project_with_account(self, home: Path, noted: Environment, folder: Path | None) -> Path | None:
        """The folder whose own settings choose the endpoint or the credential, if any does."""

    def project_variables(self, home: Path, environment: Environment) -> list[str]:
        """Those of a command's environment that come from the settings of the project that it runs in."""

    def pin(self, home: Path) -> dict[str, str]:
        """What `refine` needs in order to notice that the home's files have been changed since a session started."""

    def is_home_of(self, folder: Path, transcript: Path) -> bool: ...

    def refine(self, home: Path, noted: Environment, clues: AccountClues) -> Environment:
        """With what only the transcript shows. Raises Unreproducible if the account cannot be told or used."""

    def sign_in(self, runner: CliRunner) -> CliRunner:
        """The runner with the credential that should pay. Raises Failure if there is none."""

    def is_signed_in(self, probe: CliOutput) -> bool: ...

    def call(self, runner: CliRunner, instructions: str, request: str, schema: dict[str, Any]) -> CliOutput: ...

    def answer(self, output: CliOutput) -> object: ...

    def tokens(self, output: CliOutput) -> int: ...

    def is_low_cost(self, model: str) -> bool: ...


CLIS: dict[str, ProviderCli] = {}  # by agent; `pilot_site.agents.registry` fills it


def select_variables(surroundings: Environment, names: Iterable[str]) -> dict[str, str]:
    """Those of these names that are set. A name that ends in * stands for all that begin so."""
    exact = set(names)
    prefixes = tuple(name.removesuffix("*") for name in exact if name.endswith("*"))
    found = {}
    for name, value in surroundings.items():
        if not value:
            continue
        if name in exact or name.startswith(prefixes):
            found[name] = value
    return found


def variables_used_by(command: str) -> list[str]:
    """Those that a user's helper for credentials may read: the capitalised names in it, and in the scripts it runs."""
    names = VARIABLE_NAME.findall(command)
    for word in command.split():
        with suppress(OSError, ValueError, RuntimeError):
            script = Path(word.strip("\"'")).expanduser()
            if script.is_absolute():
                content = files.read_limited(script.resolve(), MAX_SCRIPT_BYTES)
                names += VARIABLE_NAME.findall(files.decode_text(content))
    return names
