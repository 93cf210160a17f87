"""Team sharing: writing this person's memories into the repository's day files, one JSON *line* each.

Start with `outgoing.write_due_lines`, which tells the whole way from a save to a shared line. `selection` decides which
lines go, `target_checkouts` decides where and when, and `controls` and `audiences` have the user's commands.
`last_look` spares the sweep the projects that have not changed. `memories.archives` reads coworkers' lines.

A line is *written* (its column is `held`) once a checkout, branch or stash has it, and `settled` once
the default branch does. The docstring of `memories.models.Line` explains the other columns that follow it.
"""
