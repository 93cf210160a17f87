"""Whether the work that a memory came from is merged, and which checkouts have it."""
