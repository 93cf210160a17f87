"""Plumbing with no knowledge of memories, one subject to a module.

`errors` has the exceptions that users see, `caches` what a process remembers, `files` safe reads and writes, `jobs`
locks and the task queue, and `bulk` the few shortcuts past the ORM.
"""
