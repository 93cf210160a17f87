"""Which memories are current, and which are duplicates."""
