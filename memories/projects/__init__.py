"""Which project a folder belongs to, and the state of the files that memories cite.

Start at `resolver.checkout_for`, which every request goes through. The rules by which a repository is recognised are
in `identity`; `joins` makes one project of two, or two of one, when those rules say so. Paths are normalized in
`worktree_paths`, and compared with the code in `freshness`. `related_checkouts` finds the repositories around and
inside a checkout, and `plain_folders` deals with a folder outside Git that was moved or deleted.
"""
