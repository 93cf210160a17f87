"""Distilling evidence into memories."""
