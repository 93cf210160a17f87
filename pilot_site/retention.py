"""Pruning what is no longer needed, and erasing what someone wants gone."""

import shutil
from dataclasses import dataclass

from django.conf import settings
from django.db import connection, transaction

from capture import bounds
from capture.models import Evidence, Session
from memories import git, history, recall
from memories.models import Change, Memory, Project, Retraction
from memories.search import index
from memories.sharing.lines import FOLDER
from pilot_site.backups import creating, verifying

FREE_SHARE = 0.2  # of a database's pages, before it is worth rewriting
TELLING_CHARS = 20  # a shorter text turns up in unrelated evidence


@dataclass
class Copies:
    """Where a purged memory's text still is."""

    backups: list[str]
    commits: list[str]
    files: list[str]
    memories: list[int]  # other versions of it, and those with excerpts of the same evidence


def prune() -> None:
    bounds.prune()
    for project in Project.objects.all():
        index.update(project)
        # The index has now seen these go. The newest stays, since it tells how far the history has come.
        over = Change.objects.filter(project=project, kind="evidence", pk__lt=index.part(project).cursor)
        over.exclude(ref__in=bounds.waiting().values("pk")).delete()
    _return_space()


def _return_space(always: bool = False) -> None:
    connection.ensure_connection()
    for db, path in ((connection.connection, settings.HISTORY_FILE), (index.connect(), settings.INDEX_FILE)):
        free, pages = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count"))
        has_room = shutil.disk_usage(settings.DATA_DIR).free > 2 * path.stat().st_size
        if has_room and (always or free > pages * FREE_SHARE):
            db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def purge(memory: Memory) -> Copies:
    """Erase a memory's text, with the evidence that it cites. The empty row stays, so that nothing brings it back."""
    history.retract(memory)
    project = memory.project
    with transaction.atomic():
        sessions = Session.objects.filter(project=project)
        cited = list(memory.sources.values_list("digest", flat=True))
        evidence = Evidence.objects.filter(session__in=sessions)
        bounds.remove(evidence.filter(digest__in=cited))
        for text in (text for text in (memory.title, memory.narrative) if len(text) >= TELLING_CHARS):
            bounds.remove(evidence.filter(state=Evidence.State.DONE, text__contains=text[:1000]))
        sessions.filter(key__in=memory.sources.values("session")).update(goal="", last_prompt="")
        memory.sources.all().delete()
        citing = list(Memory.objects.filter(project=project, sources__digest__in=cited))
        Retraction.objects.filter(project=project, target=memory.uid).update(reason="")
        texts = dict.fromkeys(("title", "subtitle", "narrative"), "")
        lists: dict[str, list[str]] = {name: [] for name in ("facts", "tags", "files_read", "files_modified")}
        Memory.objects.filter(pk=memory.pk).update(purged=True, anchors={}, **texts, **lists)
        Change.record(project.pk, "memory", [memory.pk])
    index.compact(project)
    _return_space(always=True)
    return _copies(memory, citing)


def _copies(memory: Memory, citing: list[Memory]) -> Copies:
    commits, paths = set(), []
    for checkout in memory.project.present_checkouts():
        if repository := git.at(checkout.root):
            commits.update(repository.ask("log", "--all", "--format=%h", f"-S{memory.uid}", "--", FOLDER).split())
            found = repository.ask("grep", "-lF", "--untracked", "-e", memory.uid, "--", FOLDER)
            paths += [str(checkout.root / path) for path in found.splitlines()]
    related = {*history.with_uids(memory.project, memory.supersedes), *recall.successors(memory), *citing}
    return Copies(
        backups=[str(path) for path in creating.known() if verifying.holds(path, memory.uid)],
        commits=sorted(commits),
        files=paths,
        memories=sorted(one.pk for one in related if not one.purged),
    )
