"""A full check, with a remedy for each fault. It changes nothing that a user stored."""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

from capture.client import server
from capture.connections import checks, launchers
from capture.connections.integration import INTEGRATIONS, Integration
from capture.providers import accounts, calls, conditions, installations
from capture.providers.conditions import Condition
from capture.providers.failures import AccountUnavailable, State
from capture.registry import Environment
from memories import exclusions
from memories.archives import incoming
from memories.git import repos
from memories.index import embedding, index_file
from memories.lib.errors import Refused
from memories.models import Checkout, Project
from memories.sharing import team_files
from pilot_site.server import control, idle
from pilot_site.status import health, overview
from pilot_site.storage import data_folder, task_queue

MIN_FREE_BYTES = 200 << 20
MAX_NAMED_LINES = 10
REPAIR_SECONDS = 5  # how long a running server gets to put a damaged file back
RESTART_REMEDY = "Run `pilot-memory stop`, then `pilot-memory start`."
END_PROCESS_REMEDY = "If it is not just starting, end its process. It starts again when an agent needs it."

OK = "ok"
NOTE = "note"
FAULT = "fault"


@dataclass(frozen=True)
class Check:
    name: str
    level: str
    finding: str
    remedy: str = ""


def run_checks() -> Iterator[Check]:
    """Yield each check's result. Those that need the history or the exclusions are skipped if either is damaged."""
    data = settings.DATA_DIR
    try:
        data_folder.make_folders()
        probe = data / "locks" / "probe"
        probe.touch()
        probe.unlink()
    except (Refused, OSError) as error:
        yield Check("Data folder", FAULT, str(error), f"Make {data} writable, or set PILOT_MEMORY_DATA_DIR.")
        return
    yield _check_disk(data)
    history = _check_history()
    yield history
    yield _check_server()
    exclusion_list = _check_exclusions()
    yield exclusion_list
    if FAULT in (history.level, exclusion_list.level):
        return
    try:
        yield from _check_features()
    except DatabaseError as error:  # probing a provider writes, and what was found so far must still be told
        yield Check("History", FAULT, f"The other checks could not use it: {error}.", "Mend the faults above first.")


def _check_disk(data: Path) -> Check:
    free = shutil.disk_usage(data).free
    finding = f"{free >> 20:,} MB free in {data}."
    if free < MIN_FREE_BYTES:
        return Check("Disk", FAULT, finding, "Free some space.")
    return Check("Disk", OK, finding)


def _check_history() -> Check:
    try:
        data_folder.prepare_data_folder()
        damage = _damage_to_history()
    except Refused as refusal:
        return Check("History", FAULT, str(refusal))
    except DatabaseError as error:
        damage = str(error)
    if not damage:
        return Check("History", OK, "Sound.")
    on_one_line = " ".join(damage.split())
    finding = f"{settings.HISTORY_FILE} is damaged: {on_one_line}."
    return Check("History", FAULT, finding, data_folder.damaged_history_remedy())


def _damage_to_history() -> str:
    with connection.cursor() as cursor:
        (verdict,) = cursor.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            return str(verdict)
        if cursor.execute("PRAGMA foreign_key_check").fetchone():
            return "a row points to one that is missing"
    return ""


def _check_server() -> Check:
    data = str(settings.DATA_DIR)
    # A server that is starting or stopping holds the lock without an address.
    _wait_for(lambda: control.server_address() or not server.is_data_folder_locked(data))
    if not server.is_data_folder_locked(data):
        return Check("Server", OK, "Not running. It starts when an agent needs it.")
    address = control.server_address()
    if not address:
        finding = "It runs, but server.json is missing or damaged, so agents cannot find it."
        return Check("Server", FAULT, finding, END_PROCESS_REMEDY)
    if not server.is_answering(data):
        return Check("Server", FAULT, "It does not answer.", RESTART_REMEDY)
    if not _wait_for(task_queue.is_queue_valid):
        return Check("Server", FAULT, "Its queue is damaged, so no background work is done.", RESTART_REMEDY)
    return Check("Server", OK, f"Running at {address['url']}, {idle.describe_lifetime()}.")


def _wait_for(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + REPAIR_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def _check_exclusions() -> Check:
    try:
        folders = [exclusion.folder for exclusion in exclusions.current_exclusions()]
    except Refused as refusal:
        return Check("Kept out", FAULT, str(refusal))
    return Check("Kept out", OK, ", ".join(folders) or "Nothing.")


def _check_features() -> Iterator[Check]:
    if index_file.is_index_valid():
        yield Check("Index", OK, "Sound.")
    else:
        yield Check("Index", FAULT, "It is damaged. Nothing is lost.", "Run `pilot-memory reindex`.")
    yield _check_search_model()
    for agent in INTEGRATIONS.values():
        yield from _check_agent(agent)
    yield from _check_repositories()
    yield from _check_sharing()

    # Last, now that the providers have been probed: what Status says.
    assessment = health.assess_health()
    for message in assessment.capture_faults:
        yield Check("Capture", FAULT, message, "`pilot-memory flush` tries again.")
    if assessment.banner and not assessment.faults:
        yield Check("Capture", NOTE, f"{assessment.banner.headline}.", assessment.banner.explanation)


def _check_search_model() -> Check:
    if embedding.load_model():
        return Check("Search model", OK, "Search uses words and meaning.")
    if embedding.needs_download():
        remedy = "`pilot-memory reindex` tries to download it now."
    else:
        libraries = " ".join(embedding.missing_libraries() or embedding.LIBRARIES)
        remedy = f"Install {libraries} in Pilot's environment, or Pilot on Python 3.13. Then run `pilot-memory stop`."
    return Check("Search model", NOTE, f"Search uses words alone. {embedding.why_model_unavailable()}", remedy)


def _check_agent(agent: Integration) -> Iterator[Check]:
    """Check each of the agent's connected homes, and the one that this shell names."""
    connected = installations.connected_homes(agent)
    is_set_up = not checks.config_fault(agent.name)
    if not (connected or is_set_up or checks.is_agent_installed(agent)):
        yield Check(agent.title, OK, "Not installed.")
        return
    own_home = agent.home(os.environ)
    homes: dict[Path, Environment] = {**connected, own_home: os.environ}
    for home, environment in homes.items():
        name = agent.title
        if len(homes) > 1:
            name += f" in {home}"
        command = f"pilot-memory connect {agent.name}"
        if home != own_home:
            command = f"{agent.home_variable}={environment.get(agent.home_variable, '')} {command}"
        remedy = f"Run `{command}`."
        if not installations.is_home_allowed(agent, home):
            yield Check(name, NOTE, "Not connected, by your choice.", remedy)
            continue
        missing = checks.config_fault(agent.name, environment)
        if missing:
            level = FAULT if home in connected else NOTE
            yield Check(name, level, f"Not connected: {missing}", remedy)
        else:
            yield from _check_hooks(agent, environment, name, remedy)
        if agent.provider and home in installations.known_homes(agent):
            yield _check_provider(agent, home, f"{name} as provider")


def _check_hooks(agent: Integration, environment: Environment, name: str, remedy: str) -> list[Check]:
    broken = launchers.launcher_fault("hook") or launchers.launcher_fault("mcp")
    if broken:
        return [Check(name, FAULT, broken, remedy)]
    results = []
    for obstacle in checks.capture_obstacles(agent, environment):
        level = FAULT if obstacle.is_fatal else NOTE
        results.append(Check(name, level, obstacle.finding, obstacle.remedy))
    notice = checks.upgrade_notice(agent.name)
    if notice:
        results.append(Check(name, NOTE, notice, remedy))
    return results or [Check(name, OK, "Its hooks and the MCP server are in place.")]


def _check_provider(agent: Integration, home: Path, name: str) -> Check:
    try:
        account = accounts.account_in_home(agent, home)
    except AccountUnavailable as error:
        return Check(name, FAULT, error.reason, "Mend that file.")
    readiness = calls.probe_account(account)
    report = conditions.report_condition(account.provider())
    if readiness.needs_this_shell:
        obstacle = next(agent.provider_obstacles(os.environ), None)
        if obstacle:
            return Check(name, FAULT, obstacle.finding, obstacle.remedy)
    if report.condition != Condition.READY:
        level = NOTE
        if report.needs_user or readiness.state != State.READY:
            level = FAULT
        remedy = f"{report.reason} {report.remedy}".strip()
        return Check(name, level, f"{report.condition.label}.", remedy)
    warning = overview.cost_warning(report.provider)
    if warning:
        return Check(name, NOTE, warning, "Let this account use a low-cost model, if it has one.")
    return Check(name, OK, "Signed in.")


def _check_repositories() -> Iterator[Check]:
    """Report each known repository, or the current one, that Git refuses because another user owns it.

    That is common for one that is mounted into a container.
    """
    repositories = []
    if not exclusions.exclusion_for(Path.cwd()):
        repositories.append(repos.repository_containing(Path.cwd()))
    for checkout in Checkout.objects.order_by("pk"):
        if checkout.is_present():
            repositories.append(repos.repository_at(checkout.root))
    by_root = {repository.root: repository for repository in repositories if repository}
    for root, repository in by_root.items():
        try:
            repository.run("rev-parse", "--git-dir")
        except repos.GitError as error:
            if "safe.directory" in error.stderr:
                remedy = f"Run `git config --global --add safe.directory {shlex.quote(str(root))}`."
                yield Check("Git", FAULT, f"It refuses {root}, which another user owns (safe.directory).", remedy)


def _check_sharing() -> Iterator[Check]:
    for project in Project.objects.filter(sharing=True):
        for checkout in project.present_checkouts():
            problem = team_files.sharing_problem(checkout.root)
            if problem:
                yield Check("Sharing", FAULT, f"{checkout}: {problem}", "Mend that, or run `pilot-memory share off`.")
            else:
                yield Check("Sharing", OK, f"On in {checkout}.")
    for line in incoming.unreadable_lines()[:MAX_NAMED_LINES]:
        finding = "{checkout}/{file}:{line}: {message}.".format(**line)
        yield Check("Archives", NOTE, finding, "Mend or delete that line; the others are read.")
