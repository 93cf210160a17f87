"""Importing past sessions and the agents' own notes."""
