"""Bundles: the folders that hold a project's concepts, one in the repository and one in the data folder.

Start at `layout.Bundle`, through which their files are read and written. `sync` copies the files into the database,
so a new column of `Concept` is filled there.
"""
