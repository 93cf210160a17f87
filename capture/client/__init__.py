"""The hook that agents run, and the calls that it, the MCP bridge and commands make to the server.

Start at `hook.handle_payload`. The hook runs at every turn and after every shell command, so this package uses only
the standard library, and avoids even `json`, `re` and `typing`. It reads files that the server writes for it.
"""
