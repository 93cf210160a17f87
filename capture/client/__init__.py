"""The hook, and calls to the server. It runs at every turn, so it imports little, and only the standard library."""
