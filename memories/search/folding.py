"""The earlier home of `memories.folding`."""

from memories.folding import fold, name_others

__all__ = ["fold", "name_others"]
