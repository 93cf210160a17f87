"""Claude Code. Start at `integration.ClaudeCode`; `capture.agents` says what each module is for."""
