"""Chooses what a page's rows show, so that the first reply can answer.

The whole reply has one budget. Each text gets a share that falls with its rank, and a short one leaves its share to the
others. The best evidence is shown with its answer, question, fix or failure. A match that has no row, because its
session has had its two, is shown below that session's row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from memories import kinds, render
from memories.index import analyzer, index_file
from memories.schemas import AnyRow, EvidenceRow, Piece
from memories.search.pagination import Match
from memories.search.scopes import NO_DOCUMENT, Hit

REPLY_CHARS = 4000
CHARS_PER_ROW = 300  # the budget of a page with so many rows that this is more
FOOTER_CHARS = 80  # for saying how to ask for more
MIN_CHARS = 100  # of any text, as far as the budget allows
RANK_FACTOR = 0.7  # a text's share, against that of the one ranked just above it
COUNTERPART_FACTOR = 0.6  # against that of the match that it belongs with
BEST_HITS = 8  # these are shown even if they have no row
PAIRED_HITS = 3  # these are shown with their counterparts


@dataclass
class Passage:
    """A text that wants room in the reply."""

    text: str
    share: float
    shown_in: AnyRow | Piece


def cut_short_snippets(matches: Sequence[Match], query: analyzer.Query) -> None:
    """Give every row a snippet of the same length, for a list that a person reads."""
    for match in matches:
        match.row["snippet"] = analyzer.query_snippet(match.row["snippet"], query)


def fill_reply(matches: Sequence[Match], best_history: list[Hit], query: analyzer.Query, notices: list[str]) -> None:
    """Cut the rows' snippets to the budget. `best_history` is the top of the history's order, or empty."""
    memories = [match.row for match in matches if match.row["kind"] != "evidence"]
    passages = [Passage(row["snippet"], RANK_FACTOR**rank, row) for rank, row in enumerate(memories)]
    passages += _history_passages(matches, best_history)

    for passage in passages:
        passage.shown_in["snippet"] = ""
    labels = sum(len(render.format_search_row(match.row)) + 1 for match in matches)
    indents = len(memories) * len("\n" + render.INDENT)
    budget = max(REPLY_CHARS, CHARS_PER_ROW * len(matches))
    room = budget - labels - indents - FOOTER_CHARS - sum(len(notice) + 1 for notice in notices)

    wanted = [passage for passage in passages if passage.text]
    for passage, length in zip(wanted, _share_out(room, wanted), strict=True):
        passage.shown_in["snippet"] = analyzer.query_snippet(passage.text, query, length)


def _history_passages(matches: Sequence[Match], best_history: list[Hit]) -> list[Passage]:
    """Return the passages of the evidence's rows, and of the related evidence, which this adds to those rows."""
    rows: dict[int, EvidenceRow] = {}
    session_rows: dict[int, EvidenceRow] = {}  # the best of each session
    hits = []
    for match in matches:
        if match.row["kind"] == "evidence":
            rows[match.hit.ref] = match.row
            session_rows.setdefault(match.hit.session, match.row)
            hits.append(match.hit)
    if not hits:
        return []
    best = [hit for hit in best_history[:BEST_HITS] if hit.session in session_rows]
    hits = best + [hit for hit in hits if hit not in best]

    history = kinds.history_kind()
    counterparts = history.counterparts([hit.ref for hit in best[:PAIRED_HITS]])
    without_row = {hit.ref: hit.document for hit in best if hit.ref not in rows}
    matching_texts = index_file.read_passages(list(without_row.values()))
    pieces = history.pieces(set(without_row).union(*counterparts.values()) - rows.keys())

    passages = []
    for rank, hit in enumerate(hits):
        share = RANK_FACTOR**rank
        row = rows.get(hit.ref) or session_rows[hit.session]
        if hit.ref in rows:
            passages.append(Passage(row["snippet"], share, row))
        for ref in [hit.ref, *counterparts.get(hit.ref, [])]:
            if piece := pieces.pop(ref, None):  # each is shown once
                row.setdefault("related", []).append(piece)
                text = matching_texts.get(without_row.get(ref, NO_DOCUMENT), piece["text"])
                passages.append(Passage(text, share if ref == hit.ref else share * COUNTERPART_FACTOR, piece))
    return passages


def _share_out(room: int, passages: list[Passage]) -> list[int]:
    """Return a length for each passage. Each gets the minimum, and then its share of the rest, or all that it needs."""
    minimum = max(min(MIN_CHARS, room // max(len(passages), 1)), 1)
    needs = [min(len(passage.text), render.PASSAGE_CHARS) for passage in passages]
    lengths = [min(need, minimum) for need in needs]
    room = max(room - sum(lengths), 0)

    # Those that need least of their share go first, so that what they leave is shared among the others.
    waiting = sorted(range(len(passages)), key=lambda place: (needs[place] - lengths[place]) / passages[place].share)
    while waiting:
        all_shares = sum(passages[place].share for place in waiting)
        place = waiting.pop(0)
        extra = min(needs[place] - lengths[place], int(room * passages[place].share / all_shares))
        lengths[place] += extra
        room -= extra
    return lengths
