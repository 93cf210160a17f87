"""The earlier home of `memories.rows`."""

from memories.rows import (
    AnyRow,
    ConceptRow,
    EvidenceDetail,
    EvidenceRow,
    FileRow,
    MemoryDetail,
    MemoryRow,
    Opened,
    Page,
    Piece,
    Result,
    RetractionRow,
    SessionDetail,
    SessionRow,
    SourceRow,
)

__all__ = [
    "AnyRow",
    "ConceptRow",
    "EvidenceDetail",
    "EvidenceRow",
    "FileRow",
    "MemoryDetail",
    "MemoryRow",
    "Opened",
    "Page",
    "Piece",
    "Result",
    "RetractionRow",
    "SessionDetail",
    "SessionRow",
    "SourceRow",
]
