"""The history, as search sees it."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from capture.models import Evidence, Session
from capture.sessions import records
from memories.index import analyzer
from memories.kinds import Document, Kind, OpenOptions
from memories.lib.errors import NotFound
from memories.models import Checkout
from memories.schemas import EvidenceDetail, EvidenceRow, Opened
from memories.text.strings import title_from_text
from memories.text.timestamps import iso_utc

# JOINED: Cutting a long prompt or reply into passages, so that one sentence deep in it can be found.

PASSAGE_CHARS = 700
OVERLAP_CHARS = 120  # so that a command or an error is whole in at least one passage

# Where a passage may end, best first.
LINE_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"\n"))
BREAKS_IN_A_LINE = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\s"))


def split_into_passages(text: str) -> Iterator[str]:
    """Passages overlap only where a line had to be cut."""
    start = 0
    while len(text) - start > PASSAGE_CHARS + OVERLAP_CHARS:
        end = _last_break(text, start, LINE_BREAKS)
        if end is not None:
            yield text[start:end]
            start = end
            continue
        end = _last_break(text, start, BREAKS_IN_A_LINE)
        if end is None:
            end = start + PASSAGE_CHARS
        yield text[start:end]
        start = _start_of_overlap(text, end)
    yield text[start:]


def _last_break(text: str, start: int, breaks: tuple[re.Pattern[str], ...]) -> int | None:
    """In the second half of the passage that begins at `start`."""
    middle = start + PASSAGE_CHARS // 2
    for pattern in breaks:
        matches = list(pattern.finditer(text, middle, start + PASSAGE_CHARS))
        if matches:
            return matches[-1].end()
    return None


def _start_of_overlap(text: str, end: int) -> int:
    """At the start of a word, if there is one."""
    earliest = end - OVERLAP_CHARS
    space = text.find(" ", earliest, end)
    if space < 0:
        return earliest
    return space + 1


EVIDENCE_ID = re.compile(r"e([0-9]{1,18})")
# What people and agents say explains most. Tool output repeats their words by the hundred.
WEIGHTS = {"prompt": 1.1, "reply": 1.0, "command": 0.6, "edit": 0.6, "read": 0.4}
FAILURE_WEIGHT = 0.85
SUBAGENT_FACTOR = 0.8
TAKEN_BACK_FACTOR = 0.5
SHORT_CHARS = 200  # a shorter text, such as "Running the tests now", matches easily and tells little
SHORT_POWER = 0.2
PLAIN = OpenOptions()


def evidence_documents(refs: Collection[int]) -> Iterator[Document]:
    found = list(Evidence.objects.filter(pk__in=refs).order_by("pk"))
    session_ids = {row.session_id for row in found}
    agents = dict(Session.objects.filter(pk__in=session_ids).values_list("pk", "agent"))
    for row in found:
        is_pending = row.state in Evidence.WAITING and row.kind != Evidence.Kind.READ
        is_worth_embedding = row.kind in Evidence.SAID or row.failed
        weight = _weight(row)
        for passage in _passages(row):
            yield Document(
                ref=row.pk,
                title="",
                text=passage,
                created_at=row.at,
                type=row.kind,
                agent=agents[row.session_id],
                files=row.files,
                active=is_pending,
                branch=row.branch,
                session=row.session_id,
                weight=weight,
                by_meaning=is_worth_embedding and analyzer.is_english_enough(passage),
            )


def _passages(row: Evidence) -> Iterable[str]:
    """Its text and the paths of its files. A tool's output is short already, so only what was said is cut."""
    text = row.text
    for path in row.files:
        if path not in row.text:
            text += f"\n{path}"
    if row.kind in Evidence.SAID:
        return split_into_passages(text)
    return [text]


def _weight(row: Evidence) -> float:
    weight: float = FAILURE_WEIGHT if row.failed else WEIGHTS[row.kind]
    if row.size < SHORT_CHARS:
        weight *= math.pow(row.size / SHORT_CHARS, SHORT_POWER)
    if row.subagent:
        weight *= SUBAGENT_FACTOR
    if row.taken_back:
        weight *= TAKEN_BACK_FACTOR
    return weight


def _row(evidence: Evidence) -> EvidenceRow:
    return {
        "kind": "evidence",
        "id": str(evidence),
        "uid": None,
        "type": evidence.kind,
        "title": title_from_text(evidence.text),
        "snippet": "",  # the passage that matched takes its place
        "created_at": iso_utc(evidence.at),
        "author": None,
        "agent": evidence.session.agent,
        "origin": "local",
        "status": evidence.state,
        "freshness": None,
        "session": evidence.session.key,
        "session_id": evidence.session.label,
        "branch": evidence.branch,
        "failed": evidence.failed,
        "subagent": evidence.subagent,
        "taken_back": evidence.taken_back,
    }


def evidence_rows(refs: Collection[int], root: Path | None) -> dict[int, EvidenceRow]:
    found = Evidence.objects.filter(pk__in=refs).select_related("session")
    return {evidence.pk: _row(evidence) for evidence in found}


def get_evidence(one: str, checkout: Checkout | None = None) -> Evidence:
    """Given a checkout, only its own project's evidence is found."""
    number = EVIDENCE_ID.fullmatch(one)
    if number:
        found = Evidence.objects.filter(pk=number[1])
        if checkout:
            found = found.filter(session__project=checkout.project_id)
        evidence = found.select_related("session__project").first()
        if evidence:
            return evidence
    raise NotFound(f"There is no evidence {one[: records.SHOWN_ID_CHARS]} here.")


def open_evidence(one: str, checkout: Checkout | None, view: OpenOptions = PLAIN) -> EvidenceDetail | None:
    if not EVIDENCE_ID.fullmatch(one):
        return None
    evidence = get_evidence(one, checkout)
    before, after = records.evidence_around(evidence, view.context)
    return {
        **_row(evidence),
        "snippet": analyzer.query_snippet(evidence.text),
        "narrative": evidence.text,
        "text": evidence.text,
        "facts": [],
        "files": evidence.files,
        "commit": evidence.commit,
        "sources": [],
        "before": [records.evidence_piece(row) for row in before],
        "after": [records.evidence_piece(row) for row in after],
    }


def open_history(one: str, checkout: Checkout | None, view: OpenOptions) -> Opened | None:
    """None if the id is not that of a session or of evidence."""
    if records.SESSION_ID.fullmatch(one):
        session = records.get_session(one, checkout)
        return records.session_detail(session, view.offset)
    return open_evidence(one, checkout, view)


def evidence_ids_by_digest(project_id: int, digests: Collection[int]) -> dict[int, str]:
    """The id of the evidence with each digest, where the project still has it."""
    # Filtered here: with the project in the query, SQLite walks the project's rows and not the digests.
    found = Evidence.objects.filter(digest__in=digests).values_list("digest", "pk", "session__project")
    return {digest: f"e{pk}" for digest, pk, owner in found if owner == project_id}


EVIDENCE_KIND = Kind(
    "evidence",
    "history",
    evidence_documents,
    evidence_rows,
    open=open_history,
    secondary=True,
    cited=evidence_ids_by_digest,
)
