"""Codex: connecting it, reading its transcripts and notes, and using it as a provider."""
