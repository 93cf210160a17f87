"""Memories as readers get them: rows for lists, and details."""
