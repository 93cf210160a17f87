"""The Console's pages for concepts."""
