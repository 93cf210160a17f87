"""What a provider must answer, and checking its findings against the evidence, with no model, before storing them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field, WithJsonSchema

from capture.evidence import locations
from capture.models import Evidence, Session
from capture.synthesis import attribution, batches
from memories.archives.serializers import MAX_ERROR_CHARS, MAX_ERRORS
from memories.branches import tracker
from memories.index import analyzer
from memories.models import MEMORY_TYPES, Change, Counter, Memory, Origin, Source
from memories.projects.worktree_paths import Worktrees
from memories.search import retrieval
from memories.search.parameters import Filters
from memories.store import actions, drafts, writer
from memories.text.strings import clip_middle, one_line, redact_and_strip
from memories.versions.duplicates import contradicts_memory, restates_memory

MAX_FINDINGS = 50
MAX_SOURCES = 12
MAX_FACTS = 20
MAX_SIMILAR = 10  # search results that a finding is compared with
EXCERPT_CHARS = 2000
TITLE_CHARS = 300
NARRATIVE_CHARS = 8000
FACT_CHARS = 1000
REFUSED_COUNTER = "refused_findings"

# A CLI may reject a whole answer that lacks a required field, so those that seldom apply are optional.
OPTIONAL_FIELDS = ("rule", "errors")
# Providers support different parts of JSON Schema. The model still applies its defaults and limits.
UNSENT_KEYWORDS = ("title", "default", "maxItems")

MemoryType = Annotated[
    str,
    Field(pattern=f"^({'|'.join(MEMORY_TYPES)})$"),
    WithJsonSchema({"type": "string", "enum": list(MEMORY_TYPES)}),
]


class Finding(BaseModel):
    type: MemoryType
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


def _object_schema(model: type[BaseModel], optional: Collection[str] = ()) -> dict[str, Any]:
    properties = model.model_json_schema()["properties"]
    for field in properties.values():
        for keyword in UNSENT_KEYWORDS:
            field.pop(keyword, None)
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


# The JSON schema that a provider is given, with a finding's own schema in place of a $ref.
ANSWER_SCHEMA = _object_schema(Answer)
ANSWER_SCHEMA["properties"]["findings"]["items"] = _object_schema(Finding, OPTIONAL_FIELDS)


@dataclass
class SupportedFinding:
    """A finding that the evidence supports."""

    memory: Memory  # not saved yet
    cited: list[Evidence]
    similar: list[Memory]  # current memories that it may duplicate


def store_findings(session: Session, batch: list[Evidence], request: batches.BatchRequest, answer: Answer) -> int:
    """Store the findings that the evidence supports, and return how many new memories that made.

    The batch leaves the queue in the same transaction. A finding that duplicates a memory adds its sources to that.
    """
    worktrees = locations.session_worktrees(session)
    checked = [_check_finding(session, request, finding, worktrees) for finding in answer.findings]
    supported = [finding for finding in checked if finding]

    new: list[Memory] = []
    duplicates: list[tuple[Memory, Memory]] = []
    with transaction.atomic():
        shown_ids = {row.pk for row in request.evidence}
        if Evidence.objects.filter(pk__in=shown_ids, taken_back=False).count() < len(shown_ids):
            return 0  # some was erased or taken back during the call; the rest stays pending, and is asked about again
        if not _mark_distilled(session, batch):
            return 0
        Counter.add(REFUSED_COUNTER, len(answer.findings) - len(supported))
        for finding in supported:
            memory = finding.memory
            original = _find_original(memory, finding.similar + new)
            if original:
                duplicates.append((original, memory))
            else:
                writer.store_lines(session.project, [memory])
                new.append(memory)
            _add_sources(session, original or memory, finding.cited)
    for original, duplicate in duplicates:
        _enrich_original(original, duplicate)
    return len(new)


def _check_finding(
    session: Session, request: batches.BatchRequest, finding: Finding, worktrees: Worktrees
) -> SupportedFinding | None:
    """Draft a finding's memory. Return None if it cites nothing, says nothing, or brings back what was retracted."""
    numbers = [number for number in dict.fromkeys(finding.evidence) if 1 <= number <= len(request.items)]
    cited = [request.items[number - 1][0] for number in numbers[:MAX_SOURCES]]
    if not cited or not redact_and_strip(finding.title + finding.narrative):
        return None
    memory = _draft_memory(session, request, finding, cited, worktrees)

    # It is compared with the memories that its title finds, and with those that the provider was shown.
    query = analyzer.parse_query(memory.title)
    hits = retrieval.best_hits(session.checkout, query, ["memory"], MAX_SIMILAR, Filters(include_inactive=True))
    pks = [hit.ref for hit in hits] + [old.pk for old in request.shown]
    similar = list(Memory.objects.filter(pk__in=pks))

    # Other unmerged work is left out: a finding that counted as its duplicate would be lost with that branch.
    unmerged = tracker.open_works(session.project_id).filter(merged_in="", is_on_default=False)
    other_work = set(unmerged.values_list("pk", flat=True)) - {memory.work_id}
    current = [old for old in similar if old.status == Memory.Status.ACTIVE and old.work_id not in other_work]

    if _was_retracted(memory, cited, similar) and not _find_original(memory, current):
        return None
    return SupportedFinding(memory, cited, current)


def _draft_memory(
    session: Session, request: batches.BatchRequest, finding: Finding, cited: list[Evidence], worktrees: Worktrees
) -> Memory:
    """Return an unsaved memory for a finding: redacted, and with only the files and errors that the evidence has."""
    shown = request.evidence
    files = attribution.files_in_evidence(finding.files, shown, worktrees)
    last_cited = max(cited, key=lambda row: row.at)
    location = attribution.locate_finding(session, last_cited, shown, files, worktrees)
    cites_the_user = any(row.kind == Evidence.Kind.PROMPT for row in cited)
    # One project cannot correct a memory that is valid in all of them.
    correctable = [old for old in request.shown if not old.everywhere]
    replaced = [old for old in correctable if old.pk in finding.supersedes]
    facts = map(redact_and_strip, finding.facts[:MAX_FACTS])
    memory = drafts.draft_memory(
        session.checkout,
        type=finding.type,
        title=one_line(redact_and_strip(finding.title), TITLE_CHARS),
        narrative=clip_middle(redact_and_strip(finding.narrative), NARRATIVE_CHARS),
        facts=[clip_middle(fact, FACT_CHARS) for fact in facts],
        files=files,
        supersedes=replaced,
        rule=finding.rule and cites_the_user,
        errors=_cited_errors(finding, cited),
        personal=finding.personal,
        withheld=session.imported,
        agent=session.agent,
        session=session.key,
        worktree=location.worktree,
        branch=location.branch,
        commit=location.commit,
        created_at=min(last_cited.at, timezone.now()),
        work=location.work,
    )
    if cites_the_user:  # they may have reversed one of their own rules, although the provider did not say so
        own_rules = [old for old in correctable if old.rule and old.origin == Origin.LOCAL and old not in replaced]
        replaced += [old for old in own_rules if contradicts_memory(memory, old)]
    _supersede(session, memory, replaced)
    return memory


def _cited_errors(finding: Finding, cited: list[Evidence]) -> list[str]:
    """Return the finding's errors that really occur in the evidence that it cites. Only whitespace may differ."""
    texts = [_single_spaced(row.text) for row in cited]
    errors = []
    for stated in finding.errors[:MAX_ERRORS]:
        error = redact_and_strip(stated)[:MAX_ERROR_CHARS]
        wanted = _single_spaced(error)
        if any(wanted in text for text in texts):
            errors.append(error)
    return errors


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _supersede(session: Session, memory: Memory, replaced: list[Memory]) -> None:
    """Make a draft replace these memories and their copies, and inherit their audience, errors and files."""
    if session.imported:  # an old session cannot correct what was learned after it
        replaced = [old for old in replaced if old.created_at <= memory.created_at]
    inherited = drafts.inherited_traits(replaced)
    memory.personal |= inherited["personal"]
    memory.withheld |= inherited["withheld"]
    memory.rule |= inherited["rule"] and not any(contradicts_memory(memory, old) for old in replaced)
    memory.errors = memory.errors or inherited["errors"][:MAX_ERRORS]
    memory.files_modified = memory.files_modified or inherited["files"]
    is_duplicate = len(replaced) == 1 and restates_memory(memory, replaced[0])
    if not is_duplicate:
        replaced = actions.with_copies(replaced, session.checkout)
    memory.supersedes = [old.uid for old in replaced]


def _was_retracted(memory: Memory, cited: list[Evidence], similar: list[Memory]) -> bool:
    """Return whether the same finding, from the same evidence, was stored before and then retracted."""
    excerpts = {clip_middle(row.text, EXCERPT_CHARS) for row in cited}
    for old in similar:
        if old.status == Memory.Status.RETRACTED and restates_memory(memory, old):
            if old.sources.filter(excerpt__in=excerpts).exists():
                return True
    return False


def _find_original(memory: Memory, candidates: list[Memory]) -> Memory | None:
    """Return the first candidate that the memory only restates."""
    return next((old for old in candidates if restates_memory(memory, old)), None)


def _mark_distilled(session: Session, batch: list[Evidence]) -> bool:
    """Take a batch out of the queue. Return False if it is no longer pending."""
    pks = [row.pk for row in batch]
    pending = Evidence.objects.filter(pk__in=pks, state=Evidence.State.PENDING)
    if not pending.update(state=Evidence.State.DONE, done_at=timezone.now()):
        return False
    Change.record(session.project_id, "evidence", pks)
    batches.remember_prompts(session, batch)
    session.save(update_fields=["goal", "last_prompt"])
    still_pending = session.evidence.filter(state=Evidence.State.PENDING)
    if not still_pending.exists():
        Session.objects.filter(pk=session.pk).update(closed=False)
    return True


def _add_sources(session: Session, memory: Memory, cited: list[Evidence]) -> None:
    sources = []
    for row in cited:
        source = Source(
            memory=memory,
            digest=row.digest,
            kind=row.kind,
            excerpt=clip_middle(row.text, EXCERPT_CHARS),
            agent=session.agent,
            session=session.key,
            branch=row.branch,
            commit=row.commit,
            at=row.at,
        )
        sources.append(source)
    Source.objects.bulk_create(sources, ignore_conflicts=True)


def _enrich_original(old: Memory, duplicate: Memory) -> None:
    """Revise a memory if its duplicate is the first to name its error, or to show that it is a rule."""
    new_errors = [error for error in duplicate.errors if error not in old.errors]
    errors = (old.errors + new_errors)[:MAX_ERRORS]
    names_first_error = new_errors and not old.errors
    makes_a_rule = duplicate.rule and not old.rule
    if not (names_first_error or makes_a_rule):
        return
    old.refresh_from_db()
    if old.origin == Origin.LOCAL and old.status == Memory.Status.ACTIVE:
        actions.revise_memory(old, errors=errors, rule=old.rule or duplicate.rule, agent=old.agent, session=old.session)
