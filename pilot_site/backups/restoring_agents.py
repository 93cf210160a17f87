"""Merging in which of the agents' homes were connected, and which the user had disconnected."""

from pathlib import Path

from django.db import transaction

from capture.connections import checks
from capture.connections.integration import INTEGRATIONS, Integration
from capture.models import Provider
from capture.providers import installations
from pilot_site.backups.merging import backup_rows


def _restore_connections() -> None:
    for old in backup_rows(Provider).filter(name__in=INTEGRATIONS):
        with transaction.atomic():
            _merge_connection(INTEGRATIONS[old.name], old)


def _merge_connection(agent: Integration, old: Provider) -> None:
    """What the user has chosen in this data folder stands."""
    provider = Provider.of(agent.name)
    provider.homes = installations.recorded_homes(agent, provider)
    if not provider.homes and not old.allowed:
        provider.allowed = False
    for home, noted in installations.recorded_homes(agent, old).items():
        if noted is None:
            provider.homes.setdefault(home, None)
        elif provider.allowed and _is_still_connected(agent, Path(home), noted):
            provider.homes.setdefault(home, noted)
    provider.save()


def _is_still_connected(agent: Integration, home: Path, noted: installations.NotedEnvironment) -> bool:
    """As after a lost history, and not on a new machine."""
    is_of_this_machine = agent.home(noted) == home
    return is_of_this_machine and not checks.config_fault(agent.name, noted)
