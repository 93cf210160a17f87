"""A session's record, and its evidence as search sees it."""
