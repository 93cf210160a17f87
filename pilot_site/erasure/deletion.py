"""Erasing a memory, a piece of evidence, a session or a project, along with whatever repeats its text."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from capture.evidence import erasure_log, intake
from capture.evidence.erasure_log import Erasure
from capture.ingest import transcript_cursors
from capture.models import Evidence, Seen, Session
from capture.sessions import evidence_kind, records
from knowledge.models import Concept
from memories import recalls
from memories.lib import jobs
from memories.lib.errors import Conflict, NotFound
from memories.models import ArchiveFile, Change, Checkout, Memory, Origin, Project, Recall, Retraction, Source
from memories.results import memory_details
from memories.sharing import withdrawal
from memories.store import actions, lookup
from memories.text.strings import plural, printable, quote_as_data
from pilot_site.erasure import cleanup, leftovers
from pilot_site.erasure.leftovers import Copies

# JOINED: Which session an agent means by "this session". It is about to be erased, so a guess is not good enough.

MAX_CHOICES = 5
GOAL_BYTES = 80


def find_calling_session(checkout: Checkout, agent: str, key: str) -> Session:
    transcript_cursors.read_new_evidence()
    if key:
        named = _with_key(checkout, agent, key)
        if not named.exited:  # after /clear, Claude Code's MCP servers still have the old session's id
            return named
    candidates = _recently_heard(checkout, agent)
    if not candidates:
        raise NotFound("Pilot has not heard from this session, so it cannot tell which to erase.")
    working = [one for one in candidates if _is_mid_turn(one)]
    likely = working or candidates
    if len(likely) == 1:
        return likely[0]
    choices = "; ".join(_described(one) for one in likely)
    raise Conflict(f"Several sessions are open here, so nothing was erased. Give the id of this one: {choices}.")


def _with_key(checkout: Checkout, agent: str, key: str) -> Session:
    """From this project if possible. An unknown one is created, so that its later evidence is barred."""
    known = Session.objects.filter(agent=agent, key=printable(key))
    found = known.filter(project=checkout.project_id).first() or known.first()
    if found:
        return found
    return intake.get_or_create_session(checkout, agent, key)


def _recently_heard(checkout: Checkout, agent: str) -> list[Session]:
    live = Session.objects.filter(
        project=checkout.project_id,
        agent=agent,
        imported=False,
        exited=False,
        erased=False,
        heard_at__gt=timezone.now() - records.MAX_SILENCE,
    )
    return list(live.order_by("-heard_at")[:MAX_CHOICES])


def _is_mid_turn(session: Session) -> bool:
    return session.phase == Session.Phase.WORKING and records.session_state(session) == "open"


def _described(session: Session) -> str:
    goal = quote_as_data(records.session_goal(session), GOAL_BYTES)
    return f"{session.label} {goal}"


DISTINCTIVE_CHARS = 20  # a shorter text turns up in unrelated evidence
EXACT_COPY_CHARS = 8  # from this length, evidence that has nothing but the text is a copy of it
SEARCH_TEXT_CHARS = 1000
MAX_SEARCH_TEXTS = 8  # each takes a pass over the whole history
TRANSCRIPTS_NOTICE = (
    "The agents' own transcripts are untouched. Search for a secret, to see if other evidence repeats it."
)


class Erased(TypedDict):
    id: str
    evidence: int  # how many pieces
    memories: list[int]  # those that were purged with it
    copies: Copies
    summary: list[str]


def erase_by_id(one: str, checkout: Checkout | None) -> Erased | None:
    """None if the id is not that of evidence or a session."""
    cleanup.finish_erasures()  # if this is a second try, "there is no such session" must be the whole truth
    if records.SESSION_ID.fullmatch(one):
        return erase_session(records.get_session(one, checkout))
    if evidence_kind.EVIDENCE_ID.fullmatch(one) and not lookup.find_by_uid_prefix(one):
        return erase_evidence(evidence_kind.get_evidence(one, checkout))
    return None


def purge_memory(memory: Memory) -> Copies:
    """Erase a memory's text, with the evidence that it cites or that repeats it."""
    transcript_cursors.read_new_evidence()
    project = memory.project
    twins = [memory, *_with_the_same_text(memory)]
    for twin in twins:
        actions.retract_memory(twin, erase=True)
    texts = _search_texts([memory.title, memory.narrative, *memory.facts])
    digests = _digests_cited_by(project, twins) | _digests_quoting(memory, texts)

    cited_sessions = Session.objects.filter(project=project, key__in=memory.sources.values("session"))
    cited_sessions.update(goal="", last_prompt="")

    related = [
        *lookup.memories_with_uids(project, memory.supersedes),
        *memory_details.direct_successors(memory),
        *erasure_log.memories_citing(project, digests),
    ]
    erasure = Erasure(digests=digests, memories={twin.uid for twin in twins})
    return _erase(project, erasure, texts, _pks(related))


def _with_the_same_text(memory: Memory) -> list[Memory]:
    """Other memories of its project that say exactly the same, such as the version that it was restored from."""
    alike = Memory.objects.filter(gist=memory.gist, title=memory.title, purged=False)
    twins = []
    for other in alike.exclude(pk=memory.pk):
        if other.project_id == memory.project_id and other.body == memory.body:
            twins.append(other)
    return twins


def _digests_cited_by(project: Project, memories: list[Memory]) -> set[int]:
    """The digests of the evidence that these memories cite, and of its repeats."""
    cited = _digests(Source.objects.filter(memory__in=memories))
    evidence = Evidence.objects.filter(session__project=project, digest__in=cited)
    return cited | _digests_with_duplicates(evidence)


def _digests_quoting(memory: Memory, texts: list[str]) -> set[int]:
    """The digests of the evidence and excerpts that contain one of `texts`, or are a copy of a title or narrative."""
    evidence = Evidence.objects.filter(session__project=memory.project)
    excerpts = Source.objects.filter(memory__project=memory.project)
    wholes = [text for text in (memory.title, memory.narrative) if len(text) >= EXACT_COPY_CHARS]
    digests = _digests(evidence.filter(text__in=wholes))
    for text in texts:
        digests |= _digests(evidence.filter(text__contains=text))
        digests |= _digests(excerpts.filter(excerpt__contains=text))
    return digests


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
    transcript_cursors.read_new_evidence()  # so that its last lines are erased too, and cannot come back through a fork's transcript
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


def erase_project(project: Project) -> Erased:
    """Nothing is retracted for the team. Coworkers' memories are dropped here, and stay in the repository."""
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
    _forget_branches(project)
    recalls.store_logged_entries()
    Recall.objects.filter(project=project).delete()
    left = _erase(project, erasure, texts=[], related=[])
    return _report(project.name, project, count, sorted(uids_by_pk), left)


def _erase_history(
    name: str, project: Project, erasure: Erasure, texts: list[str], count: int, related: Collection[int] = ()
) -> Erased:
    citing = erasure_log.memories_citing(project, erasure.digests)
    distilled = erasure_log.erase_dependent_memories(project, erasure)
    left = _erase(project, erasure, texts, [*related, *_pks(citing)])
    return _report(name, project, count, sorted(_pks(distilled)), left)


def _erase(project: Project, erasure: Erasure, texts: list[str], related: Collection[int]) -> Copies:
    with jobs.hold_lock("reading"):  # a reader would write back what it holds of these sessions
        erasure_log.record_erasure(project, erasure)
    cleanup.finish_erasures(project)
    return leftovers.find_copies(project, erasure, texts, related)


def _report(name: str, project: Project, evidence: int, memories: list[int], left: Copies) -> Erased:
    erased = plural(evidence, "piece") + " of evidence"
    if memories:
        erased += " and " + plural(len(memories), "memory", "memories")
    still_to_commit = withdrawal.leftover_warnings(withdrawal.withdraw_unwanted_lines(project.pk))
    summary = [f"Erased {name}: {erased}.", *left.in_words(), *still_to_commit, TRANSCRIPTS_NOTICE]
    return Erased(id=name, evidence=evidence, memories=memories, copies=left, summary=summary)


def _digests(rows: QuerySet[Evidence] | QuerySet[Source] | QuerySet[Seen]) -> set[int]:
    return set(rows.values_list("digest", flat=True))


def _pks(memories: list[Memory]) -> list[int]:
    return [memory.pk for memory in memories]


def _search_texts(texts: Iterable[str]) -> list[str]:
    """The texts that are distinctive enough to search other rows and files for."""
    needles = []
    for text in dict.fromkeys(texts):
        if len(text) >= DISTINCTIVE_CHARS:
            needles.append(text[:SEARCH_TEXT_CHARS])
    return needles[:MAX_SEARCH_TEXTS]


def _digests_with_duplicates(rows: Iterable[Evidence]) -> set[int]:
    """Their digests, and those of evidence in the same session that has the very same text."""
    digests = set()
    for row in rows:
        digests.add(row.digest)
        if len(row.text) >= DISTINCTIVE_CHARS:
            same = Evidence.objects.filter(session=row.session_id, size=row.size, text=row.text)
            digests |= _digests(same)
    return digests


def _drop_shared_lines(project: Project) -> None:
    """They are read from the repository again if the project is used again."""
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
    """The personal ones, and Pilot's copies of the repository's."""
    for uid in leftovers.project_uids(project):
        if not uid.isalnum():  # it may come from a backup, and must not lead out of the data folder
            continue
        for parent in ("knowledge", "put-aside"):
            folder = Path(settings.DATA_DIR, parent, uid)
            if folder.is_dir():
                shutil.rmtree(folder)
    _delete_indexed(project, "concept", Concept.objects.filter(project=project))


def _forget_branches(project: Project) -> None:
    Memory.objects.filter(project=project).update(branch="")
    Retraction.objects.filter(project=project, held=False, settled=False).update(branch="")
    project.works.all().delete()


def _delete_indexed(project: Project, kind: str, rows: QuerySet[Memory] | QuerySet[Concept]) -> None:
    """Delete rows in short transactions, and record each as a change so that the index drops it."""
    all_pks = list(rows.values_list("pk", flat=True))
    for pks in jobs.batched(all_pks):
        with transaction.atomic():
            Change.record(project.pk, kind, pks)
            rows.model.objects.filter(pk__in=pks).delete()
