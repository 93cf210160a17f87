"""The Open Knowledge Format, for one file's content. Nothing here touches the disk or the database.

Start at `spec`, which has a reader for each field. A new check goes in `validation`, and a change to how files are
written in `revisions`.
"""
