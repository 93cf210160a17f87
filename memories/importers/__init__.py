"""Imports memories from JSONL or from another tool's observations database, and exports them.

Start at `jsonl` or `observations`; both store what they read through `reports.ImportReport`. An observations database
knows a project only by a folder's name, so `matcher` finds the project, `relative_paths` rewrites the cited paths, and
`waiting_projects` holds the rows whose checkout is not known yet.
"""
