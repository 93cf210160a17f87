"""Erasing a memory, a piece of evidence, a session or a project, with what else would give it away."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from django.conf import settings
from django.db import transaction
from typing_extensions import TypedDict

from capture import erasures, evidence_kind, reading, sessions
from capture.erasures import Erasure
from capture.models import Evidence, Seen, Session
from knowledge.models import Concept
from memories import history, recall, recalls, work
from memories.models import Alias, ArchiveFile, Change, Checkout, Memory, Origin, Project, Recall, Retraction, Source
from memories.text import plural
from pilot_site.erasing import copies, scrubbing
from pilot_site.erasing.copies import Copies

TELLING_CHARS = 20  # a shorter text turns up in unrelated evidence
WHOLE_CHARS = 8  # from this length, evidence that has nothing but the text is a copy of it
NEEDLE_CHARS = 1000
MAX_NEEDLES = 8  # each takes a pass over the whole history
UNTOUCHED = "The agents' own transcripts are untouched. Search for a secret, to see if other evidence repeats it."


class Erased(TypedDict):
    id: str
    evidence: int  # how many pieces
    memories: list[int]  # those that were purged with it
    copies: Copies
    summary: list[str]


def erase_by_id(one: str, checkout: Checkout | None) -> Erased | None:
    """None if the id is not that of evidence or a session."""
    if sessions.ID.fullmatch(one):
        return erase_session(sessions.get(one, checkout))
    if evidence_kind.ID.fullmatch(one) and not history.by_uid(one):
        return erase_evidence(evidence_kind.get(one, checkout))
    return None


def purge(memory: Memory) -> Copies:
    """Erase a memory's text, with the evidence that it cites or that repeats it."""
    reading.catch_up()
    project = memory.project
    twins = [memory, *_with_the_same_text(memory)]
    for twin in twins:
        history.retract(twin, erase=True)
    texts = _needles([memory.title, memory.narrative, *memory.facts])
    digests = set(Source.objects.filter(memory__in=twins).values_list("digest", flat=True))
    evidence = Evidence.objects.filter(session__project=project)
    digests |= _with_their_repeats(evidence.filter(digest__in=digests))
    wholes = [text for text in (memory.title, memory.narrative) if len(text) >= WHOLE_CHARS]
    digests.update(evidence.filter(text__in=wholes).values_list("digest", flat=True))
    for text in texts:
        digests.update(evidence.filter(text__contains=text).values_list("digest", flat=True))
        excerpts = Source.objects.filter(memory__project=project, excerpt__contains=text)
        digests.update(excerpts.values_list("digest", flat=True))
    Session.objects.filter(project=project, key__in=memory.sources.values("session")).update(goal="", last_prompt="")
    versions = [*history.with_uids(project, memory.supersedes), *recall.successors(memory)]
    related = [one.pk for one in [*versions, *_citing(project, digests)]]
    return _erase(project, Erasure(digests=digests, memories={twin.uid for twin in twins}), texts, related)


def _with_the_same_text(memory: Memory) -> list[Memory]:
    """Such as the version that it was restored from."""
    alike = Memory.objects.filter(gist=memory.gist, title=memory.title, purged=False).exclude(pk=memory.pk)
    return [one for one in alike if one.project_id == memory.project_id and one.body == memory.body]


def erase_evidence(evidence: Evidence) -> Erased:
    erasure = Erasure(digests=_with_their_repeats([evidence]))
    texts = _needles([evidence.text])
    return _erase_history(str(evidence), evidence.session.project, erasure, texts, len(erasure.digests))


def erase_session(session: Session) -> Erased:
    reading.catch_up()  # so that its last lines are barred too, from a fork that would copy them
    digests = set(session.evidence.values_list("digest", flat=True))
    count = len(digests)
    excerpts = Source.objects.filter(memory__project=session.project_id, agent=session.agent, session=session.key)
    digests.update(excerpts.values_list("digest", flat=True))  # their evidence may have been pruned
    prompts = session.evidence.filter(kind=Evidence.Kind.PROMPT).order_by("-size")[:MAX_NEEDLES]
    erasure = Erasure(digests=digests, sessions={(session.agent, session.key)})
    saved = list(sessions.memories(session).values_list("pk", flat=True))
    return _erase_history(session.label, session.project, erasure, _needles(row.text for row in prompts), count, saved)


def erase_project(project: Project) -> Erased:
    """Nothing is retracted for the team. Coworkers' lines are only let go of, since the repository has them."""
    reading.catch_up()
    Project.objects.filter(pk=project.pk).update(sharing=False)
    count = Evidence.objects.filter(session__project=project).count()
    own = dict(Memory.objects.filter(project=project).exclude(origin=Origin.SHARED).values_list("pk", "uid"))
    erasure = Erasure(
        digests=set(Seen.objects.filter(project=project).values_list("digest", flat=True)),
        sessions=set(Session.objects.filter(project=project).values_list("agent", "key")),
        memories=set(own.values()),
        is_whole_project=True,
    )
    _let_go_of_shared_lines(project)
    _remove_concepts(project)
    Memory.objects.filter(project=project).update(branch="")
    Retraction.objects.filter(project=project, held=False, settled=False).update(branch="")
    project.works.all().delete()
    recalls.take()
    Recall.objects.filter(project=project).delete()
    return _report(project.name, count, sorted(own), _erase(project, erasure, [], []))


def _erase_history(
    name: str, project: Project, erasure: Erasure, texts: list[str], count: int, related: Collection[int] = ()
) -> Erased:
    """A memory that was distilled from this alone says the same in other words, so it goes too."""
    citing = _citing(project, erasure.digests)
    distilled = [memory for memory in citing if memory.session and not _has_other_sources(memory, erasure.digests)]
    for memory in distilled:
        history.retract(memory, erase=True)
    erasure.memories = {memory.uid for memory in distilled}
    left = _erase(project, erasure, texts, [*related, *(memory.pk for memory in citing)])
    return _report(name, count, sorted(memory.pk for memory in distilled), left)


def _erase(project: Project, erasure: Erasure, texts: list[str], related: Collection[int]) -> Copies:
    with work.lock("reading"):  # a reader would write back what it holds of these sessions
        erasures.record(project, erasure)
    scrubbing.scrub(project)
    return copies.of(project, erasure, texts, related)


def _report(name: str, evidence: int, memories: list[int], left: Copies) -> Erased:
    erased = plural(evidence, "piece") + " of evidence"
    if memories:
        erased += " and " + plural(len(memories), "memory", "memories")
    summary = [f"Erased {name}: {erased}.", *left.in_words(), UNTOUCHED]
    return Erased(id=name, evidence=evidence, memories=memories, copies=left, summary=summary)


def _needles(texts: Iterable[str]) -> list[str]:
    return [text[:NEEDLE_CHARS] for text in dict.fromkeys(texts) if len(text) >= TELLING_CHARS][:MAX_NEEDLES]


def _with_their_repeats(rows: Iterable[Evidence]) -> set[int]:
    """Their digests, and those of evidence in the same session that has the very same text."""
    digests = set()
    for row in rows:
        digests.add(row.digest)
        if len(row.text) >= TELLING_CHARS:
            same = Evidence.objects.filter(session=row.session_id, size=row.size, text=row.text)
            digests.update(same.values_list("digest", flat=True))
    return digests


def _citing(project: Project, digests: Collection[int]) -> list[Memory]:
    found = {}
    for batch in work.batched(digests):
        for source in Source.objects.filter(digest__in=batch).select_related("memory__project"):
            if source.memory.project_id == project.pk:
                found[source.memory_id] = source.memory
    return list(found.values())


def _has_other_sources(memory: Memory, digests: set[int]) -> bool:
    return not set(memory.sources.exclude(excerpt=Source.ERASED).values_list("digest", flat=True)) <= digests


def _let_go_of_shared_lines(project: Project) -> None:
    """They are read again if the project is used again."""
    with work.lock(f"archives-{project.uid}"):
        shared = Memory.objects.filter(project=project, origin=Origin.SHARED, purged=False)
        for pks in work.batched(list(shared.values_list("pk", flat=True))):
            with transaction.atomic():
                Change.record(project.pk, "memory", pks)
                Memory.objects.filter(pk__in=pks).delete()
        Retraction.objects.filter(project=project, origin=Origin.SHARED).delete()
        Retraction.objects.filter(project=project).update(reason="")
        ArchiveFile.objects.filter(project=project).delete()
        Project.objects.filter(pk=project.pk).update(default_tips="")
        project.checkouts.update(archive_signature="")


def _remove_concepts(project: Project) -> None:
    """The personal ones, and Pilot's copies of the repository's."""
    former = project.aliases.filter(kind=Alias.Kind.BACKUP).values_list("value", flat=True)
    for uid in {project.uid, *former}:
        for parent in ("knowledge", "put-aside"):
            if uid.isalnum() and (folder := Path(settings.DATA_DIR, parent, uid)).is_dir():
                shutil.rmtree(folder)
    for pks in work.batched(list(Concept.objects.filter(project=project).values_list("pk", flat=True))):
        with transaction.atomic():
            Change.record(project.pk, "concept", pks)
            Concept.objects.filter(pk__in=pks).delete()
