"""The earlier home of `memories.kinds`, for programs that import it from here."""

from memories.kinds import KINDS, Document, Kind, Row, View, names, register

__all__ = ["KINDS", "Document", "Kind", "Row", "View", "names", "register"]
