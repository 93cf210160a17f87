"""Makes concepts searchable. Each is indexed in passages, so that text deep in a long concept can be found."""

import re
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

from knowledge import tasks
from knowledge.models import Concept
from memories.kinds import ANY_CHECKOUT, Document, Kind
from memories.schemas import ConceptRow
from memories.text import markdown_plain
from memories.text.timestamps import iso_utc

PASSAGE_CHARS = 900
MIN_SECTION_CHARS = PASSAGE_CHARS // 4  # a shorter section shares its passage with the next
BLOCK_BOUNDARY = re.compile(r"\n\s*\n|\n(?=[#|*-])")


def index_documents(refs: Collection[int]) -> Iterator[Document]:
    for concept in Concept.objects.filter(pk__in=refs):
        texts = list(markdown_plain.plain_passages(_split_passages(concept.body)))
        summary_parts = [markdown_plain.plain_concept(concept.description), *concept.tags, concept.name]
        summary = " · ".join(filter(None, summary_parts))
        texts[0] = f"{summary}\n{texts[0]}"
        for text in texts:
            yield Document(
                ref=concept.pk,
                title=concept.title,
                text=text,
                created_at=concept.changed_at,
                type=concept.type,
                author=concept.author,
                checkout=concept.checkout_id or ANY_CHECKOUT,
            )


def _split_passages(body: str) -> Iterator[str]:
    """Yield a body in passages, which end where a section or a block does. An empty body has one."""
    passage = ""
    for block in _split_blocks(body):
        starts_section = block.startswith("#") and len(passage) > MIN_SECTION_CHARS
        is_full = len(passage) + len(block) > PASSAGE_CHARS
        if passage and (starts_section or is_full):
            yield passage
            passage = ""
        passage += f"{block}\n"
    yield passage


def _split_blocks(body: str) -> Iterator[str]:
    """Yield the paragraphs, headings, table rows and list items, cutting any that is longer than a passage."""
    for block in BLOCK_BOUNDARY.split(body):
        if len(block) <= PASSAGE_CHARS:
            yield block
        else:
            yield from textwrap.wrap(block, PASSAGE_CHARS, break_on_hyphens=False)


def result_rows(refs: Collection[int], root: Path | None) -> dict[int, ConceptRow]:
    concepts = Concept.objects.filter(pk__in=refs).defer("body", "links", "cited")
    return {concept.pk: result_row(concept) for concept in concepts}


def result_row(concept: Concept) -> ConceptRow:
    return {
        "kind": "concept",
        "id": concept.name,
        "uid": None,
        "type": concept.type,
        "title": concept.title,
        "snippet": "",  # the passage that matched takes its place
        "created_at": iso_utc(concept.changed_at),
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


CONCEPT_KIND = Kind("concept", "knowledge", index_documents, result_rows, refresh=tasks.refresh_concepts)
