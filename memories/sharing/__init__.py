"""Team sharing: writing this person's memories into the repository's day files, one JSON *line* each.

Start with `outgoing.write_due_lines`, which tells the whole way from a save to a shared line. `selection` decides which
lines go, `target_checkouts` decides where and when, and `controls` has the user's commands. A line is `held` once it
is written somewhere, and `settled` once the default branch has it. `memories.archives` reads coworkers' lines.
"""
