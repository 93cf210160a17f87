"""What is kept of each thing that happens in a session, whichever agent it came from.

Start at `factory`, where agents' readers make redacted and shortened events, and where the size limits are.
`shell_commands` classifies commands and condenses their output. `error_lines` finds the errors in it, for traps.
"""
