"""Restoring a backup, by merging it into the data folder."""
