"""Whether the work that a memory came from is merged, and which checkouts have it.

A `Work` row stands for one use of a branch. `origins` gives a new line its work, `tracker` follows that in Git until
every checkout has it, and `visibility` answers for one checkout. Start with `tracker.refresh_works`. A change to what
counts as merged goes in `merges`, and one to what counts as thrown away goes in `discards`.
"""
