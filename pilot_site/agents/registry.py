"""The agents that Pilot connects to. docs/agents.md says how to add one."""
