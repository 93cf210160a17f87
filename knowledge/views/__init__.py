"""The Console's pages for concepts.

`concept_pages` has the pages that only read, and `edit_pages` those that change a file. A new field on the form goes
in `concept_form`, and in `Draft`, `FRONTMATTER_FIELDS` and `to_draft` of `concepts.editor`.
"""
