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


def is_due(provider: Provider) -> bool:
    if not provider.checked_at:
        return True
    is_mendable = provider.cause in (*providers.SEEN_BY_PROBE, Cause.UNVERIFIABLE)
    return abs(timezone.now() - provider.checked_at) > (FAULT_FRESH_FOR if is_mendable else FRESH_FOR)


def run(even_if_fresh: bool = False) -> bool:
    """Probe the default accounts. Returns whether one that was failing can work again."""
    failing = Provider.objects.exclude(state=State.READY)
    with work.lock("probing", timeout=0) as mine:
        failing_before = failing.count()
        for provider in providers.every() if mine else ():
            if (even_if_fresh or is_due(provider)) and provider.allowed and providers.program(provider):
                _probe_default(provider)
        return failing.count() < failing_before


def _probe_default(provider: Provider) -> None:
    agent = AGENTS[provider.agent]
    try:
        if not (account := accounts.default(agent)):
            raise Unreproducible(f"{agent.title} has several homes, and none is the default.")
        probe(account)
    except Unreproducible as obstacle:
        providers.note_probe(provider, providers.Readiness(obstacle.state, obstacle.reason))


def probe(account: Account) -> providers.Readiness:
    before = account.provider()
    readiness = providers.examine(account)
    with transaction.atomic():
        provider = account.provider()
        was_called_meanwhile = provider.checked_at != before.checked_at
        if not (was_called_meanwhile or work.stopping.is_set()):
            providers.note_probe(provider, readiness)
    return readiness
