"""State at a glance, for the API, the `status` command and the Console."""

from datetime import UTC, datetime
from typing import Any

import psutil
from django.db.models import Count, Exists, Max, OuterRef, Sum

from capture import agents, bounds, findings, importing, providers, spend, synthesis
from capture.models import Evidence, Provider, Session, Transcript
from memories import kept_out, recalls
from memories.models import Counter, Memory, Project
from memories.search import embedding, vectors
from memories.sharing import incoming
from memories.text import iso, plural
from pilot_site import __version__, serving
from pilot_site.agents import connecting
from pilot_site.backups import creating

SPEND_DAYS = 14
MAX_WAITS = 10
State = Provider.State


def report() -> dict[str, Any]:
    heard = dict(Session.objects.filter(imported=False).values_list("agent").annotate(last=Max("heard_at")))
    backups = creating.known()
    done, total = vectors.counts()
    model_obstacle = embedding.obstacle()
    return {
        "version": __version__,
        "server": _server(),
        "projects": Project.objects.count(),
        "memories": Memory.objects.filter(status=Memory.Status.ACTIVE).count(),
        "pending_evidence": synthesis.pending().count(),
        "set_aside_evidence": Evidence.objects.filter(state=Evidence.State.ASIDE).count(),
        "sessions": Session.objects.filter(ended_at__isnull=False).count(),
        "history_bytes": bounds.bytes_of(Evidence.objects.all()),
        "history_limit_bytes": bounds.HISTORY_BYTES,
        "lapsed_evidence": Counter.read(bounds.LAPSED),
        "dropped_evidence": Counter.read(bounds.DROPPED),
        "refused_findings": Counter.read(findings.REFUSED),
        "transcripts_to_import": importing.remaining(),
        "unrecognised_transcripts": list(
            Transcript.objects.filter(unrecognised=True).values_list("path", flat=True)[:20]
        ),
        "unreadable_transcript_lines": Transcript.objects.aggregate(lines=Sum("unreadable_lines"))["lines"] or 0,
        "unreadable_archive_lines": incoming.problems(),
        "tokens_today": spend.today(),
        "token_ceiling": spend.DAILY_TOKENS,
        "spend": spend.recent(SPEND_DAYS),
        "tokens_this_week": spend.in_last(days=7),
        "given_this_week": recalls.this_week(),
        "semantic_search": not model_obstacle,
        "semantic_search_reason": model_obstacle,
        "vectors": {"done": done, "total": total},
        "providers": [_provider(one) for one in providers.every()],
        "accounts": [_provider(one) for one in Provider.objects.exclude(account="").order_by("account")],
        "kept_out": [entry.folder for entry in kept_out.entries()],
        "agents": [
            {
                "name": name,
                "title": agents.title(name),
                "connected": connecting.is_connected(name) if name in agents.AGENTS else None,
                "heard_at": iso(heard[name]) if name in heard else None,
            }
            for name in dict.fromkeys([*agents.AGENTS, *heard])
        ],
        "last_backup": iso(datetime.fromtimestamp(backups[-1].stat().st_mtime, UTC)) if backups else None,
        "needs_attention": needs_attention(),
    }


def _server() -> dict[str, Any] | None:
    if not (running := serving.address()):
        return None
    try:
        size = psutil.Process(int(str(running["pid"]))).memory_info().rss
    except psutil.Error:
        size = None
    return {"url": running["url"], "pid": running["pid"], "memory_bytes": size}


def _provider(provider: Provider) -> dict[str, Any]:
    state, reason = State(provider.state), provider.reason
    if not provider.allowed:
        state, reason = State.DISCONNECTED, f"Nothing is sent to it until `pilot-memory connect {provider.name}`."
    elif not providers.program(provider):
        state, reason = State.MISSING, providers.not_found(provider.agent)
    is_resting = provider.is_resting and state == provider.state
    return {
        "name": provider.agent,
        "title": agents.title(provider.agent),
        "account": provider.account,
        "model": provider.model,
        "cost_warning": cost_warning(provider),
        "state": state.value,
        "label": state.label,
        "reason": reason,
        "retry_at": iso(provider.retry_at) if provider.retry_at and is_resting else None,
    }


def cost_warning(provider: Provider) -> str:
    if not provider.model or agents.CLIS[provider.agent].is_low_cost(provider.model):
        return ""
    return f"It distils with {provider.model}, which is not a low-cost model as far as Pilot knows."


def waits() -> list[str]:
    """Why sessions wait for their own account."""
    is_waiting = Exists(synthesis.pending().filter(session=OuterRef("pk")))
    is_importing = Exists(Transcript.objects.filter(session=OuterRef("pk"), importing=True))
    held = Session.objects.filter(waits_because__gt="").filter(is_waiting | is_importing)
    reasons = held.values_list("project__name", "waits_because").annotate(count=Count("pk"))[:MAX_WAITS]
    return [f"{plural(count, 'session waits', 'sessions wait')} in {name}. {why}" for name, why, count in reasons]


def needs_attention() -> list[str]:
    """Only what will not mend itself. Every page asks, so this stays cheap."""
    return [*capture_faults(), *filter(None, map(connecting.upgrade_notice, connecting.AGENTS))]


def capture_faults() -> list[str]:
    messages = waits()
    states = {_provider(one)["state"] for one in providers.every()}
    is_waiting = synthesis.pending().exists() or importing.remaining()
    if is_waiting and not messages and not states & {State.READY, State.QUOTA, State.TEMPORARY}:
        messages.append("Evidence is waiting, and no provider can distil it. Connect or sign in to an agent.")
    if aside := Evidence.objects.filter(state=Evidence.State.ASIDE).count():
        messages.append(f"{plural(aside, 'piece of evidence was', 'pieces of evidence were')} set aside.")
    if strange := Transcript.objects.filter(unrecognised=True).count():
        messages.append(
            f"Pilot recognised nothing in {plural(strange, 'transcript')}. An agent's format may have changed: "
            "upgrade Pilot, then run `pilot-memory import_transcripts`."
        )
    return messages
