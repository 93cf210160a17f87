"""Evidence that is not distilled yet, as search sees it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from capture import bounds
from capture.models import Evidence
from memories.errors import NotFound
from memories.models import Checkout
from memories.search import words
from memories.search.kinds import Document, Kind, Row
from memories.text import headline, iso


def documents(refs: Collection[int]) -> Iterator[Document]:
    for row in Evidence.objects.filter(pk__in=refs).select_related("session"):
        if row.state in Evidence.WAITING and row.kind != Evidence.Kind.READ:
            text = "\n".join([row.text, *row.files])
            yield Document(row.pk, "", text, row.at, type=row.kind, agent=row.session.agent, files=row.files)


def _row(evidence: Evidence) -> Row:
    return {
        "kind": "evidence",
        "id": str(evidence),
        "uid": None,
        "type": evidence.kind,
        "title": headline(evidence.text),
        "snippet": evidence.text,
        "created_at": iso(evidence.at),
        "author": None,
        "agent": evidence.session.agent,
        "origin": "local",
        "status": evidence.state,
        "freshness": None,
    }


def rows(refs: Collection[int], root: Path | None) -> dict[int, Row]:
    return {row.pk: _row(row) for row in Evidence.objects.filter(pk__in=refs).select_related("session")}


def open_evidence(one: str, checkout: Checkout | None) -> Row | None:
    if not re.fullmatch(r"e[0-9]{1,18}", one):
        return None
    evidence = Evidence.objects.filter(pk=one[1:]).select_related("session").first()
    if not evidence or (checkout and evidence.session.project_id != checkout.project_id):
        raise NotFound(f"There is no evidence {one} here. It is kept for {bounds.PROCESSED_DAYS} days once distilled.")
    return _row(evidence) | {
        "snippet": words.snippet(evidence.text),
        "narrative": evidence.text,
        "text": evidence.text,
        "facts": [],
        "files": evidence.files,
        "session": evidence.session.key,
        "branch": evidence.branch,
        "commit": evidence.commit,
        "sources": [],
    }


KIND = Kind("evidence", "memories", documents, rows, open=open_evidence, secondary=True)
