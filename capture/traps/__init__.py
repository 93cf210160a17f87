"""Errors that come up in more than one session, and their fixes."""
