"""Importing memories from JSONL or an observations database, and exporting them."""
