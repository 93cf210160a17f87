"""A full check, with a remedy for each fault. It changes nothing that a user stored."""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

from capture.agents import Surroundings
from capture.providers import accounts, conditions, homes, probing
from capture.providers.base import State, Unreproducible
from capture.providers.conditions import Condition
from memories import git, kept_out
from memories.errors import Refused
from memories.models import Checkout, Project
from memories.search import embedding, index
from memories.sharing import incoming, team
from pilot_site import health, serving, status, storage
from pilot_site.agents import checks, connecting, launchers
from pilot_site.agents.base import Integration
from pilot_site.agents.registry import INTEGRATIONS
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
    yield (listing := _kept_out())
    if FAULT in (history.level, listing.level):
        return
    try:
        yield from _workings()
    except DatabaseError as error:  # probing a provider writes, and what was found so far must still be told
        yield Check("History", FAULT, f"The other checks could not use it: {error}.", "Mend the faults above first.")


def _workings() -> Iterator[Check]:
    if index.is_sound():
        yield Check("Index", OK, "Sound.")
    else:
        yield Check("Index", FAULT, "It is damaged. Nothing is lost.", "Run `pilot-memory reindex`.")
    yield _search_model()
    for agent in INTEGRATIONS.values():
        yield from _agent(agent)
    yield from _repositories()
    yield from _sharing()
    yield from _distilling()


def _distilling() -> Iterator[Check]:
    """What Status says, now that the providers have been probed."""
    verdict = health.assess()
    for message in verdict.capture_faults:
        yield Check("Capture", FAULT, message, "`pilot-memory flush` tries again.")
    if verdict.holdup and not verdict.faults:
        yield Check("Capture", NOTE, f"{verdict.holdup.headline}.", verdict.holdup.explanation)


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


def _search_model() -> Check:
    if embedding.model():
        return Check("Search model", OK, "Search uses words and meaning.")
    if embedding.needs_download():
        remedy = "`pilot-memory reindex` tries to download it now."
    else:
        libraries = " ".join(embedding.missing_libraries() or embedding.LIBRARIES)
        remedy = f"Install {libraries} in Pilot's environment, or Pilot on Python 3.13. Then run `pilot-memory stop`."
    return Check("Search model", NOTE, f"Search uses words alone. {embedding.obstacle()}", remedy)


def _agent(agent: Integration) -> Iterator[Check]:
    """Each of its homes that is connected, and the one that this shell names."""
    connected = homes.connected(agent)
    if not (connected or connecting.is_installed(agent) or not connecting.fault(agent.name)):
        yield Check(agent.title, OK, "Not installed.")
        return
    own_home = agent.home(os.environ)
    every: dict[Path, Surroundings] = {**connected, own_home: os.environ}
    for home, surroundings in every.items():
        name = f"{agent.title} in {home}" if len(every) > 1 else agent.title
        prefix = "" if home == own_home else f"{agent.home_variable}={surroundings.get(agent.home_variable, '')} "
        connect = f"Run `{prefix}pilot-memory connect {agent.name}`."
        if not homes.is_allowed(agent, home):
            yield Check(name, NOTE, "Not connected, by your choice.", connect)
        elif missing := connecting.fault(agent.name, surroundings):
            yield Check(name, FAULT if home in connected else NOTE, f"Not connected: {missing}", connect)
        else:
            yield from _hooks(agent, surroundings, name, connect)
        if agent.provider and homes.is_allowed(agent, home) and home in homes.known(agent):
            yield _provider(agent, home, f"{name} as provider")


def _hooks(agent: Integration, surroundings: Surroundings, name: str, connect: str) -> Iterator[Check]:
    if broken := launchers.fault("hook") or launchers.fault("mcp"):
        yield Check(name, FAULT, broken, connect)
        return
    obstacles = checks.to_capture(agent, surroundings)
    found = [Check(name, FAULT if one.is_fatal else NOTE, one.finding, one.remedy) for one in obstacles]
    if notice := connecting.upgrade_notice(agent.name):
        found.append(Check(name, NOTE, notice, connect))
    yield from found or [Check(name, OK, "Its hooks and the MCP server are in place.")]


def _provider(agent: Integration, home: Path, name: str) -> Check:
    try:
        account = accounts.in_home(agent, home)
    except Unreproducible as error:
        return Check(name, FAULT, error.reason, "Mend that file.")
    readiness = probing.probe(account)
    standing = conditions.of(account.provider())
    if readiness.needs_this_shell and (obstacle := next(agent.provider_obstacles(os.environ), None)):
        return Check(name, FAULT, obstacle.finding, obstacle.remedy)
    if standing.condition != Condition.READY:
        is_fault = standing.needs_user or readiness.state != State.READY
        finding = f"{standing.condition.label}."
        return Check(name, FAULT if is_fault else NOTE, finding, f"{standing.reason} {standing.remedy}".strip())
    if warning := status.cost_warning(standing.provider):
        return Check(name, NOTE, warning, "Let this account use a low-cost model, if it has one.")
    return Check(name, OK, "Signed in.")


def _repositories() -> Iterator[Check]:
    """Git refuses a repository that another user owns, as one mounted into a container often is."""
    roots = [checkout.root for checkout in Checkout.objects.order_by("pk") if checkout.is_present()]
    here = None if kept_out.covers(Path.cwd()) else git.around(Path.cwd())
    repositories = {one.root: one for one in [here, *map(git.at, roots)] if one}
    for root, repository in repositories.items():
        try:
            repository.run("rev-parse", "--git-dir")
        except git.GitError as error:
            if "safe.directory" in error.complaint:
                remedy = f"Run `git config --global --add safe.directory {shlex.quote(str(root))}`."
                yield Check("Git", FAULT, f"It refuses {root}, which another user owns (safe.directory).", remedy)


def _kept_out() -> Check:
    try:
        folders = [entry.folder for entry in kept_out.entries()]
    except Refused as refusal:
        return Check("Kept out", FAULT, str(refusal))
    return Check("Kept out", OK, ", ".join(folders) or "Nothing.")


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
