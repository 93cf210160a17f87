"""State at a glance, for the API, the `status` command and the Console."""

from datetime import UTC, datetime
from typing import Any

import psutil
from django.db.models import Max, Sum

from capture import agents, bounds, findings, importing, spend, synthesis
from capture.models import Evidence, Provider, Session, Transcript
from capture.providers.conditions import Standing
from memories import kept_out, recalls
from memories.models import Counter, Memory, Project
from memories.search import embedding, vectors
from memories.sharing import incoming
from memories.text import iso
from pilot_site import __version__, backup_files, health, serving
from pilot_site.agents import connecting
from pilot_site.health import MAX_WAITS as MAX_WAITS
from pilot_site.health import capture_faults as capture_faults
from pilot_site.health import waits as waits

SPEND_DAYS = 14
State = Provider.State


def report() -> dict[str, Any]:
    heard = dict(Session.objects.filter(imported=False).values_list("agent").annotate(last=Max("heard_at")))
    backups = backup_files.known()
    done, total = vectors.counts()
    model_obstacle = embedding.obstacle()
    verdict = health.assess()
    summary = verdict.summary()
    return {
        "version": __version__,
        "level": summary.level.value,
        "headline": summary.headline,
        "explanation": summary.explanation,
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
        "providers": [_provider(one) for one in verdict.defaults],
        "accounts": [_provider(one) for one in verdict.accounts],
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
        "needs_attention": verdict.faults,
    }


def _server() -> dict[str, Any] | None:
    if not (running := serving.address()):
        return None
    try:
        size = psutil.Process(int(str(running["pid"]))).memory_info().rss
    except psutil.Error:
        size = None
    return {"url": running["url"], "pid": running["pid"], "memory_bytes": size}


def _provider(standing: Standing) -> dict[str, Any]:
    provider = standing.provider
    return {
        "name": provider.agent,
        "title": agents.title(provider.agent),
        "account": provider.account,
        "model": provider.model,
        "cost_warning": cost_warning(provider),
        "state": standing.state,
        "condition": standing.condition.value,
        "label": standing.condition.label,
        "reason": standing.reason,
        "remedy": standing.remedy,
        "needs_user": standing.needs_user,
        "retry_at": iso(standing.retry_at) if standing.retry_at else None,
        "checked_at": iso(provider.checked_at) if provider.checked_at else None,
    }


def cost_warning(provider: Provider) -> str:
    if not provider.model or agents.CLIS[provider.agent].is_low_cost(provider.model):
        return ""
    return f"It distils with {provider.model}, which is not a low-cost model as far as Pilot knows."


def needs_attention() -> list[str]:
    """Only what will not mend itself."""
    return health.assess().faults
