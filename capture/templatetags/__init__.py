"""Template tags by which the pages of other apps show sessions."""
