"""The agents that Pilot connects to. docs/agents.md says how to add one."""

from capture import registry
from capture.providers import interface
from pilot_site.agents.base import Integration

INTEGRATIONS: dict[str, Integration] = {}


def register(integration: Integration) -> None:
    INTEGRATIONS[integration.name] = integration
    registry.register_agent(integration)
    if integration.provider:
        interface.CLIS[integration.name] = integration.provider
