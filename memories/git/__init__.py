"""Reading Git repositories."""
