"""The server's process: running it, and starting and stopping it from outside."""
