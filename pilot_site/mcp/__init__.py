"""The MCP bridge that each agent session runs. It needs only the standard library."""
