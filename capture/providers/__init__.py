"""Choosing a provider, calling it, and resting it when it fails."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from types import ModuleType

from django.utils import timezone

from capture import batches, findings, spend
from capture.models import Provider
from capture.providers import claude, codex, guard
from capture.providers.base import Failure, Runner, State
from memories.text import clean, one_line

CLIS: dict[str, ModuleType] = {"claude": claude, "codex": codex}
FOLDER_PREFIX = "pilot-synthesis-"
# The first rest in seconds. It doubles with each failure in a row, up to the second number.
RESTS = {
    State.MISSING: (60, 60),
    State.SIGNED_OUT: (30, 600),
    State.TEMPORARY: (15, 900),
    State.QUOTA: (900, 3600),
    State.UNAVAILABLE: (600, 3600),
}
LONGEST_REST = timedelta(days=1)  # however far off a stated reset is
BAD_ANSWERS_IN_A_ROW = 12  # halving a full batch down to one bad item takes fewer
NO_USABLE_ANSWER = "It keeps giving answers that are not findings."
# What a hook inherits from the session that started the server, and would make a child act as part of it.
SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT")

logger = logging.getLogger(__name__)


def every() -> list[Provider]:
    known = Provider.objects.in_bulk()
    return [known.get(name) or Provider(name=name) for name in CLIS]


def get(name: str) -> Provider:
    return Provider.objects.filter(name=name).first() or Provider(name=name)


def in_order(agent: str) -> list[Provider]:
    """Those that may be tried now, the session's own vendor first."""
    usable = [one for one in every() if one.allowed and not one.is_resting and program(one)]
    return sorted(usable, key=lambda one: one.name != agent)


def home(name: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(CLIS[name].HOME_VARIABLE) or CLIS[name].HOME))


def is_own_run(cwd: str) -> bool:
    return Path(cwd).parent.name.startswith(FOLDER_PREFIX)


def allow(name: str, allowed: bool) -> None:
    """Codex starts the bridge, and so perhaps the server, with almost no environment. So note what this one has."""
    cli = CLIS[name]
    noted = {key: os.environ[key] for key in ("PATH", cli.HOME_VARIABLE, *cli.ENDPOINT_VARIABLES) if key in os.environ}
    # A value with a credential in it is not stored; None says that it is needed.
    environment = {key: value if clean(value) == value.strip() else None for key, value in noted.items()}
    Provider(name=name, allowed=allowed, environment=environment if allowed else {}).save()


def _search_path(provider: Provider) -> str:
    folders = f"{os.environ.get('PATH', '')}{os.pathsep}{provider.environment.get('PATH') or ''}".split(os.pathsep)
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))


def program(provider: Provider) -> str | None:
    return shutil.which(provider.name, path=_search_path(provider))


@contextmanager
def runner(provider: Provider) -> Iterator[Runner]:
    if not (found := program(provider)):
        raise Failure(State.MISSING, f"`{provider.name}` is not on the PATH.")
    environment = provider.environment | {
        key: value for key, value in os.environ.items() if key not in SESSION_VARIABLES
    }
    if lost := [key for key, value in environment.items() if value is None and key != "PATH"]:
        raise Failure(State.UNAVAILABLE, f"{lost[0]} was set at `connect` and is not now. Restart Pilot with it set.")
    try:
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as parent:
            (folder := Path(parent, "empty")).mkdir()
            environment |= {"PATH": _search_path(provider), "PWD": str(folder), guard.MARK: parent}
            yield Runner(found, environment, folder)
    except OSError as error:
        raise Failure(State.TEMPORARY, f"It could not be run: {error.strerror}.") from error


def ask(provider: Provider, request: batches.Request) -> object:
    cli = CLIS[provider.name]
    with runner(provider) as plain:
        schema = findings.SCHEMA if cli is codex else findings.LENIENT_SCHEMA  # OpenAI allows no optional field
        output = cli.call(cli.sign_in(plain), batches.INSTRUCTIONS, request.text, schema)
    estimate = request.tokens  # for a call that reports no usage
    try:
        return cli.answer(output)
    except Failure:
        estimate = 0
        raise
    finally:
        spend.record(provider.name, cli.tokens(output) or estimate)


def rest(provider: Provider, failure: Failure) -> None:
    if failure.state == State.READY:  # the server is stopping
        return
    now = timezone.now()
    first, longest = RESTS[State(failure.state)]
    retry_at = now + timedelta(seconds=min(first * 2 ** min(provider.failures, 20), longest))
    if failure.retry_at and failure.retry_at > now:
        retry_at = min(failure.retry_at, now + LONGEST_REST)
    reason = one_line(clean(failure.reason), 300)
    _update(
        provider, state=failure.state, reason=reason, failures=provider.failures + 1, failed_at=now, retry_at=retry_at
    )
    logger.info("%s rests until %s (%s)", provider.name, retry_at.isoformat(timespec="seconds"), failure.state)


def note_bad_answer(provider: Provider) -> None:
    failures = provider.failures if provider.state == State.READY or provider.reason == NO_USABLE_ANSWER else 0
    if failures + 1 >= BAD_ANSWERS_IN_A_ROW:  # then it is not the batch's fault
        rest(provider, Failure(State.UNAVAILABLE, NO_USABLE_ANSWER))
    else:
        _update(provider, state=State.READY, reason="", failures=failures + 1, retry_at=None)


def note_success(provider: Provider) -> None:
    _update(provider, state=State.READY, reason="", failures=0, failed_at=None, retry_at=None)


def wake_all() -> None:
    Provider.objects.update(retry_at=None)


def _update(provider: Provider, **values: object) -> None:
    """Leaves `allowed` alone: the user may have disconnected during the call."""
    Provider.objects.update_or_create(name=provider.name, defaults=values)
