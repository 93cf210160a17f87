"""The Console's pages for sessions, traps and recalls."""
