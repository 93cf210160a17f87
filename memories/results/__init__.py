"""Memories as readers get them. `memory_rows` makes the rows of a list, and `memory_details` opens one by its id.

A new field in a result goes in `memories.schemas` first, and then in `full_rows` or `memory_detail`.
"""
