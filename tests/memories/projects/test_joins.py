"""Joining two projects.

`shop` and `twin` are clones of one repository, and are two projects until their SSH alias is known.
"""

import shutil

import pytest
from django.core.management import CommandError

from memories.projects import joins
from pilot_site import tasks
from tests.support.machine import archive_line

EITHER = ["shop", pytest.param("twin", marks=pytest.mark.slow)]
FAILURE = ("command", "$ pytest\nModuleNotFoundError: No module named 'cents'", True)


@pytest.fixture
def twin(pilot, shop):
    pilot.git(pilot.folder, "clone", shop, "twin")
    pilot.git(shop, "remote", "add", "origin", "https://github.com/team/shop")
    pilot.git(pilot.folder / "twin", "remote", "set-url", "origin", "git@work:team/shop.git")
    pilot.titles(shop)
    return pilot.folder / "twin"


def learn_alias(pilot):
    pilot.write(".ssh/config", "Host work\n  HostName github.com\n")


def join(pilot):
    assert pilot.sql("SELECT count(*) FROM memories_project") == [(2,)]
    learn_alias(pilot)
    tasks.review_projects.call_local()
    assert pilot.sql("SELECT count(*) FROM memories_project") == [(1,)]


def ids_by_uid(pilot, folder):
    return {row["uid"]: row["id"] for row in pilot.search(folder, "")}


def as_an_earlier_release(pilot):
    learn_alias(pilot)
    pilot.sql("UPDATE memories_checkout SET signature = substr(signature, 3)")


@pytest.mark.parametrize("asking", EITHER)
def test_the_first_search_after_an_upgrade_joins_them(pilot, shop, twin, asking):
    ids = [pilot.save(shop, "Cents")["id"], pilot.save(twin, "Euros")["id"]]
    assert pilot.titles(shop) == ["Cents"]
    assert pilot.titles(twin) == ["Euros"]
    as_an_earlier_release(pilot)
    rows = pilot.search(pilot.folder / asking, "cents euros")
    assert sorted(row["id"] for row in rows) == ids


def test_a_project_whose_clone_is_gone_is_joined_too(pilot, shop, twin):
    pilot.save(twin, "Euros")
    shutil.rmtree(twin)
    as_an_earlier_release(pilot)
    assert pilot.titles(shop) == ["Euros"]


def test_a_remote_that_is_set_in_the_wrong_folder_joins_nothing(pilot, shop, twin):
    blog = pilot.repository("blog")
    pilot.git(blog, "remote", "add", "origin", "https://github.com/team/blog")
    pilot.save(blog, "Drafts")
    pilot.git(blog, "remote", "set-url", "origin", "https://github.com/team/shop")
    assert pilot.titles(blog) == ["Drafts"]
    assert pilot.titles(shop) == []


def test_a_line_that_both_have_is_one_memory_under_both_ids(pilot, shop, twin):
    for folder in (shop, twin):
        pilot.commit(folder, {".pilot/memories/other/2026-08-10.jsonl": archive_line("a") + archive_line("b")})
    ours = ids_by_uid(pilot, shop)
    theirs = ids_by_uid(pilot, twin)
    pilot.cli("forget", theirs["b"])
    join(pilot)
    assert pilot.titles(shop, "lesson") == pilot.titles(twin, "lesson") == ["Lesson a"]
    for ids in (ours, theirs):
        first, second = pilot.json("show", ids["a"], ids["b"])
        assert (first["uid"], first["status"]) == ("a", "active")
        assert (second["uid"], second["status"]) == ("b", "retracted")


def test_an_authors_own_row_is_the_one_that_stays(pilot, shop, twin):
    saved = pilot.save(twin, "Euros")
    pilot.commit(shop, {".pilot/memories/dev/2026-08-10.jsonl": archive_line(saved["uid"], "Euros")})
    [copy] = pilot.search(shop, "euros")
    join(pilot)
    [row] = pilot.search(shop, "euros")
    assert (row["id"], row["origin"]) == (saved["id"], "local")
    assert pilot.ok("GET", f"/memories/{copy['id']}", cwd=shop)["id"] == saved["id"]


def test_a_session_that_both_have_is_one_with_each_piece_once(pilot, shop, twin):
    pilot.tell(shop, "Why are totals off?", "Use cents")
    pilot.tell(twin, "Use cents", "And round half up")
    join(pilot)
    assert len(pilot.sessions(shop)) == 1
    for word in ("totals", "cents", "round"):
        assert len(pilot.search(twin, word, scope="history")) == 1
    pilot.tell(shop, "And round half up")
    assert pilot.sql("SELECT count(*) FROM capture_evidence") == [(3,)]


def test_an_error_that_each_met_once_is_a_trap(pilot, shop, twin):
    pilot.post(shop, FAILURE, session="one")
    pilot.post(twin, FAILURE, session="two")
    pilot.cli("flush")
    join(pilot)
    pilot.cli("flush")
    assert pilot.sql("SELECT sessions FROM capture_trap") == [(2,)]


def test_what_was_erased_in_one_is_erased_in_both(pilot, shop, twin):
    for folder in (shop, twin):
        pilot.tell(folder, "The door code is zebraquartz")
        assert pilot.titles(folder, "door", scope="history")
    pilot.cli("forget", pilot.sessions(twin)[0]["id"])
    join(pilot)
    pilot.tell(shop, "More about zebraquartz")
    assert pilot.sql("SELECT count(*) FROM capture_evidence") == [(0,)]
    assert not pilot.files_holding("zebraquartz")


def test_personal_concepts_with_one_id_are_both_kept(pilot, shop, twin):
    for folder, name in ((shop, "money"), (twin, "money"), (twin, "tax")):
        body = {"cwd": folder, "type": "Decision", "title": f"{name} in {folder.name}", "body": "Decided."}
        pilot.ok("PUT", f"/knowledge/{name}", body)
    join(pilot)
    assert sorted(pilot.titles(shop, "decided")) == ["money in shop", "money in twin", "tax in twin"]


@pytest.mark.parametrize("sharing", EITHER)
def test_what_was_stored_with_the_switch_off_is_not_published(pilot, shop, twin, sharing):
    for folder in (shop, twin):
        pilot.save(folder, f"Learned in {folder.name}")
    pilot.cli("share", "on", "--project", pilot.folder / sharing)
    join(pilot)
    for folder in (shop, twin):
        assert pilot.ok("GET", "/sharing", cwd=folder)["enabled"]
        pilot.cli("share", "on", "--project", folder)
    written = "".join(path.read_text() for path in pilot.folder.glob("*/.pilot/memories/*/*.jsonl"))
    assert written.count("Learned in") == written.count(f"Learned in {sharing}") == 1


def test_a_join_that_fails_changes_nothing(pilot, shop, twin):
    def fail(**signal):
        raise OSError("No space left")

    pilot.save(twin, "Euros")
    joins.projects_joined.connect(fail)
    with pytest.raises(OSError, match="No space"):
        join(pilot)
    joins.projects_joined.disconnect(fail)
    assert pilot.sql("SELECT project_id FROM memories_memory") == [(2,)]
    assert pilot.titles(twin) == pilot.titles(shop) == ["Euros"]


def test_a_backup_from_before_restores_into_the_joined_project(pilot, shop, twin):
    pilot.save(shop, "Cents")
    pilot.save(twin, "Euros")
    backup = pilot.home / "before.zip"
    pilot.cli("backup", backup)
    join(pilot)
    pilot.sql("DELETE FROM memories_memory WHERE title = 'Euros'")
    pilot.cli("restore", backup)
    assert sorted(pilot.titles(shop)) == ["Cents", "Euros"]
    assert pilot.sql("SELECT count(*) FROM memories_project") == [(1,)]


def test_a_repository_that_is_excluded_stays_so_in_another_spelling(pilot, shop, twin):
    pilot.cli("disconnect", "--project", twin)
    shutil.rmtree(twin)
    as_an_earlier_release(pilot)
    with pytest.raises(CommandError, match="out of Pilot"):
        pilot.cli("search", "cents", "--project", shop)
