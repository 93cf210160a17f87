"""Checking a provider's findings against the evidence, with no model, and storing those that hold."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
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

# JOINED: What a provider must answer: the model that checks its answer, and the JSON schema that it is given.

MAX_FINDINGS = 50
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


def _answer_schema() -> dict[str, Any]:
    schema = _object_schema(Answer)
    findings = schema["properties"]["findings"]
    findings["items"] = _object_schema(Finding, OPTIONAL_FIELDS)  # in place of a $ref
    return schema


ANSWER_SCHEMA = _answer_schema()

MAX_SOURCES = 12
MAX_FACTS = 20
MAX_ALIKE = 10  # search results that a finding is compared with
EXCERPT_CHARS = 2000
TITLE_CHARS = 300
NARRATIVE_CHARS = 8000
FACT_CHARS = 1000
REFUSED_COUNTER = "refused_findings"


@dataclass
class SupportedFinding:
    """A finding that the evidence supports."""

    memory: Memory  # not saved yet
    cited: list[Evidence]
    alike: list[Memory]  # current memories that it may repeat


def store_findings(session: Session, batch: list[Evidence], request: batches.BatchRequest, answer: Answer) -> int:
    """The evidence leaves the queue in the transaction that stores what came of it. Returns how many memories."""
    known = locations.session_worktrees(session)
    accepted = []
    for finding in answer.findings:
        grounded = _ground(session, request, finding, known)
        if grounded:
            accepted.append(grounded)

    new: list[Memory] = []
    repeated: list[tuple[Memory, Memory]] = []
    with transaction.atomic():
        if _has_lost_evidence(request):
            return 0  # the rest stays pending, and is asked about again
        if not _leave_queue(session, batch):
            return 0
        Counter.add(REFUSED_COUNTER, len(answer.findings) - len(accepted))
        for grounded in accepted:
            memory = grounded.memory
            original = _first_repeated(memory, grounded.alike + new)
            if original:
                repeated.append((original, memory))
            else:
                writer.store_lines(session.project, [memory])
                new.append(memory)
            _add_sources(session, original or memory, grounded.cited)
    for original, repeat in repeated:
        _enrich(original, repeat)
    return len(new)


def _shown_evidence(request: batches.BatchRequest) -> list[Evidence]:
    return list(chain.from_iterable(request.items))


def _has_lost_evidence(request: batches.BatchRequest) -> bool:
    """Whether some of it was erased or taken back during the provider's call."""
    shown = {row.pk for row in _shown_evidence(request)}
    remaining = Evidence.objects.filter(pk__in=shown, taken_back=False)
    return remaining.count() < len(shown)


def _leave_queue(session: Session, batch: list[Evidence]) -> bool:
    """Mark a batch as distilled. False if it is no longer pending."""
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


def _first_repeated(memory: Memory, candidates: list[Memory]) -> Memory | None:
    for old in candidates:
        if restates_memory(memory, old):
            return old
    return None


def _ground(
    session: Session, request: batches.BatchRequest, finding: Finding, known: Worktrees
) -> SupportedFinding | None:
    """None for a finding that cites nothing, says nothing, or brings back what the user retracted."""
    cited = _cited(finding, request)
    if not cited or not redact_and_strip(finding.title + finding.narrative):
        return None
    memory = _draft(session, request, finding, cited, known)
    alike = _alike(session, request, memory)
    current = _current(session, memory, alike)
    if _was_retracted(memory, cited, alike) and not _first_repeated(memory, current):
        return None
    return SupportedFinding(memory, cited, current)


def _cited(finding: Finding, request: batches.BatchRequest) -> list[Evidence]:
    """The request numbers its items from 1. Numbers that it does not have are ignored."""
    cited = []
    for number in dict.fromkeys(finding.evidence):
        if 1 <= number <= len(request.items):
            item = request.items[number - 1]
            cited.append(item[0])
    return cited[:MAX_SOURCES]


def _draft(
    session: Session, request: batches.BatchRequest, finding: Finding, cited: list[Evidence], known: Worktrees
) -> Memory:
    shown = _shown_evidence(request)
    files = attribution.files_in_evidence(finding.files, shown, known)
    last_cited = max(cited, key=lambda row: row.at)
    site = attribution.locate_finding(session, last_cited, shown, files, known)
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
        errors=_errors(finding, cited),
        personal=finding.personal,
        withheld=session.imported,
        agent=session.agent,
        session=session.key,
        worktree=site.worktree,
        branch=site.branch,
        commit=site.commit,
        created_at=min(last_cited.at, timezone.now()),
        work=site.work,
    )
    if cites_the_user:
        others = [old for old in correctable if old not in replaced]
        replaced += _contradicted_rules(memory, others)
    _supersede(session, memory, replaced)
    return memory


def _errors(finding: Finding, cited: list[Evidence]) -> list[str]:
    """The finding's errors that really occur in the evidence that it cites. Only whitespace may differ."""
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


def _contradicted_rules(memory: Memory, candidates: list[Memory]) -> list[Memory]:
    """The user's own rules that they have now reversed, although the provider did not say so."""
    contradicted = []
    for old in candidates:
        is_own_rule = old.rule and old.origin == Origin.LOCAL
        if is_own_rule and contradicts_memory(memory, old):
            contradicted.append(old)
    return contradicted


def _supersede(session: Session, memory: Memory, replaced: list[Memory]) -> None:
    if session.imported:  # an old session cannot correct what was learned after it
        replaced = [old for old in replaced if old.created_at <= memory.created_at]
    inherited = drafts.inherited_traits(replaced)
    memory.personal |= inherited["personal"]
    memory.withheld |= inherited["withheld"]
    memory.rule |= inherited["rule"] and not any(contradicts_memory(memory, old) for old in replaced)
    memory.errors = memory.errors or inherited["errors"][:MAX_ERRORS]
    memory.files_modified = memory.files_modified or inherited["files"]
    is_repeat = len(replaced) == 1 and restates_memory(memory, replaced[0])
    if not is_repeat:
        replaced = actions.with_copies(replaced, session.checkout)
    memory.supersedes = [old.uid for old in replaced]


def _alike(session: Session, request: batches.BatchRequest, memory: Memory) -> list[Memory]:
    """The memories that its title finds and those that the provider was shown, whatever their status."""
    query = analyzer.parse_query(memory.title)
    hits = retrieval.best_hits(session.checkout, query, ["memory"], MAX_ALIKE, Filters(include_inactive=True))
    pks = [hit.ref for hit in hits]
    pks += [old.pk for old in request.shown]
    return list(Memory.objects.filter(pk__in=pks))


def _current(session: Session, memory: Memory, alike: list[Memory]) -> list[Memory]:
    """The active ones, except those of other unmerged work: a repeat folded into one would be lost with its branch."""
    unmerged = tracker.open_works(session.project_id).filter(merged_in="", is_on_default=False)
    other_work = set(unmerged.values_list("pk", flat=True)) - {memory.work_id}
    current = []
    for old in alike:
        if old.status == Memory.Status.ACTIVE and old.work_id not in other_work:
            current.append(old)
    return current


def _was_retracted(memory: Memory, cited: list[Evidence], alike: list[Memory]) -> bool:
    """Whether the same finding, from the same evidence, was stored before and then retracted."""
    excerpts = {clip_middle(row.text, EXCERPT_CHARS) for row in cited}
    for old in alike:
        if old.status == Memory.Status.RETRACTED and restates_memory(memory, old):
            if old.sources.filter(excerpt__in=excerpts).exists():
                return True
    return False


def _enrich(old: Memory, repeat: Memory) -> None:
    """A repeat can be the first to name a memory's error, or to show that it is a rule."""
    new_errors = [error for error in repeat.errors if error not in old.errors]
    errors = (old.errors + new_errors)[:MAX_ERRORS]
    names_first_error = new_errors and not old.errors
    makes_a_rule = repeat.rule and not old.rule
    if not (names_first_error or makes_a_rule):
        return
    old.refresh_from_db()
    if old.origin == Origin.LOCAL and old.status == Memory.Status.ACTIVE:
        actions.revise_memory(old, errors=errors, rule=old.rule or repeat.rule, agent=old.agent, session=old.session)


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
