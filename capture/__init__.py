"""Agents' sessions: recording them, distilling them into memories, and giving hints back."""
