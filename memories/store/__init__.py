"""Saving, correcting, forgetting and restoring memories.

Start with `actions`, which has one function for each thing that a user or an agent can do. It builds new rows with
`drafts`, and every row enters the database through `writer`. A new field on a memory takes several edits, here and
elsewhere: the docstring of `memories.models.Memory` lists them.
"""
