"""Codex. Start at `integration.Codex`; `capture.agents` says what each module is for."""
