"""Erasing a memory, a piece of evidence, a session or a project, along with whatever repeats its text."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from capture.evidence import erasure_log, intake, summary_store
from capture.evidence.erasure_log import Erasure
from capture.ingest import transcript_cursors
from capture.models import Evidence, Seen, Session
from capture.sessions import evidence_kind, records, summaries
from knowledge.models import Concept
from memories import recalls
from memories.lib import jobs
from memories.lib.errors import Conflict, NotFound
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Recall, Retraction, Source
from memories.results import memory_details
from memories.sharing import withdrawal
from memories.store import actions, lookup, restoring
from memories.text.strings import plural, printable, quote_as_data
from pilot_site.erasure import cleanup, leftovers
from pilot_site.erasure.leftovers import Copies

DISTINCTIVE_CHARS = 20  # a shorter text turns up in unrelated evidence
EXACT_COPY_CHARS = 8  # from this length, evidence that has nothing but the text is a copy of it
SEARCH_TEXT_CHARS = 1000
MAX_SEARCH_TEXTS = 8  # each takes a pass over the whole history
MAX_CHOICES = 5  # sessions to offer when "this session" is ambiguous
GOAL_BYTES = 80
TRANSCRIPTS_NOTICE = (
    "The agents' own transcripts are untouched. Search for a secret, to see if other evidence repeats it."
)


class Erased(TypedDict):
    id: str
    evidence: int  # how many pieces were erased
    memories: list[int]  # the ids of those that were purged with it
    copies: Copies
    summary: list[str]


def erase_by_id(item_id: str, checkout: Checkout | None) -> Erased | None:
    """Erase the evidence or session with this id. Return None for any other id, such as a memory's."""
    cleanup.finish_erasures()  # if this is a second try, "there is no such session" must be the whole truth
    if records.SESSION_ID.fullmatch(item_id):
        return erase_session(records.get_session(item_id, checkout))
    if evidence_kind.EVIDENCE_ID.fullmatch(item_id) and not lookup.find_by_uid_prefix(item_id):
        return erase_evidence(evidence_kind.get_evidence(item_id, checkout))
    return None


def erase_evidence(evidence: Evidence) -> Erased:
    digests = _digests_with_duplicates([evidence])
    return _erase_history(
        name=str(evidence),
        project=evidence.session.project,
        erasure=Erasure(digests=digests),
        texts=_search_texts([evidence.text]),
        count=len(digests),
    )


def erase_session(session: Session) -> Erased:
    # Read its last lines first, so that they are erased too, and cannot come back through a fork's transcript.
    transcript_cursors.read_new_evidence()
    stored = _digests(session.evidence.all())
    excerpts = Source.objects.filter(memory__project=session.project_id, agent=session.agent, session=session.key)
    digests = stored | _digests(excerpts)  # an excerpt's evidence may have been pruned
    prompts = session.evidence.filter(kind=Evidence.Kind.PROMPT)
    longest_prompts = prompts.order_by("-size")[:MAX_SEARCH_TEXTS]
    saved = records.session_memories(session).values_list("pk", flat=True)
    return _erase_history(
        name=session.label,
        project=session.project,
        erasure=Erasure(digests=digests, sessions={(session.agent, session.key)}),
        texts=_search_texts(prompt.text for prompt in longest_prompts),
        count=len(stored),
        related=list(saved),
    )


def find_calling_session(checkout: Checkout, agent: str, key: str) -> Session:
    """Return the session that an agent means by "this session". `key` is the agent's own id for it, if known.

    The session is about to be erased, so this raises Conflict rather than guess between several.
    """
    transcript_cursors.read_new_evidence()
    if key:
        with_key = Session.objects.filter(agent=agent, key=printable(key))
        named = with_key.filter(project=checkout.project_id).first() or with_key.first()
        if not named:  # create it, so that erasing it bars its later evidence
            named = intake.get_or_create_session(checkout, agent, key)
        if not named.exited:  # after /clear, Claude Code's MCP servers still have the old session's id
            return named

    live = Session.objects.filter(
        project=checkout.project_id,
        agent=agent,
        imported=False,
        exited=False,
        erased=False,
        heard_at__gt=timezone.now() - records.MAX_SILENCE,
    )
    recent = list(live.order_by("-heard_at")[:MAX_CHOICES])
    if not recent:
        raise NotFound("Pilot has not heard from this session, so it cannot tell which to erase.")
    mid_turn = [
        session
        for session in recent
        if session.phase == Session.Phase.WORKING and records.session_state(session) == "open"
    ]
    candidates = mid_turn or recent
    if len(candidates) == 1:
        return candidates[0]
    choices = "; ".join(
        f"{session.label} {quote_as_data(summaries.session_title(session), GOAL_BYTES)}" for session in candidates
    )
    raise Conflict(f"Several sessions are open here, so nothing was erased. Give the id of this one: {choices}.")


def purge_memory(memory: Memory) -> Copies:
    """Erase a memory's text, with the evidence that it cites or that repeats it. Return where copies remain."""
    transcript_cursors.read_new_evidence()
    project = memory.project
    # Exact copies go too, such as the version that it was restored from. `gist` is the title's indexed hash.
    identical = [memory]
    for other in Memory.objects.filter(gist=memory.gist, title=memory.title, purged=False).exclude(pk=memory.pk):
        if other.project_id == memory.project_id and other.body == memory.body:
            identical.append(other)
    # So does a merge that took it in. The members of a merge that is itself purged stay replaced, and are reported.
    merged = restoring.take_out_of_merges(identical, keep_own_members=False)
    for copy in identical + merged:
        actions.retract_memory(copy, erase=True)

    texts = _search_texts([memory.title, memory.narrative, *memory.facts])
    cited = Source.objects.filter(memory__in=identical)
    if not memory.merged_from:  # what a correction inherited belongs to the version before it, which stays
        cited = cited.filter(is_inherited=False)
    digests = _digests(cited)
    digests |= _digests_with_duplicates(Evidence.objects.filter(session__project=project, digest__in=digests))
    digests |= _digests_quoting(memory, texts)

    may_repeat_it = Q(key__in=cited.values("session"))
    for text in texts:
        may_repeat_it |= Q(title__contains=text) | Q(outcome__contains=text) | Q(open_items__icontains=text)
    summary_store.erase_summaries(Session.objects.filter(may_repeat_it, project=project))

    related = [
        *lookup.memories_with_uids(project, memory.supersedes),
        *memory_details.direct_successors(memory),
        *erasure_log.memories_citing(project, digests),
    ]
    erasure = Erasure(digests=digests, memories={copy.uid for copy in identical + merged})
    return _erase(project, erasure, texts, _pks(related))


def erase_project(project: Project) -> Erased:
    """Erase all that Pilot holds of a project, and turn its sharing off.

    Nothing is retracted for the team. Coworkers' memories are dropped here, and stay in the repository.
    """
    transcript_cursors.read_new_evidence()
    Project.objects.filter(pk=project.pk).update(sharing=False)
    count = Evidence.objects.filter(session__project=project).count()
    own_memories = Memory.objects.filter(project=project).exclude(origin=Origin.SHARED)
    uids_by_pk = dict(own_memories.values_list("pk", "uid"))
    session_keys = Session.objects.filter(project=project).values_list("agent", "key")
    erasure = Erasure(
        digests=_digests(Seen.objects.filter(project=project)),
        sessions=set(session_keys),
        memories=set(uids_by_pk.values()),
        is_whole_project=True,
    )
    _drop_shared_lines(project)
    _remove_concepts(project)
    Memory.objects.filter(project=project).update(branch="")
    Retraction.objects.filter(project=project, held=False, settled=False).update(branch="")
    project.works.all().delete()
    recalls.store_logged_entries()
    Recall.objects.filter(project=project).delete()
    copies = _erase(project, erasure, texts=[], related=[])
    return _report(project.name, project, count, sorted(uids_by_pk), copies)


def _erase_history(
    name: str, project: Project, erasure: Erasure, texts: list[str], count: int, related: Collection[int] = ()
) -> Erased:
    """Erase evidence, with the memories that were distilled from nothing else, and report `count` pieces erased."""
    citing = erasure_log.memories_citing(project, erasure.digests)
    distilled = erasure_log.erase_dependent_memories(project, erasure)
    copies = _erase(project, erasure, texts, [*related, *_pks(citing)])
    return _report(name, project, count, sorted(_pks(distilled)), copies)


def _erase(project: Project, erasure: Erasure, texts: list[str], related: Collection[int]) -> Copies:
    """Record and apply an erasure, clean its text off the disk, and return where copies remain."""
    with jobs.hold_lock("reading"):  # a reader would write back what it holds of these sessions
        erasure_log.record_erasure(project, erasure)
    cleanup.finish_erasures(project)
    return leftovers.find_copies(project, erasure, texts, related)


def _report(name: str, project: Project, evidence: int, memories: list[int], copies: Copies) -> Erased:
    erased = plural(evidence, "piece") + " of evidence"
    if memories:
        erased += " and " + plural(len(memories), "memory", "memories")
    still_to_commit = withdrawal.leftover_warnings(withdrawal.withdraw_unwanted_lines(project.pk))
    summary = [f"Erased {name}: {erased}.", *copies.describe(), *still_to_commit, TRANSCRIPTS_NOTICE]
    return Erased(id=name, evidence=evidence, memories=memories, copies=copies, summary=summary)


def _search_texts(texts: Iterable[str]) -> list[str]:
    """Return the texts that are distinctive enough to search other rows and files for."""
    distinctive = [text[:SEARCH_TEXT_CHARS] for text in dict.fromkeys(texts) if len(text) >= DISTINCTIVE_CHARS]
    return distinctive[:MAX_SEARCH_TEXTS]


def _digests_quoting(memory: Memory, texts: list[str]) -> set[int]:
    """Return the digests of evidence and excerpts that contain one of `texts`, or equal the title or narrative."""
    evidence = Evidence.objects.filter(session__project=memory.project)
    excerpts = Source.objects.filter(memory__project=memory.project)
    whole_texts = [text for text in (memory.title, memory.narrative) if len(text) >= EXACT_COPY_CHARS]
    digests = _digests(evidence.filter(text__in=whole_texts))
    for text in texts:
        digests |= _digests(evidence.filter(text__contains=text))
        digests |= _digests(excerpts.filter(excerpt__contains=text))
    return digests


def _digests_with_duplicates(rows: Iterable[Evidence]) -> set[int]:
    """Return the digests of these rows, and of evidence in the same session that has the very same text."""
    digests = set()
    for row in rows:
        digests.add(row.digest)
        if len(row.text) >= DISTINCTIVE_CHARS:
            same = Evidence.objects.filter(session=row.session_id, size=row.size, text=row.text)
            digests |= _digests(same)
    return digests


def _drop_shared_lines(project: Project) -> None:
    """Delete what was read from the team's day files. It is read again if the project is used again."""
    with jobs.hold_lock(f"archives-{project.uid}"):
        shared = Memory.objects.filter(project=project, origin=Origin.SHARED, purged=False)
        _delete_indexed(project, "memory", shared)
        retractions = Retraction.objects.filter(project=project)
        retractions.filter(origin=Origin.SHARED).delete()
        retractions.update(reason="")
        ArchiveFile.objects.filter(project=project).delete()
        Project.objects.filter(pk=project.pk).update(default_tips="")
        project.checkouts.update(archive_signature="")


def _remove_concepts(project: Project) -> None:
    """Delete the project's personal concepts, and Pilot's copies of those in the repository."""
    for uid in leftovers.project_uids(project):
        if not uid.isalnum():  # it may come from a backup, and must not lead out of the data folder
            continue
        for parent in ("knowledge", "put-aside"):
            folder = Path(settings.DATA_DIR, parent, uid)
            if folder.is_dir():
                shutil.rmtree(folder)
    _delete_indexed(project, "concept", Concept.objects.filter(project=project))


def _delete_indexed(project: Project, kind: str, rows: QuerySet[Memory] | QuerySet[Concept]) -> None:
    """Delete rows in short transactions, and record each as a change so that the index drops it."""
    all_pks = list(rows.values_list("pk", flat=True))
    for pks in jobs.batched(all_pks):
        with transaction.atomic():
            Change.record(project.pk, kind, pks)
            rows.model.objects.filter(pk__in=pks).delete()


def _digests(rows: QuerySet[Evidence] | QuerySet[Source] | QuerySet[Seen]) -> set[int]:
    return set(rows.values_list("digest", flat=True))


def _pks(memories: list[Memory]) -> list[int]:
    return [memory.pk for memory in memories]
