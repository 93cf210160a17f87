"""Checking a provider's findings against the evidence, with no model, and storing those that hold."""

import os
import re
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from capture import batches, worktrees
from capture.models import Evidence, Session
from memories import git, history
from memories.merging import origins, works
from memories.models import TYPES, Change, Counter, Memory, Origin, Source, Work
from memories.paths import Worktree, Worktrees
from memories.repeats import NEGATIONS as NEGATIONS
from memories.repeats import SAME_TEXT_OVERLAP as SAME_TEXT_OVERLAP
from memories.repeats import SAME_TITLE_OVERLAP as SAME_TITLE_OVERLAP
from memories.repeats import contradicts, repeats
from memories.search import find, words
from memories.search.ranking import Filters
from memories.sharing.lines import MAX_ERROR_CHARS, MAX_ERRORS
from memories.text import clean, clip, one_line

MAX_FINDINGS = 50
MAX_SOURCES = 12
EXCERPT_CHARS = 2000
NARRATIVE_CHARS = 8000
REFUSED = "refused_findings"

_TEXTS = {"type": "array", "items": {"type": "string"}}
_NUMBERS = {"type": "array", "items": {"type": "integer"}}


def _object(optional: tuple[str, ...] = (), **properties: Any) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


SCHEMA = _object(
    findings={
        "type": "array",
        "items": _object(
            optional=("rule", "errors"),  # a CLI may reject a whole answer that lacks a required field
            type={"type": "string", "enum": list(TYPES)},
            title={"type": "string"},
            narrative={"type": "string"},
            facts=_TEXTS,
            files=_TEXTS,
            evidence=_NUMBERS,
            supersedes=_NUMBERS,
            personal={"type": "boolean"},
            rule={"type": "boolean"},
            errors=_TEXTS,
        ),
    }
)


class Finding(BaseModel):
    type: str = Field(pattern=f"^({'|'.join(TYPES)})$")
    title: str
    narrative: str
    facts: list[str] = []
    files: list[str] = []
    evidence: list[int] = []
    supersedes: list[int] = []
    personal: bool = False
    rule: bool = False
    errors: list[str] = []


class Answer(BaseModel):
    findings: list[Finding] = Field(max_length=MAX_FINDINGS)


@dataclass
class Grounded:
    memory: Memory
    cited: list[Evidence]
    alike: list[Memory]


def store(session: Session, batch: list[Evidence], request: batches.Request, answer: Answer) -> int:
    """The evidence leaves the queue in the transaction that stores what came of it. Returns how many memories."""
    known = worktrees.of(session)
    grounded = [one for finding in answer.findings if (one := _ground(session, request, finding, known))]
    new: list[Memory] = []
    repeated: list[tuple[Memory, Memory]] = []
    with transaction.atomic():
        pks = [row.pk for row in batch]
        pending = Evidence.objects.filter(pk__in=pks, state=Evidence.State.PENDING)
        shown = {row.pk for rows in request.items for row in rows}
        if Evidence.objects.filter(pk__in=shown, taken_back=False).count() < len(shown):
            return 0  # some was erased or taken back during the call, so the rest is asked about again
        if not pending.update(state=Evidence.State.DONE, done_at=timezone.now()):
            return 0
        Change.record(session.project_id, "evidence", pks)
        batches.carry_forward(session, batch)
        session.save(update_fields=["goal", "last_prompt"])
        if not session.evidence.filter(state=Evidence.State.PENDING).exists():
            Session.objects.filter(pk=session.pk).update(closed=False)
        Counter.add(REFUSED, len(answer.findings) - len(grounded))
        for one in grounded:
            same = next((old for old in [*one.alike, *new] if repeats(one.memory, old)), None)
            if not same:
                history.store(session.project, [same := one.memory])
                new.append(same)
            else:
                repeated.append((same, one.memory))
            Source.objects.bulk_create((_source(session, same, row) for row in one.cited), ignore_conflicts=True)
    for old, repeat in repeated:
        _enrich(old, repeat)
    return len(new)


def _ground(session: Session, request: batches.Request, finding: Finding, known: Worktrees) -> Grounded | None:
    numbers = [number for number in dict.fromkeys(finding.evidence) if 1 <= number <= len(request.items)]
    cited = [request.items[number - 1][0] for number in numbers][:MAX_SOURCES]
    if not (cited and clean(finding.title + finding.narrative)):
        return None
    paths = _files(finding, request, known)
    correctable = [memory for memory in request.shown if not memory.everywhere]  # one project cannot speak for all
    replaced = [memory for memory in correctable if memory.pk in finding.supersedes]
    is_the_users = any(row.kind == Evidence.Kind.PROMPT for row in cited)
    last = max(cited, key=lambda row: row.at)
    telling = _edit_elsewhere(request, paths, last, known) or last
    worktree = _worktree_of(session, telling, known)
    memory = history.draft(
        session.checkout,
        type=finding.type,
        title=one_line(clean(finding.title), 300),
        narrative=clip(clean(finding.narrative), NARRATIVE_CHARS),
        facts=[clip(clean(fact), 1000) for fact in finding.facts[:20]],
        files=paths,
        supersedes=replaced,
        rule=finding.rule and is_the_users,
        errors=_errors(finding, cited),
        personal=finding.personal,
        withheld=session.imported,
        agent=session.agent,
        session=session.key,
        worktree=worktree,
        branch=telling.branch,
        commit=telling.commit,
        created_at=min(last.at, timezone.now()),
        work=_work_of(session, telling, worktree.repository or known.own.repository, telling is last),
    )
    if is_the_users:
        own_rules = [old for old in correctable if old.rule and old.origin == Origin.LOCAL and old not in replaced]
        replaced += [old for old in own_rules if contradicts(memory, old)]
    if session.imported:  # an old session cannot correct what was learned after it
        replaced = [old for old in replaced if old.created_at <= memory.created_at]
    is_repeat = len(replaced) == 1 and repeats(memory, replaced[0])
    memory.supersedes = [
        old.uid for old in (replaced if is_repeat else history.with_copies(replaced, session.checkout))
    ]
    memory.personal = memory.personal or any(old.personal for old in replaced)

    hits = find.hits(session.checkout, words.parse(memory.title), ["memory"], 10, Filters(include_inactive=True))
    alike = list(Memory.objects.filter(pk__in=[*(hit.ref for hit in hits), *(old.pk for old in request.shown)]))
    excerpts = {clip(row.text, EXCERPT_CHARS) for row in cited}
    # What is learned again must not hide in a memory that stays with other, unmerged work.
    unmerged = set(
        works.open_in(session.project_id).filter(merged_in="", is_on_default=False).values_list("pk", flat=True)
    ) - {memory.work_id}
    active = [old for old in alike if old.status == Memory.Status.ACTIVE and old.work_id not in unmerged]
    for old in alike:
        if old.status == Memory.Status.RETRACTED and repeats(memory, old):
            if old.sources.filter(excerpt__in=excerpts).exists() and not any(repeats(memory, one) for one in active):
                return None
    return Grounded(memory, cited, active)


def _files(finding: Finding, request: batches.Request, known: Worktrees) -> list[str]:
    """Those that the evidence names, as the repository spells them."""
    rows = [row for item in request.items for row in item]
    shown = "\n".join(text for row in rows for text in (row.text, *row.files))
    touched = {path for row in rows for path in row.files}
    found = []
    for stated in filter(None, map(clean, finding.files[:50])):
        path = known.locate(stated).path
        if re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", shown):
            found.append(path)
        elif os.path.isabs(stated) and not os.path.lexists(os.path.dirname(stated)):  # in a removed worktree
            found += sorted((one for one in touched if stated.endswith(f"/{one}")), key=len)[-1:]
    return found


def _edit_elsewhere(request: batches.Request, paths: list[str], last: Evidence, known: Worktrees) -> Evidence | None:
    """The latest edit of these files, if it was made in another worktree than the one that the agent spoke from."""
    edits = [
        row for rows in request.items for row in rows if row.kind == Evidence.Kind.EDIT and {*row.files} & {*paths}
    ]
    if not (edits and known.own.repository):
        return None
    edit = max(reversed(edits), key=lambda row: row.at)
    if (edit.branch, edit.commit) == (last.branch, last.commit):
        return None
    edited_in, spoken_in = known.on(edit.branch, edit.commit), known.on(last.branch, last.commit)
    if edited_in and spoken_in:
        return edit if edited_in != spoken_in else None
    return edit if edit.branch not in ("", last.branch, known.own.repository.default_branch()) else None


def _worktree_of(session: Session, row: Evidence, known: Worktrees) -> Worktree:
    """Where the files are that a piece of evidence is about."""
    latest = known.around(session.folder or session.checkout.path) or known.own
    if latest.repository and latest.branch == row.branch and (row.branch or latest.commit == row.commit):
        return latest
    if checked_out := known.on(row.branch, row.commit):
        return checked_out
    repository = known.own.repository
    if repository and latest.repository and row.branch in ("", repository.default_branch()):
        return latest  # edits go along to the branch that they are given
    if repository and row.branch:
        return Worktree(latest.root, last_branch=row.branch)  # only its branch has the files by now
    return latest


def _work_of(session: Session, last: Evidence, repository: git.Repository | None, may_move: bool) -> Work | None:
    """Work often begins on the default branch, and is given its own only to be committed."""
    if not repository:
        return None
    branch, at = last.branch, last.at
    is_apart = repository.is_linked() and str(repository.root) != session.folder
    if (
        may_move
        and not is_apart
        and branch in ("", repository.default_branch())
        and session.branch
        and session.ended_at
    ):
        branch, at = session.branch, session.ended_at
    if session.imported and not (branch and repository.ref(git.HEADS + branch)):
        return None  # Git can no longer tell for most past branches, and imported history is not shared unasked
    has_edits = session.evidence.filter(kind=Evidence.Kind.EDIT).exists()
    return origins.of(session.project, repository, branch, last.commit, at, has_edits)


def _errors(finding: Finding, cited: list[Evidence]) -> list[str]:
    """Those that occur in what it cites, letter for letter but for spaces."""
    texts = [" ".join(row.text.split()) for row in cited]
    stated = (clean(error)[:MAX_ERROR_CHARS] for error in finding.errors[:MAX_ERRORS])
    return [error for error in stated if any(" ".join(error.split()) in text for text in texts)]


def _enrich(old: Memory, repeat: Memory) -> None:
    """A repeat can be the first to name a memory's error, or to show that it is a rule."""
    errors = [*old.errors, *(error for error in repeat.errors if error not in old.errors)][:MAX_ERRORS]
    adds_something = (bool(errors) and not old.errors) or (repeat.rule and not old.rule)
    old.refresh_from_db()
    if adds_something and old.origin == Origin.LOCAL and old.status == Memory.Status.ACTIVE:
        history.revise(old, errors=errors, rule=old.rule or repeat.rule, agent=old.agent, session=old.session)


def _source(session: Session, memory: Memory, row: Evidence) -> Source:
    return Source(
        memory=memory,
        digest=row.digest,
        kind=row.kind,
        excerpt=clip(row.text, EXCERPT_CHARS),
        agent=session.agent,
        session=session.key,
        branch=row.branch,
        commit=row.commit,
        at=row.at,
    )
