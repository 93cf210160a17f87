"""Which project a folder belongs to, and the state of the files that memories cite."""
