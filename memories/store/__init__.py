"""Saving, correcting, forgetting and restoring memories."""
