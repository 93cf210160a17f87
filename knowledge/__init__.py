"""Curated concepts, as Markdown files in the Open Knowledge Format (OKF).

The files are the truth, and `models.Concept` is a copy of them for search. `okf` knows the format, `bundles` the
folders, and `concepts` what a user can do. Start at `concepts.operations`.
"""
