"""The MCP bridge that each agent session runs. It needs only the standard library.

`bridge` speaks the protocol, `tools` defines the tools, and `api_client` calls the server for them. A new tool is one
decorated function in `tools`.
"""
