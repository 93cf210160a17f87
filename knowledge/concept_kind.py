"""Concepts, as search sees them: a passage at a time, so that one deep in a long concept can be found."""

import re
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

from knowledge import plain, tasks
from knowledge.models import Concept
from memories.search.kinds import Document, Kind
from memories.search.rows import ConceptRow
from memories.text import iso

PASSAGE_CHARS = 900


def passages(body: str) -> Iterator[str]:
    passage = ""
    for block in re.split(r"\n\s*\n|\n(?=[#|*-])", body):
        pieces = [block] if len(block) <= PASSAGE_CHARS else textwrap.wrap(block, PASSAGE_CHARS, break_on_hyphens=False)
        for piece in pieces:
            starts_section = piece.startswith("#") and len(passage) > PASSAGE_CHARS // 4
            if passage and (starts_section or len(passage) + len(piece) > PASSAGE_CHARS):
                yield passage
                passage = ""
            passage += f"{piece}\n"
    yield passage


def documents(refs: Collection[int]) -> Iterator[Document]:
    for concept in Concept.objects.filter(pk__in=refs):
        summary = " · ".join(filter(None, [plain.of_concept(concept.description), *concept.tags, concept.name]))
        for number, passage in enumerate(plain.of_passages(passages(concept.body))):
            yield Document(
                ref=concept.pk,
                title=concept.title,
                text=passage if number else f"{summary}\n{passage}",
                created_at=concept.changed_at,
                type=concept.type,
                author=concept.author,
                checkout=concept.checkout_id or 0,
            )


def rows(refs: Collection[int], root: Path | None) -> dict[int, ConceptRow]:
    return {
        concept.pk: {
            "kind": "concept",
            "id": concept.name,
            "uid": None,
            "type": concept.type,
            "title": concept.title,
            "snippet": "",  # the passage that matched takes its place
            "created_at": iso(concept.changed_at),
            "author": concept.author,
            "origin": concept.scope,
            "scope": concept.scope,
            "status": concept.status,
            "stale": concept.stale,
            "trust": concept.trust,
            "changed_since_verified": concept.changed_since_verified,
            "freshness": None,
            "session": "",
            "branch": "",
        }
        for concept in Concept.objects.filter(pk__in=refs).defer("body", "links", "cited")
    }


KIND = Kind("concept", "knowledge", documents, rows, refresh=tasks.keep_up)
