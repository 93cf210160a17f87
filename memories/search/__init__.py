"""Answering a query: its scope, ranking and pages."""
