"""A full check, with a remedy for each fault. It changes nothing that a user stored."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from django.conf import settings
from django.db import DatabaseError, connection

from capture import providers
from capture.models import Provider
from capture.providers.base import Failure
from memories import git
from memories.errors import Refused
from memories.models import Project
from memories.search import embedding, index
from memories.sharing import incoming, team
from pilot_site import serving, status, storage
from pilot_site.agents import configs, connecting, launchers
from pilot_site.client import server

MIN_FREE_BYTES = 200 << 20
OK, NOTE, FAULT = "ok", "note", "fault"


@dataclass(frozen=True)
class Check:
    name: str
    level: str
    finding: str
    remedy: str = ""


def examine() -> Iterator[Check]:
    data = settings.DATA_DIR
    try:
        storage.make_folders()
        (probe := data / "locks" / "probe").touch()
        probe.unlink()
    except (Refused, OSError) as error:
        yield Check("Data folder", FAULT, str(error), f"Make {data} writable, or set PILOT_MEMORY_DATA_DIR.")
        return
    free = shutil.disk_usage(data).free
    level = OK if free >= MIN_FREE_BYTES else FAULT
    yield Check("Disk", level, f"{free >> 20:,} MB free in {data}.", "Free some space." if level == FAULT else "")
    yield (history := _history())
    yield _server()
    if history.level == FAULT:
        return
    if index.is_sound():
        yield Check("Index", OK, "Sound.")
    else:
        yield Check("Index", FAULT, "It is damaged. Nothing is lost.", "Run `pilot-memory reindex`.")
    if embedding.model():
        yield Check("Search model", OK, "Search uses words and meaning.")
    else:
        remedy = "Run `pilot-memory reindex` while huggingface.co can be reached."
        yield Check("Search model", NOTE, "It is not downloaded, so search uses words alone.", remedy)
    for provider in providers.every():
        yield from _agent(provider)
    yield from _sharing()
    for message in status.capture_faults():
        yield Check("Capture", FAULT, message, "`pilot-memory flush` tries again.")


def _history() -> Check:
    try:
        storage.prepare()
        with connection.cursor() as cursor:
            verdict = cursor.execute("PRAGMA integrity_check(1)").fetchone()[0]
            if verdict == "ok" and cursor.execute("PRAGMA foreign_key_check").fetchone():
                verdict = "a row points to one that is missing"
    except Refused as refusal:
        return Check("History", FAULT, str(refusal))
    except DatabaseError as error:
        verdict = str(error)
    if verdict == "ok":
        return Check("History", OK, "Sound.")
    return Check(
        "History", FAULT, f"{settings.HISTORY_FILE} is damaged: {' '.join(verdict.split())}.", storage.remedy()
    )


def _server() -> Check:
    if not (running := serving.address()):
        return Check("Server", OK, "Not running. It starts when an agent needs it.")
    if server.is_up(str(settings.DATA_DIR)):
        return Check("Server", OK, f"Running at {running['url']}.")
    return Check("Server", FAULT, "It does not answer.", "Run `pilot-memory stop`, then `pilot-memory start`.")


def _agent(provider: Provider) -> Iterator[Check]:
    title, connect = providers.CLIS[provider.name].TITLE, f"Run `pilot-memory connect {provider.name}`."
    missing = connecting.fault(provider.name)
    if missing and not providers.program(provider):
        yield Check(title, OK, "Not installed.")
        return
    if not provider.allowed:
        yield Check(title, NOTE, "Not connected, by your choice.", connect)
        return
    if missing:
        yield Check(title, FAULT if provider.environment else NOTE, f"Not connected: {missing}", connect)
    elif broken := launchers.fault("hook") or launchers.fault("mcp"):
        yield Check(title, FAULT, broken, connect)
    elif provider.name == "codex" and not connecting.codex_hooks_are_approved(configs.EVENTS):
        yield Check(title, FAULT, "Its hooks are not approved, so nothing is captured.", connecting.APPROVAL)
    elif notice := connecting.upgrade_notice(provider.name):
        yield Check(title, NOTE, notice, connect)
    elif provider.name == "codex" and not connecting.codex_hooks_are_approved():
        yield Check(title, NOTE, "Its new hooks are not approved, so it gets no hint at an error.", connecting.APPROVAL)
    else:
        yield Check(title, OK, "Its hooks and the MCP server are in place.")
    try:
        with providers.runner(provider) as runner:
            providers.CLIS[provider.name].sign_in(runner)
    except Failure as failure:
        yield Check(f"{title} as provider", FAULT, Provider.State(failure.state).label + ".", failure.reason)
    else:
        if provider.state == Provider.State.READY:
            yield Check(f"{title} as provider", OK, "Signed in.")
        else:
            finding = f"Signed in, but its last call failed: {provider.reason}"
            yield Check(f"{title} as provider", NOTE, finding, "`pilot-memory flush` tries again now.")


def _sharing() -> Iterator[Check]:
    for project in Project.objects.filter(sharing=True):
        for checkout in project.present_checkouts():
            repository = git.at(checkout.root)
            if problem := team.missing(checkout.root) or (repository and team.obstacle(repository)):
                yield Check("Sharing", FAULT, f"{checkout}: {problem}", "Mend that, or run `pilot-memory share off`.")
            else:
                yield Check("Sharing", OK, f"On in {checkout}.")
    for line in incoming.problems()[:10]:
        finding = f"{line['checkout']}/{line['file']}:{line['line']}: {line['message']}."
        yield Check("Archives", NOTE, finding, "Mend or delete that line; the others are read.")
