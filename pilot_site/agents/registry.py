"""The agents that Pilot connects to. docs/agents.md says how to add one."""

from capture import agents
from capture.providers import interface
from pilot_site.agents.base import Integration

INTEGRATIONS: dict[str, Integration] = {}


def register(integration: Integration) -> None:
    INTEGRATIONS[integration.name] = integration
    agents.register_agent(integration)
    if integration.provider:
        interface.CLIS[integration.name] = integration.provider
