"""Saving, correcting, forgetting and restoring memories.

Start with `actions`, which has one function for each thing that a user or an agent can do. It builds new rows with
`drafts`, and every row enters the database through `writer`. A field that corrections inherit goes in `drafts.Traits`.
"""
