"""The Open Knowledge Format: what its fields mean, and checking and revising a file."""
