"""The stored history: adding evidence, bounding it and erasing it.

Start at `intake.store_evidence`, through which all evidence comes in. `locations` gives each event its branch and its
files' paths, `bounds` has the limits on size and age, `erasure_log` makes erasures last, and `project_changes` follows
projects that are joined or split.
"""
