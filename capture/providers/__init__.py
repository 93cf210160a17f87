"""Calling a model through an agent's CLI, under the right account."""
