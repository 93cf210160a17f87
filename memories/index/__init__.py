"""The search index: a disposable SQLite file with each document's words and its vector.

`index_file` has the tables, and `indexer` keeps them up to date. Words go through `analyzer` and are scored by `bm25`.
Meaning comes from `embedding`, and is stored and scanned by `vectors`. `similarity` compares stored memories with each
other. To make something new searchable, register it in `memories.kinds`.
"""
