"""Curated concepts, as Markdown files in the Open Knowledge Format."""
