"""Asking each CLI whether it runs and has a login. That takes a moment, and no tokens."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from capture import providers
from capture.agents import AGENTS
from capture.models import Provider
from capture.providers import accounts
from capture.providers.accounts import Account
from capture.providers.base import Cause, State, Unreproducible
from memories import work

FRESH_FOR = timedelta(minutes=2)
FAULT_FRESH_FOR = timedelta(seconds=15)  # the user may be mending it, with Status open
MENDABLE = (*providers.SEEN_BY_PROBE, Cause.UNVERIFIABLE)


def is_due(provider: Provider) -> bool:
    if not provider.checked_at:
        return True
    age = abs(timezone.now() - provider.checked_at)
    if provider.cause in MENDABLE:
        return age > FAULT_FRESH_FOR
    return age > FRESH_FOR


def run(even_if_fresh: bool = False) -> bool:
    """Probe the default accounts. Returns whether one that was failing can work again."""
    failing = Provider.objects.exclude(state=State.READY)
    with work.hold_lock("probing", timeout=0) as has_lock:
        failing_before = failing.count()
        if has_lock:
            for provider in providers.every():
                if even_if_fresh or is_due(provider):
                    _probe_default(provider)
        return failing.count() < failing_before


def _probe_default(provider: Provider) -> None:
    if not provider.allowed or not providers.program(provider):
        return
    try:
        probe(accounts.require_default(AGENTS[provider.agent]))
    except Unreproducible as obstacle:
        providers.note_probe(provider, providers.Readiness(obstacle.state, obstacle.reason))


def probe(account: Account) -> providers.Readiness:
    before = account.provider()
    readiness = providers.examine(account)
    with transaction.atomic():
        provider = account.provider()
        was_called_meanwhile = provider.checked_at != before.checked_at
        if not was_called_meanwhile and not work.stopping.is_set():
            providers.note_probe(provider, readiness)
    return readiness
