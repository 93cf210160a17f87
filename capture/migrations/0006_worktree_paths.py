"""Respell the paths that were stored by way of a worktree, and give their rows that worktree's branch."""

import os
from functools import reduce
from operator import or_
from pathlib import Path

from django.db import migrations, transaction
from django.db.models import F, Q

from capture.evidence import locations
from memories.branches import tracker
from memories.git import repos
from memories.lib import jobs
from memories.models import Memory
from memories.projects import worktree_paths
from memories.projects.worktree_paths import Worktrees

RECORD_CHANGE = "INSERT OR REPLACE INTO memories_change (project_id, kind, ref) VALUES (%s, %s, %s)"
MAX_SIGNS = 200  # in one query


class Mending:
    """Of one project. Each page is stored by itself, since Git is asked in between, and can be done again."""

    def __init__(self, apps, connection, project_id):
        self.apps, self.connection, self.project_id = apps, connection, project_id
        self.sessions = self.rows("capture.Session").filter(project=project_id)
        self.evidence = self.rows("capture.Evidence").filter(session__project=project_id)
        checkouts = self.rows("memories.Checkout").filter(project=project_id).order_by("pk")
        self.roots = list(checkouts.values_list("path", flat=True))
        self.former = self.former_worktrees()

    def rows(self, model):
        return self.apps.get_model(model).objects.using(self.connection.alias)

    def former_worktrees(self):
        former = dict.fromkeys(self.roots, "")
        former |= dict.fromkeys(self.sessions.filter(imported=False).values_list("folder", flat=True), "")
        additions = self.evidence.filter(kind="command", text__contains=locations.WORKTREE_ADD).order_by("pk")
        for text, root in additions.values_list("text", "session__checkout__path"):
            former |= locations.worktrees_added_by([text], Path(root))
        works = self.rows("memories.Work").filter(project=self.project_id).order_by("pk")
        former |= works.values_list("folder", "branch")
        former.pop("", None)
        return former

    def worktrees(self, preferred=""):
        present = (root for root in [preferred, *self.roots] if os.path.isdir(root))
        return Worktrees(Path(next(present, preferred or os.devnull)), self.former)

    def store(self, kind, rows, fields):
        with transaction.atomic(using=self.connection.alias), self.connection.cursor() as cursor:
            for row in rows:
                row.save(update_fields=fields)
            cursor.executemany(RECORD_CHANGE, [(self.project_id, kind, row.pk) for row in rows])

    def mend_evidence(self):
        for root in set(self.sessions.values_list("checkout__path", flat=True)):
            worktrees = self.worktrees(root)
            suspects = self.evidence.filter(naming(worktrees, "text", "files"), session__checkout__path=root)
            for page in jobs.in_pages(suspects.exclude(kind="prompt")):
                mended = [row for row in page if self.mend_piece(row, worktrees)]
                self.store("evidence", mended, ["text", "size", "files", "branch", "commit"])
                self.sessions.filter(pk__in={row.session_id for row in mended}).update(unlearned=F("unlearned") + 1)

    def mend_piece(self, row, worktrees):
        before = (row.text, row.files)
        moved = worktree_paths.paths_through_worktrees(row.files, worktrees)
        row.files = list(dict.fromkeys(moved[path].path if path in moved else path for path in row.files))
        row.text = locations.normalize_paths_in_text(row.text, row.kind, row.command_lines, worktrees)
        row.size = len(row.text.encode())
        if moved:
            holder = worktrees.with_most_files(moved.values())
            if not is_of_the_checkout(row.branch, worktrees):
                self.former[str(holder.root)] = row.branch  # the transcript knew
            elif holder.branch:
                row.branch, row.commit = holder.branch, ""
        return (row.text, row.files) != before

    def mend_memories(self):
        worktrees = self.worktrees()
        suspects = self.rows("memories.Memory").filter(naming(worktrees, "files_modified", "files_read"))
        for page in jobs.in_pages(suspects.filter(project=self.project_id)):
            mended = [memory for memory in page if self.mend_memory(memory, worktrees)]
            self.store("memory", mended, ["files_modified", "files_read", "anchors", "branch", "commit", "work"])

    def mend_memory(self, memory, worktrees):
        if not (holder := worktree_paths.repair_memory_paths(memory, worktrees)):
            return False
        memory.anchors = worktree_paths.anchor_in_worktree(as_current(memory), worktrees, holder) | memory.anchors
        # What this machine has in a folder of that name says nothing of a coworker's.
        if memory.origin != "shared" and holder.branch and is_of_the_checkout(memory.branch, worktrees):
            if memory.branch != holder.branch:
                memory.branch, memory.commit = (
                    holder.branch,
                    worktree_paths.branch_and_commit(worktrees, holder)["commit"],
                )
                if memory.origin == "local" and not memory.settled:
                    memory.work = self.work_on(memory.branch, worktrees.own.repository)
        return True

    def work_on(self, branch, repository):
        """`tracker.refresh_works` finds out the rest, and until then it is not merged."""
        tip = repository.ref(repos.BRANCH_PREFIX + branch) if repository else ""
        if not tip or branch == repository.default_branch():
            return None
        place = {"project_id": self.project_id, "clone": str(repository.common_dir), "branch": branch}
        works = self.rows("memories.Work")
        known = works.filter(**place).order_by("pk").last()
        return known or works.create(**place, start=tip, tip=tip, began=tracker.UNKNOWN_TIME, has_edits=True)


def naming(worktrees, *fields):
    """The rows that may have a path in another worktree. JSON spells only ASCII as it is."""
    signs = set(worktrees.path_markers)
    if len(signs) > MAX_SIGNS or not all(sign.isascii() for sign in signs):
        signs = {"/"}
    return reduce(or_, (Q(**{f"{field}__icontains": sign}) for field in fields for sign in signs))


def is_of_the_checkout(branch, worktrees):
    repository = worktrees.own.repository
    return not repository or branch in ("", worktrees.own.branch, repository.default_branch())


def as_current(memory):
    """Anchoring needs properties that a migration's model lacks."""
    names = ("title", "subtitle", "narrative", "facts", "files_modified", "files_read")
    return Memory(**{name: getattr(memory, name) for name in names})


def mend(apps, schema_editor):
    projects = apps.get_model("memories", "Project").objects.using(schema_editor.connection.alias)
    for project_id in list(projects.values_list("pk", flat=True)):
        mending = Mending(apps, schema_editor.connection, project_id)
        mending.mend_evidence()
        mending.mend_memories()


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("capture", "0005_withhold_imported"), ("memories", "0006_everywhere")]
    operations = [migrations.RunPython(mend, migrations.RunPython.noop)]
