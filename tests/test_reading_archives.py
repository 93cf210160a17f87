"""Coworkers' day files are noticed and read, at once or in the background."""

import time
from unittest.mock import Mock

import pytest

from memories import git, work
from memories.models import Project
from memories.sharing import incoming, lines, watching
from tests.machine import archive_line
from tests.teamwork import (
    THEIRS,
    pull,
)

LATER = ".pilot/memories/other@example.com/2026-08-11.jsonl"


TICK_SECONDS = 0.02  # of the clock that file times come from


@pytest.fixture
def titles(pilot, monkeypatch):
    """Searches a checkout, and leaves it watched as one that has long been quiet."""
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)

    def search(folder):
        time.sleep(TICK_SECONDS)
        found = pilot.titles(folder)
        assert pilot.titles(folder) == found
        assert watching.watcher_of(str(folder)).watch
        return sorted(title.removeprefix("Lesson ") for title in found)

    return search


def test_git_is_not_read_again_while_nothing_changes(pilot, shop, titles, monkeypatch):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    titles(shop)
    checkout = Project.objects.get().checkouts.get()
    monkeypatch.delattr(git, "at")
    assert incoming.keep_up(checkout) == ""


def test_a_file_that_has_just_changed_is_not_trusted_to_show_its_next_change(pilot, shop):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    assert pilot.titles(shop) == ["Lesson a"]
    assert not watching.watcher_of(str(shop)).watch


@pytest.mark.parametrize("stat_files", [0, 300])
def test_the_next_search_notices_a_checkout(pilot, shop, titles, monkeypatch, stat_files):
    monkeypatch.setattr(watching, "STAT_FILES", stat_files)
    pilot.commit(shop, {THEIRS: archive_line("a")})
    pilot.git(shop, "checkout", "-b", "idea")
    pilot.commit(shop, {THEIRS: archive_line("a") + archive_line("b")})
    assert titles(shop) == ["a", "b"]
    pilot.git(shop, "checkout", "main")
    assert titles(shop) == ["a"]


@pytest.mark.parametrize("default", ["main", "release/2"])
def test_the_next_search_in_a_worktree_notices_a_fetch(pilot, shop, titles, default):
    pilot.git(shop, "branch", "-M", default)
    clone = pilot.folder / "clone"
    pilot.git(pilot.folder, "clone", shop, clone)
    tree = pilot.folder / "tree"
    pilot.git(clone, "worktree", "add", tree)
    assert titles(tree) == []
    for path, expected in [(THEIRS, ["0"]), (LATER, ["0", "1"])]:
        pilot.commit(shop, {path: archive_line(expected[-1])})
        pilot.git(clone, "fetch")
        assert titles(tree) == expected


def test_a_line_is_retired_by_what_was_read_before_it(pilot, shop):
    claim = "The queue keeps its jobs in Redis"
    earlier = [
        archive_line("retraction", retracts="forgotten"),
        archive_line("correction", supersedes=["replaced", "first"], createdAt="2026-09-01T00:00:00Z"),
        archive_line("first", claim, narrative=""),
    ]
    pilot.commit(shop, {THEIRS: "".join(earlier)})
    assert pilot.titles(shop) == ["Lesson correction"]
    later = [archive_line("forgotten"), archive_line("replaced"), archive_line("repeat", claim, narrative="")]
    pilot.commit(shop, {LATER: "".join(later) + archive_line("new")})
    assert sorted(pilot.titles(shop)) == ["Lesson correction", "Lesson new"]


def test_the_next_search_notices_a_new_day_file(shop, titles):
    assert titles(shop) == []
    (shop / THEIRS).parent.mkdir(parents=True)
    assert titles(shop) == []
    (shop / THEIRS).write_text(archive_line("a"))
    assert titles(shop) == ["a"]


@pytest.fixture
def day_file(shop, titles):
    """One that is not committed, and has been read."""
    path = shop / THEIRS
    path.parent.mkdir(parents=True)
    path.write_text(archive_line("a"))
    assert titles(shop) == ["a"]
    return path


def test_the_next_search_notices_an_edited_day_file(shop, titles, day_file):
    day_file.write_text(archive_line("b"))
    assert titles(shop) == ["b"]


def test_the_next_search_notices_a_removed_day_file(shop, titles, day_file):
    day_file.unlink()
    assert titles(shop) == []


def test_a_pull_request_that_was_checked_out_leaves_nothing_behind(pilot, shop):
    mine = pilot.save(shop, "Mine")
    pilot.git(shop, "checkout", "-b", "stranger")
    pull(pilot, shop, archive_line("x"), archive_line("r", retracts=mine["uid"]))
    assert pilot.titles(shop) == ["Lesson x"]
    pilot.git(shop, "checkout", "main")
    assert pilot.titles(shop) == ["Mine"]


def test_the_default_branch_is_read_although_an_earlier_commit_is_checked_out(pilot, shop):
    pull(pilot, shop, archive_line("kept"))
    pilot.git(shop, "checkout", "--detach", "HEAD~")
    assert pilot.titles(shop) == ["Lesson kept"]


def test_a_pull_into_a_large_tree_reads_only_what_changed(pilot, shop, monkeypatch):
    monkeypatch.setattr(watching, "STAT_FILES", 2)
    pilot.commit(shop, {f".pilot/memories/a/2026-01-0{day}.jsonl": archive_line(f"u{day}") for day in range(1, 6)})
    assert len(pilot.titles(shop)) == 5
    reader = Mock(wraps=lines.read)
    monkeypatch.setattr(lines, "read", reader)
    pull(pilot, shop, archive_line("new"))
    assert len(pilot.titles(shop)) == 6
    assert [call.args[1] for call in reader.call_args_list] == [THEIRS]


def test_status_names_the_line_that_could_not_be_read(pilot, shop):
    pull(pilot, shop, archive_line("a"), '{"uid": "cut')
    assert pilot.titles(shop) == ["Lesson a"]
    [problem] = pilot.status()["unreadable_archive_lines"]
    assert problem == {"checkout": str(shop), "file": THEIRS, "line": 2, "message": "not valid JSON"}


def notices(pilot, folder):
    return pilot.ok("GET", "/search", cwd=folder, query="")["notices"]


@pytest.fixture
def backlog(pilot, shop, monkeypatch):
    """More than a search reads by itself."""
    monkeypatch.setattr(incoming, "INLINE_FILES", 0)
    pull(pilot, shop, archive_line("a"))


def test_a_command_reads_a_backlog_before_it_answers(pilot, shop, backlog):
    assert notices(pilot, shop) == []
    assert pilot.titles(shop) == ["Lesson a"]


def test_the_server_reads_a_small_pull_before_it_answers(pilot, shop, queue):
    pull(pilot, shop, archive_line("a"))
    assert pilot.titles(shop) == ["Lesson a"]


def test_the_server_reads_a_backlog_in_the_background(pilot, shop, backlog, queue):
    assert notices(pilot, shop) == [incoming.STILL_READING]
    assert pilot.titles(shop) == []
    queue.drain()
    assert notices(pilot, shop) == []
    assert pilot.titles(shop) == ["Lesson a"]


def test_one_large_working_file_is_a_backlog(pilot, shop, day_file, queue, monkeypatch):
    day_file.write_text(archive_line("b"))
    monkeypatch.setattr(incoming, "INLINE_BYTES", day_file.stat().st_size - 1)
    assert notices(pilot, shop) == [incoming.STILL_READING]


def test_a_search_does_not_wait_for_another_process_that_is_reading(pilot, shop, queue, monkeypatch):
    monkeypatch.setattr(incoming, "WAIT_SECONDS", 0)
    pilot.search(shop, "")
    pull(pilot, shop, archive_line("a"))
    with work.lock(f"archives-{Project.objects.get().uid}"):
        assert notices(pilot, shop) == [incoming.STILL_READING]


def test_a_page_polls_only_while_archives_are_being_read(pilot, shop, backlog, queue):
    pilot.save(shop, "Redis is gone")
    browser = pilot.browser()
    assert "data-poll" in browser.get("/").text
    queue.drain()
    assert "data-poll" not in browser.get("/").text


@pytest.mark.parametrize(("seconds", "expected"), [(0, ["Lesson b"]), (600, ["Lesson a"])])
def test_an_edit_in_a_large_tree_is_found_by_the_next_full_look(pilot, shop, queue, monkeypatch, seconds, expected):
    monkeypatch.setattr(watching, "STAT_FILES", 0)
    monkeypatch.setattr(incoming, "FULL_LOOK_SECONDS", seconds)
    (shop / THEIRS).parent.mkdir(parents=True)
    (shop / THEIRS).write_text(archive_line("a"))
    pilot.search(shop, "")
    (shop / THEIRS).write_text(archive_line("b") + "\n")
    pilot.search(shop, "")
    queue.drain()
    assert pilot.titles(shop) == expected
