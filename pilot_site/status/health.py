"""Whether work can proceed. Status, the banner on other pages, the API and `doctor` all say what this does."""

from dataclasses import dataclass
from enum import StrEnum

from django.db.models import Count, Exists, OuterRef

from capture import tasks
from capture.connections import checks
from capture.models import Evidence, Provider, Session, Transcript
from capture.providers import calls, conditions, installations, spend
from capture.providers.conditions import ABSENT, PAUSED, Condition, ConditionReport
from capture.synthesis import backlog, pipeline
from memories.lib import files, jobs
from memories.text.strings import plural
from pilot_site import demo

MAX_WAITS = 10
READ_LATER = "Nothing can be stored. Sessions that run meanwhile are read once there is room."
STILL_KEPT = "Sessions are still kept and searchable."
NO_PROVIDER = "Evidence is waiting, and no provider can distil it. Connect or sign in to an agent."


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"  # nothing has failed, but work is not known to proceed
    PAUSED = "paused"  # it goes on by itself
    FAULT = "fault"  # it needs the user


@dataclass(frozen=True)
class Summary:
    level: Level
    headline: str
    explanation: str = ""


@dataclass(frozen=True)
class Assessment:
    holdup: Summary | None  # a fault or a pause, which every page mentions
    capture_faults: list[str]
    faults: list[str]  # those, and agents that need connecting anew
    defaults: list[ConditionReport]
    accounts: list[ConditionReport]

    def summary(self) -> Summary:
        """On request, since it may read the agents' configuration."""
        return self.holdup or _without_fault(self.defaults, self.accounts)


def assess_health() -> Assessment:
    """Every page asks, so this stays cheap and runs no program."""
    with_own_account = Provider.objects.exclude(account="").order_by("account")
    defaults = list(map(conditions.report_condition, installations.default_providers()))
    accounts = list(map(conditions.report_condition, with_own_account))
    held = waiting_session_messages()
    stoppages = _stoppages(defaults, accounts, has_waits=bool(held))
    of_capture = stoppages + held + _losses()
    faults = of_capture + _upgrade_notices()
    holdup: Summary | None
    if files.is_disk_full():
        faults.insert(0, files.full_disk_message())
        holdup = Summary(Level.FAULT, "The disk is full", READ_LATER)
    elif stoppages:
        holdup = Summary(Level.FAULT, "Distilling has stopped", STILL_KEPT)
    elif held:
        holdup = Summary(Level.FAULT, "Some sessions need you", STILL_KEPT)
    elif faults:
        holdup = Summary(Level.FAULT, "Something needs you")
    else:
        holdup = _pause(defaults, accounts)
    return Assessment(holdup, of_capture, faults, defaults, accounts)


def queue_due_probes() -> None:
    """Have the server probe, in the background, the providers of which it knows nothing recent."""
    for provider in installations.default_providers():
        if provider.allowed and calls.is_probe_due(provider) and installations.provider_program(provider):
            jobs.queue_task(tasks.probe_providers)
            return


def capture_faults() -> list[str]:
    return assess_health().capture_faults


def waiting_session_messages() -> list[str]:
    """Why sessions wait for their own account."""
    is_waiting = Exists(pipeline.pending_evidence().filter(session=OuterRef("pk")))
    is_importing = Exists(Transcript.objects.filter(session=OuterRef("pk"), importing=True))
    held = Session.objects.filter(waits_because__gt="").filter(is_waiting | is_importing)
    reasons = held.values_list("project__name", "waits_because").annotate(count=Count("pk"))
    messages = []
    for project, reason, count in reasons[:MAX_WAITS]:
        sessions_wait = plural(count, "session waits", "sessions wait")
        messages.append(f"{sessions_wait} in {project}. {reason}")
    return messages


def _upgrade_notices() -> list[str]:
    notices = map(checks.upgrade_notice, checks.AGENT_NAMES)
    return list(filter(None, notices))


def _having(standings: list[ConditionReport], *wanted: Condition) -> list[ConditionReport]:
    return [one for one in standings if one.condition in wanted]


def _explain(standings: list[ConditionReport]) -> str:
    return " ".join(one.explanation for one in standings)


def _is_work_waiting() -> bool:
    return pipeline.pending_evidence().exists() or bool(backlog.transcripts_remaining())


def _stoppages(defaults: list[ConditionReport], accounts: list[ConditionReport], has_waits: bool) -> list[str]:
    """Why no default account will work until the user acts. One that works takes over from the others."""
    present = [one for one in defaults if one.condition not in ABSENT]
    if not all(one.needs_user for one in present):
        return []
    has_other_account = _having(accounts, Condition.READY, *PAUSED)
    if has_other_account and not pipeline.overdue_evidence().exists():  # some people never use a default account
        return []
    if present:
        return [one.explanation for one in present]
    if _is_work_waiting() and not has_waits:
        return [NO_PROVIDER]
    return []


def _losses() -> list[str]:
    messages = []
    aside = Evidence.objects.filter(state=Evidence.State.ASIDE).count()
    if aside:
        pieces = plural(aside, "piece of evidence was", "pieces of evidence were")
        messages.append(f"{pieces} set aside. Retry now, or `pilot-memory flush`, tries again.")
    unrecognised = Transcript.objects.filter(unrecognised=True).count()
    if unrecognised:
        messages.append(
            f"Pilot recognised nothing in {plural(unrecognised, 'transcript')}. An agent's format may have changed: "
            "upgrade Pilot, then run `pilot-memory import_transcripts`."
        )
    return messages


def _pause(defaults: list[ConditionReport], accounts: list[ConditionReport]) -> Summary | None:
    """Work that is held up, and will go on by itself."""
    if _having([*defaults, *accounts], Condition.AT_CEILING):
        return Summary(Level.PAUSED, "Distilling is paused until tomorrow", conditions.REMEDIES[Condition.AT_CEILING])
    paused = _having(defaults, *PAUSED)
    if paused and not _having(defaults, Condition.READY, Condition.UNCHECKED):
        return Summary(Level.PAUSED, "Distilling is paused", _explain(paused))
    resting = [one for one in _having(accounts, *PAUSED) if one.retry_at]
    if resting and _is_work_waiting():
        return Summary(Level.PAUSED, "Some sessions are paused", _explain(resting))
    if backlog.transcripts_remaining() and spend.is_at_ceiling(for_import=True):
        explanation = "It has spent its share of today's tokens. New sessions are still distilled."
        return Summary(Level.PAUSED, "The import is paused until tomorrow", explanation)
    return None


def _without_fault(defaults: list[ConditionReport], accounts: list[ConditionReport]) -> Summary:
    if demo.is_demo():
        explanation = (
            "The project and its history are invented. No agent is connected to the demo, and it calls no provider."
        )
        return Summary(Level.NOTE, "This is sample data", explanation)
    if not _is_listening():
        return Summary(Level.NOTE, "No agent is connected", "Run `pilot-memory connect`.")
    failing = [one for one in defaults if one.needs_user or one.condition in PAUSED]
    is_ready = bool(_having(defaults, Condition.READY))
    if is_ready and failing:
        return Summary(Level.OK, "Distilling goes on with another provider", _explain(failing))
    if is_ready:
        return Summary(Level.OK, "Nothing needs you", "Sessions are kept, and distilled when they end or go quiet.")
    unchecked = _having(defaults, Condition.UNCHECKED)
    if unchecked:
        return Summary(Level.NOTE, "No provider is known to work yet", _explain([unchecked[0], *failing]))
    if _having(accounts, Condition.READY, *PAUSED):
        return Summary(Level.NOTE, "Only sessions with their own account can be distilled", _explain(failing))
    explanation = "Sessions are kept and searchable, but none is distilled. Install an agent's CLI, and connect it."
    return Summary(Level.NOTE, "There is no provider", explanation)


def _is_listening() -> bool:
    if any(map(checks.is_connected, checks.AGENT_NAMES)):
        return True
    return Session.objects.filter(imported=False).exclude(agent__in=checks.AGENT_NAMES).exists()  # through the API
