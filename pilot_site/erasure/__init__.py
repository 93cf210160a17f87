"""Deleting data across the apps: on request, for excluded folders, and by age.

Start at `deletion`. It records an erasure in `capture.evidence.erasure_log`, `cleanup` then removes the text from the
index and the free pages, and `leftovers` names the copies that remain. Anything new that stores a user's text must be
reached by `deletion` or `cleanup`.
"""
