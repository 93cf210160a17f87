"""Sessions and their evidence as users and agents read them. Nothing here writes.

`records` lists sessions and describes each one, with a title, an outcome and open items from `summaries`.
`evidence_kind` makes the history searchable, and `counterparts` pairs a question with its answer, or a failure with its
fix. For hints, `open_sessions` has what is being edited now, and `turn_words` what was asked lately. To add a field to
a session, follow the steps in the docstring of `capture.models.Session`.
"""
