"""The sweep prunes the rows of removed worktrees, and loses nothing by it."""

import re
import shutil

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from capture.models import Session
from knowledge.models import Concept
from memories.models import ArchiveFile, Checkout, Project
from memories.projects import resolver
from tests.support.machine import archive_line, claude_lines

WORD = "zanzibar"


@pytest.fixture
def tree(pilot, shop):
    """A worktree beside its repository. Pilot has seen both."""
    folder = pilot.folder / "trees/feat"
    pilot.git(shop, "worktree", "add", "-b", "rounding", folder)
    resolver.checkout_for(str(shop))
    resolver.checkout_for(str(folder))
    return folder


@pytest.fixture
def remove(pilot, shop, tree):
    def remove_and_review():
        pilot.git(shop, "worktree", "remove", "--force", tree)
        resolver.review_checkouts()

    return remove_and_review


def has_row(folder):
    return Checkout.objects.filter(path=folder).exists()


def import_session(pilot, cwd):
    reading = ("Read", {"file_path": f"{cwd}/cart.py"}, "")
    lines = claude_lines(("user", f"About {WORD}"), reading, cwd=cwd)
    pilot.cli("import_transcripts", pilot.write("past.jsonl", lines), "--history-only")


def test_a_removed_worktrees_row_is_pruned(shop, tree, remove):
    remove()
    assert not has_row(tree)
    assert has_row(shop)


def test_a_row_from_an_earlier_release_is_pruned(pilot, tree, remove):
    pilot.sql("UPDATE memories_checkout SET signature = substr(replace(signature, ' linked', ''), 3)")
    remove()
    assert not has_row(tree)


def test_it_is_pruned_when_pilot_knows_only_other_worktrees(pilot, shop, tree, remove):
    sibling = pilot.folder / "trees/fix"
    pilot.git(shop, "worktree", "add", sibling)
    resolver.checkout_for(str(sibling))
    Checkout.objects.filter(path=shop).delete()
    remove()
    assert not has_row(tree)


def test_an_imported_session_is_not_given_another_worktrees_settings(pilot, shop, tree, remove):
    import_session(pilot, tree)
    sibling = pilot.folder / "trees/fix"
    pilot.git(shop, "worktree", "add", sibling)
    resolver.checkout_for(str(sibling))
    Checkout.objects.filter(path=shop).delete()
    pilot.sql("UPDATE capture_transcript SET watched_at = NULL")
    remove()
    assert Session.objects.get().checkout.root == tree


def test_its_archive_files_are_pruned(pilot, tree, remove):
    pilot.commit(tree, {".pilot/memories/other/2026-08-10.jsonl": archive_line("a") + "{\n"})
    pilot.search(tree, "")
    assert pilot.status()["unreadable_archive_lines"]
    remove()
    assert not ArchiveFile.objects.exists()


def test_its_copies_of_concepts_are_pruned(pilot, shop, tree, remove):
    pilot.commit(shop, {".pilot/knowledge/money.md": "---\ntype: Decision\ntitle: Money\n---\nIn cents.\n"})
    pilot.git(tree, "merge", "main")
    for folder in (shop, tree):
        pilot.search(folder, "cents")
    assert Concept.objects.count() == 2
    remove()
    assert Concept.objects.count() == 1
    assert pilot.titles(shop, "cents") == ["Money"]


def test_its_unmerged_work_is_still_followed(pilot, shop, tree, remove):
    pilot.commit(tree, {"money.py": "def round_cents(): ...\n"})
    pilot.save(tree, "round_cents rounds", files=["money.py"])
    remove()
    [before] = pilot.search(shop, "round_cents")
    pilot.git(shop, "merge", "rounding")
    [after] = pilot.search(shop, "round_cents")
    assert before["unmerged"]
    assert not after["unmerged"]


def test_its_sessions_are_kept_with_their_folder(pilot, shop, tree, remove):
    import_session(pilot, tree)
    remove()
    assert not has_row(tree)
    assert [session["checkout"] for session in pilot.sessions(shop)] == [str(tree)]
    assert pilot.titles(shop, WORD, scope="history") == [f"About {WORD}"]


def test_its_row_stays_while_a_session_waits_to_be_distilled(pilot, tree, remove):
    pilot.tell(tree, "LESSON cents")
    remove()
    assert Session.objects.get().checkout.root == tree


def test_its_row_stays_while_a_transcript_is_watched(pilot, tree, remove, capture):
    pilot.provider("claude")
    capture(pilot.write("s1.jsonl", claude_lines(("user", "Hello"), cwd=tree)), cwd=tree)
    assert not pilot.status()["pending_evidence"]
    remove()
    assert Session.objects.get().checkout.root == tree


def test_its_transcripts_can_still_be_imported(pilot, shop, tree, remove):
    remove()
    import_session(pilot, tree)
    assert len(pilot.search(shop, "", scope="history", file="cart.py")) == 1
    assert Project.objects.count() == 1


def test_the_row_that_an_import_brings_back_is_pruned_again(pilot, tree, remove):
    remove()
    import_session(pilot, tree)
    resolver.review_checkouts()
    assert not has_row(tree)


def test_its_native_notes_can_still_be_imported(pilot, tree, remove):
    remove()
    slug = re.sub("[^A-Za-z0-9]", "-", str(tree))
    note = pilot.write(f".claude/projects/{slug}/memory/topic.md", "# Cents\nText")
    assert pilot.json("import_memories", note)["projects"] == {"shop": 1}


def test_a_path_in_it_is_still_normalized(pilot, shop, tree, remove):
    remove()
    assert pilot.save(shop, "Cents", files=[f"{tree}/cart.py"])["files"] == ["cart.py"]


def test_its_path_is_found_without_walking_other_projects_paths(pilot, tree):
    project = Project.objects.get()
    with CaptureQueriesContext(connection) as queries:
        resolver.pruned_paths(project.pk)
    with connection.cursor() as cursor:
        plan = cursor.execute(f"EXPLAIN QUERY PLAN {queries[0]['sql']}").fetchall()
    assert "(project_id=?)" in str(plan)


def test_a_path_that_two_projects_have_used_names_the_last(pilot, shop, tree, remove):
    remove()
    blog = pilot.repository("blog")
    for repository in (blog, shop):
        resolver.checkout_for(str(repository))
        pilot.git(repository, "worktree", "add", "--detach", tree)
        resolver.checkout_for(str(tree))
        pilot.git(repository, "worktree", "remove", tree)
        resolver.review_checkouts()
        assert resolver.checkout_for(str(tree), must_exist=False, create=False).project.name == repository.name


@pytest.mark.parametrize("excluded", ["shop", "trees"])
def test_it_is_excluded_with_its_repository_or_its_folder(pilot, tree, remove, excluded):
    import_session(pilot, tree)
    remove()
    pilot.cli("disconnect", "--project", pilot.folder / excluded, "--erase")
    assert not pilot.files_holding(WORD)


def test_its_transcripts_are_not_imported_once_its_repository_is_excluded(pilot, shop, tree, remove):
    remove()
    pilot.cli("disconnect", "--project", shop)
    import_session(pilot, tree)
    assert not pilot.files_holding(WORD)


def test_a_worktree_that_was_once_excluded_stays(pilot, tree, remove):
    pilot.cli("disconnect", "--project", tree.parent)
    pilot.cli("connect", "--project", tree.parent)
    remove()
    assert has_row(tree)


def test_a_worktree_on_an_unmounted_disk_stays(pilot, tree):
    tree.parent.rename(pilot.folder / "unmounted")
    resolver.review_checkouts()
    assert has_row(tree)


def test_a_repository_on_an_unmounted_disk_stays_with_its_worktrees(pilot, shop, tree):
    shop.rename(pilot.folder / "unmounted")
    shutil.rmtree(tree)
    resolver.review_checkouts()
    assert has_row(shop)
    assert has_row(tree)


def test_the_old_place_of_a_moved_repository_stays(pilot, shop):
    resolver.checkout_for(str(shop))
    moved = shop.rename(pilot.folder / "moved")
    resolver.checkout_for(str(moved))
    resolver.review_checkouts()
    assert has_row(shop)


def test_a_second_clone_that_is_missing_stays(pilot, shop):
    clone = pilot.folder / "clone"
    pilot.git(shop, "clone", shop, clone)
    for folder in (shop, clone):
        resolver.checkout_for(str(folder))
    shutil.rmtree(clone)
    resolver.review_checkouts()
    assert has_row(clone)
