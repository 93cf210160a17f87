"""Team sharing: writing this person's memories into the repository's day files, one JSON *line* each.

Start with `outgoing.write_due_lines`, which tells the whole way from a save to a shared line. `selection` decides which
lines go, `target_checkouts` decides where and when, and `controls` has the user's commands. `memories.archives` reads
coworkers' lines. Four columns of `Line` follow a line on its way:

- `held`: it is written, so some checkout, branch or stash has it. This does not mean "held back".
- `carrier`: the `line_locations.Location` where it was last found.
- `companions`: the uids of some lines that were written beside it. If they stay and it goes, a person deleted it.
- `settled`: the default branch has it, and nothing more is done for it.
"""
