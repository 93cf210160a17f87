"""Asking each CLI whether it runs and has a login. That takes a moment, and no tokens."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from capture import providers
from capture.models import Provider
from capture.providers import accounts
from capture.providers.accounts import Account
from capture.providers.base import Cause, State, Unreproducible
from capture.registry import AGENTS
from memories.lib import jobs

PROBE_FRESH_FOR = timedelta(minutes=2)
FAULT_FRESH_FOR = timedelta(seconds=15)  # the user may be mending it, with Status open
REPAIRABLE_CAUSES = (*providers.SEEN_BY_PROBE, Cause.UNVERIFIABLE)


def is_probe_due(provider: Provider) -> bool:
    if not provider.checked_at:
        return True
    age = abs(timezone.now() - provider.checked_at)
    if provider.cause in REPAIRABLE_CAUSES:
        return age > FAULT_FRESH_FOR
    return age > PROBE_FRESH_FOR


def probe_default_accounts(even_if_fresh: bool = False) -> bool:
    """Probe the default accounts. Returns whether one that was failing can work again."""
    failing = Provider.objects.exclude(state=State.READY)
    with jobs.hold_lock("probing", timeout=0) as has_lock:
        failing_before = failing.count()
        if has_lock:
            for provider in providers.every():
                if even_if_fresh or is_probe_due(provider):
                    _probe_default(provider)
        return failing.count() < failing_before


def _probe_default(provider: Provider) -> None:
    if not provider.allowed or not providers.program(provider):
        return
    try:
        probe_account(accounts.require_default_account(AGENTS[provider.agent]))
    except Unreproducible as obstacle:
        providers.note_probe(provider, providers.Readiness(obstacle.state, obstacle.reason))


def probe_account(account: Account) -> providers.Readiness:
    before = account.provider()
    readiness = providers.check_account(account)
    with transaction.atomic():
        provider = account.provider()
        was_called_meanwhile = provider.checked_at != before.checked_at
        if not was_called_meanwhile and not jobs.stopping.is_set():
            providers.note_probe(provider, readiness)
    return readiness
