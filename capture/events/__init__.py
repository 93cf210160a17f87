"""What is kept of each thing that happens in a session."""
