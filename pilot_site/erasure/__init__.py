"""Deleting data across the apps: on request, for excluded folders, and by age."""
