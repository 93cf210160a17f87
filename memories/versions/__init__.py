"""Which memories are current, and which are duplicates of each other.

A memory is never edited: a correction is a new version that supersedes it. Start with `statuses`, which derives each
status from the corrections and retractions. A change to what counts as the same memory goes in `duplicates`.
"""
