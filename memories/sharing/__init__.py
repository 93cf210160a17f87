"""Writing this person's memories into the repository's day files."""
