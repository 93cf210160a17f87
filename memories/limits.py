"""Limits on input that the API, the commands and the Console share."""

MAX_NARRATIVE_CHARS = 50_000
MAX_REASON_CHARS = 2000
MAX_POSITION = 10**9  # the largest offset into a list
