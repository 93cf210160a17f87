"""Plumbing with no knowledge of memories: errors, caches, files, background jobs and bulk SQL."""
