"""Sessions and their evidence as users and agents read them. Nothing here writes.

`records` lists sessions and describes each one, and `evidence_kind` makes the history searchable. To add a field to a
session, follow the steps in the docstring of `capture.models.Session`.
"""
