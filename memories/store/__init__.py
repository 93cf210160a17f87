"""Saving, correcting, forgetting and restoring memories.

Start with `actions`, which has one function for each thing that a user or an agent can do. `restoring` undoes those,
and merges too, whose rules are in `merges`. New rows are built with `drafts`, and enter the database through `writer`.
A new field on a memory takes several edits: the docstring of `memories.models.Memory` lists them.
"""
