"""The disposable search index: words and vectors."""
