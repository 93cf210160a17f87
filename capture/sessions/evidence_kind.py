"""The history as a kind of search result: how evidence is indexed, listed and opened."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from capture.evidence import summary_store
from capture.models import Evidence, Session
from capture.sessions import counterparts, records, summaries
from memories import render
from memories.index import analyzer
from memories.kinds import Document, HistoryKind, OpenOptions
from memories.lib.errors import NotFound
from memories.models import Checkout
from memories.schemas import EvidenceDetail, EvidenceRow, Opened, Piece
from memories.text import letters, snippets
from memories.text.strings import title_from_text
from memories.text.timestamps import iso_utc

EVIDENCE_ID = re.compile(r"e([0-9]{1,18})")
SUBJECT_CHARS = 2000  # of opened evidence, whose words choose what is shown of its neighbours

# What people and agents say explains most. Tool output repeats their words by the hundred.
KIND_WEIGHTS = {"prompt": 1.1, "reply": 1.0, "command": 0.6, "edit": 0.6, "read": 0.4}
FAILURE_WEIGHT = 0.85
SUMMARY_WEIGHT = 1.0
SUMMARY_LABEL = "Session summary: "
SUBAGENT_FACTOR = 0.8
TAKEN_BACK_FACTOR = 0.5
SHORT_CHARS = 200  # a shorter text, such as "Running the tests now", matches easily and tells little
SHORT_POWER = 0.2

PASSAGE_CHARS = 700
OVERLAP_CHARS = 120  # so that a command or an error is whole in at least one passage
# Where a passage may end, best first.
LINE_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"\n"))
BREAKS_IN_A_LINE = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\s"))

# The model's time goes by the length of a text, and a passage's opening words say what it is about.
EMBEDDED_PROMPT_WORDS = 40
EMBEDDED_KEYWORDS = 20
PLAIN_WORD = re.compile(r"[^\W\d_]+(?:'\w+)?[.,?]?")
ANY_WORD = re.compile(r"[^\W_]+")


def evidence_documents(refs: Collection[int]) -> Iterator[Document]:
    """Yield what the index holds for this evidence: a document for each passage."""
    rows = list(Evidence.objects.filter(pk__in=refs).order_by("pk"))
    session_ids = {row.session_id for row in rows}
    sessions = Session.objects.in_bulk(session_ids)
    summary_texts = {pk: summaries.stored_summary_text(session) for pk, session in sessions.items()}
    carrying_a_summary = summary_store.first_message_ids([pk for pk, text in summary_texts.items() if text])
    for row in rows:
        is_pending = row.state in Evidence.WAITING and row.kind != Evidence.Kind.READ
        is_message = row.kind in Evidence.MESSAGES and not row.subagent  # the agent retells a subagent's long report
        is_worth_embedding = is_message or row.failed
        weights = dict.fromkeys(_passages(row), _weight(row))
        if row.pk in carrying_a_summary:
            weights[SUMMARY_LABEL + summary_texts[row.session_id]] = SUMMARY_WEIGHT
        for passage, weight in weights.items():
            yield Document(
                ref=row.pk,
                title="",
                text=passage,
                created_at=row.at,
                type=row.kind,
                agent=sessions[row.session_id].agent,
                files=row.files,
                active=is_pending,
                branch=row.branch,
                session=row.session_id,
                weight=weight,
                by_meaning=is_worth_embedding and analyzer.is_english_enough(passage),
            )


def abridge_passage(text: str, kind: str) -> str:
    """Return what is embedded of a passage: a prompt's opening as it was worded, and the first keywords of the rest."""
    if kind == Evidence.Kind.PROMPT:
        words = PLAIN_WORD.findall(text)[:EMBEDDED_PROMPT_WORDS]
    else:
        spaced = analyzer.CAMEL_CASE_BOUNDARY.sub(" ", text).lower()
        distinct = dict.fromkeys(ANY_WORD.findall(spaced))
        keywords = [word for word in distinct if len(word) > 1 and word.isalpha() and word not in letters.STOP_WORDS]
        words = keywords[:EMBEDDED_KEYWORDS]
    return " ".join(words) or text


def _weight(row: Evidence) -> float:
    weight: float = FAILURE_WEIGHT if row.failed else KIND_WEIGHTS[row.kind]
    if row.size < SHORT_CHARS:
        weight *= math.pow(row.size / SHORT_CHARS, SHORT_POWER)
    if row.subagent:
        weight *= SUBAGENT_FACTOR
    if row.taken_back:
        weight *= TAKEN_BACK_FACTOR
    return weight


def _passages(row: Evidence) -> Iterable[str]:
    """Return the evidence's text and its files' paths. Tool output is short already, so only messages are split."""
    text = row.text
    for path in row.files:
        if path not in row.text:
            text += f"\n{path}"
    if row.kind in Evidence.MESSAGES:
        return split_into_passages(text)
    return [text]


def split_into_passages(text: str) -> Iterator[str]:
    """Split a long message, so that a sentence deep in it can be found. Passages overlap only where a line is cut."""
    start = 0
    while len(text) - start > PASSAGE_CHARS + OVERLAP_CHARS:
        end = _last_break(text, start, LINE_BREAKS)
        if end is not None:
            yield text[start:end]
            start = end
            continue
        end = _last_break(text, start, BREAKS_IN_A_LINE) or start + PASSAGE_CHARS
        yield text[start:end]
        start = end - OVERLAP_CHARS
        space = text.find(" ", start, end)
        if space >= 0:  # the overlap begins with a whole word, if it can
            start = space + 1
    yield text[start:]


def _last_break(text: str, start: int, breaks: tuple[re.Pattern[str], ...]) -> int | None:
    """Return the end of the best break in the second half of the passage that begins at `start`."""
    middle = start + PASSAGE_CHARS // 2
    for pattern in breaks:
        matches = list(pattern.finditer(text, middle, start + PASSAGE_CHARS))
        if matches:
            return matches[-1].end()
    return None


def evidence_rows(refs: Collection[int], root: Path | None) -> dict[int, EvidenceRow]:
    rows = Evidence.objects.filter(pk__in=refs).select_related("session")
    return {evidence.pk: _evidence_row(evidence) for evidence in rows}


def _evidence_row(evidence: Evidence) -> EvidenceRow:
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


def evidence_pieces(refs: Collection[int]) -> dict[int, Piece]:
    return {evidence.pk: records.evidence_piece(evidence) for evidence in Evidence.objects.filter(pk__in=refs)}


def evidence_counterparts(refs: Collection[int]) -> dict[int, list[int]]:
    return {evidence.pk: counterparts.counterpart_ids(evidence) for evidence in Evidence.objects.filter(pk__in=refs)}


def open_history(item_id: str, checkout: Checkout | None, options: OpenOptions) -> Opened | None:
    """Return a session or a piece of evidence in full, or None if the id is of another kind."""
    if records.SESSION_ID.fullmatch(item_id):
        session = records.get_session(item_id, checkout)
        return records.session_detail(session, options.offset)
    if not EVIDENCE_ID.fullmatch(item_id):
        return None
    evidence = get_evidence(item_id, checkout)
    before, after = records.evidence_around(evidence, options.context)
    related = []
    if options.context:
        related = list(Evidence.objects.filter(pk__in=counterparts.counterpart_ids(evidence)).order_by("at", "pk"))
    subject = analyzer.parse_query(evidence.text[:SUBJECT_CHARS])
    detail: EvidenceDetail = {
        **_evidence_row(evidence),
        "snippet": snippets.cut_snippet(evidence.text),
        "narrative": evidence.text,
        "text": evidence.text,
        "facts": [],
        "files": evidence.files,
        "commit": evidence.commit,
        "sources": [],
        "related": _pieces_about(subject, related, render.RELATED_CHARS),
        "before": _pieces_about(subject, before, render.NEIGHBOUR_CHARS),
        "after": _pieces_about(subject, after, render.NEIGHBOUR_CHARS),
    }
    return detail


def _pieces_about(subject: analyzer.Query, rows: list[Evidence], length: int) -> list[Piece]:
    """Return the rows as pieces. Each that is longer than `length` gets a snippet, of its part about the subject."""
    pieces = [records.evidence_piece(row) for row in rows]
    for piece in pieces:
        if len(piece["text"]) > length:
            piece["snippet"] = analyzer.query_snippet(piece["text"], subject, length)
    return pieces


def get_evidence(item_id: str, checkout: Checkout | None = None) -> Evidence:
    """Return the evidence with an id such as e12, or raise NotFound. With a checkout, it must be in that project."""
    number = EVIDENCE_ID.fullmatch(item_id)
    if number:
        rows = Evidence.objects.filter(pk=number[1])
        if checkout:
            rows = rows.filter(session__project=checkout.project_id)
        evidence = rows.select_related("session__project").first()
        if evidence:
            return evidence
    raise NotFound(f"There is no evidence {item_id[: records.SHOWN_ID_CHARS]} here.")


def _cited_evidence_ids(project_id: int, digests: Collection[int]) -> dict[int, str]:
    """Return the id, as users see it, of the evidence with each digest that the project still has."""
    return {digest: f"e{pk}" for digest, pk in Evidence.ids_by_digest(project_id, digests).items()}


EVIDENCE_KIND = HistoryKind(
    "evidence",
    "history",
    evidence_documents,
    evidence_rows,
    open=open_history,
    cited=_cited_evidence_ids,
    abridge=abridge_passage,
    pieces=evidence_pieces,
    counterparts=evidence_counterparts,
)
