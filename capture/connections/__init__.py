"""Putting Pilot's hooks and MCP server into an agent's configuration, checking them, and taking them out again.

Start at `installer.connect_agents`. `integration.Integration` is the base class in which each agent says where its
files are and how they differ, and `checks` has what `connect` and `doctor` verify. A new hook event goes in
`Integration.hook_lines`, and a new skill in `skills/`.
"""
