"""The stored history: adding evidence, bounding it and erasing it."""
