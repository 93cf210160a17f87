"""The results that the API, the commands and the Console give out, and the limits on input that they share.

These types are also the API's response schemas, so their names, fields and docstrings are public.
"""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # pydantic cannot read `typing`'s before Python 3.12

MAX_NARRATIVE_CHARS = 50_000
MAX_REASON_CHARS = 2000
MAX_POSITION = 10**9  # the largest offset into a list


class Result(TypedDict):
    uid: str | None
    type: str
    title: str
    snippet: str
    created_at: str
    author: str | None
    origin: str
    status: str
    freshness: str | None
    session: str  # the agent's own id
    branch: str
    from_project: NotRequired[str]  # its name, unless it is the one that was asked from
    from_project_id: NotRequired[int]


class MemoryRow(Result):
    kind: Literal["memory"]
    id: int
    agent: str
    source_file: str
    personal: bool
    everywhere: bool  # it is valid in all of this person's projects
    short_uid: str
    unmerged: bool  # it is from work that the asking checkout lacks
    also_by: list[str]  # the authors of other memories that say the same
    disagrees_with: list[int]
    compared_with: NotRequired[str]  # the checkout that `freshness` is of, unless it is the asking one


class ConceptRow(Result):
    kind: Literal["concept"]
    id: str
    scope: str
    stale: bool
    trust: str
    changed_since_verified: bool


class Piece(TypedDict):
    """Evidence among its neighbours."""

    id: str
    kind: str
    text: str
    at: str
    status: str
    failed: bool
    subagent: bool
    taken_back: bool
    snippet: NotRequired[str]  # where not all is shown: the part that bears on the query, or on what was opened


class EvidenceRow(Result):
    kind: Literal["evidence"]
    id: str
    agent: str
    session_id: str  # Pilot's, such as s12
    failed: bool
    subagent: bool
    taken_back: bool
    related: NotRequired[list[Piece]]  # from its session: its answer, question, fix or failure, and other matches


AnyRow = Annotated[MemoryRow | ConceptRow | EvidenceRow, Field(discriminator="kind")]


class Page(TypedDict):
    results: list[AnyRow]
    has_more: bool
    notices: list[str]


class FileRow(TypedDict):
    path: str
    state: str
    moved_to: str
    missing: tuple[str, ...]


class RetractionRow(TypedDict):
    author: str
    reason: str
    at: str


class SourceRow(TypedDict):
    id: NotRequired[str]  # of its evidence, while that is kept
    kind: str
    excerpt: str
    agent: str
    session: str
    branch: str
    commit: str
    at: str


class MemoryDetail(MemoryRow):
    project: str
    subtitle: str
    narrative: str
    facts: list[str]
    rule: bool
    errors: list[str]
    concepts: list[str]
    files: list[str]
    file_states: list[FileRow]
    commit: str
    purged: bool
    withheld: bool  # it is imported history, and shared only on request
    supersedes: list[int]
    superseded_by: list[int]
    merged_from: list[int]  # those that it supersedes because they were one lesson
    retraction: RetractionRow | None
    sources: list[SourceRow]
    notices: list[str]  # after an action: where Git still has the text that it took back


class EvidenceDetail(EvidenceRow):
    text: str
    narrative: str
    facts: list[str]
    files: list[str]
    commit: str
    sources: list[SourceRow]
    before: list[Piece]
    after: list[Piece]


class SessionRow(TypedDict):
    kind: Literal["session"]
    id: str
    session: str
    agent: str
    branch: str
    checkout: str
    title: str
    outcome: str
    open_items: list[str]
    goal: str
    started_at: str
    ended_at: str
    state: Literal["open", "ended", "cut_short"]
    reason: str  # why it was cut short
    files: list[str]
    last_prompt: str
    last_reply: str


class SessionDetail(SessionRow):
    evidence: list[Piece]
    offset: int
    total: int
    has_more: bool
    latest: list[Piece]
    memories: list[MemoryRow]


Opened = Annotated[MemoryDetail | EvidenceDetail | SessionDetail, Field(discriminator="kind")]
