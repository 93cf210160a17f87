"""Coworkers' day files are noticed and read, at once or in the background."""

import time
from unittest.mock import Mock

import pytest

from memories.archives import incoming, loader, serializers, signatures
from memories.git import repos
from memories.lib import jobs
from memories.models import ArchiveFile, Memory, Project
from memories.projects.resolver import checkout_for
from memories.text import jsonl
from tests.support.machine import archive_line
from tests.support.team import THEIRS, break_git, pull

LATER = ".pilot/memories/other@example.com/2026-08-11.jsonl"


TICK_SECONDS = 0.02  # of the clock that file times come from


@pytest.fixture
def titles(pilot, monkeypatch):
    """Searches a checkout, and leaves it watched as one that has long been quiet."""
    monkeypatch.setattr(signatures, "QUIET_SECONDS", 0)

    def search(folder):
        time.sleep(TICK_SECONDS)
        found = pilot.titles(folder)
        assert pilot.titles(folder) == found
        assert signatures.watcher_of(str(folder)).watch
        return sorted(title.removeprefix("Lesson ") for title in found)

    return search


def test_git_is_not_read_again_while_nothing_changes(pilot, shop, titles, monkeypatch):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    titles(shop)
    checkout = Project.objects.get().checkouts.get()
    monkeypatch.delattr(repos, "repository_at")
    assert incoming.read_if_changed(checkout) == ""


def test_a_file_that_has_just_changed_is_not_trusted_to_show_its_next_change(pilot, shop):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    assert pilot.titles(shop) == ["Lesson a"]
    assert not signatures.watcher_of(str(shop)).watch


@pytest.mark.parametrize("stat_files", [0, 300])
def test_the_next_search_notices_a_checkout(pilot, shop, titles, monkeypatch, stat_files):
    monkeypatch.setattr(signatures, "STAT_FILES", stat_files)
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


def test_lines_that_were_first_read_on_a_branch_are_kept_for_good_once_it_is_merged(pilot, shop):
    pull(pilot, shop, archive_line("old"))
    pilot.git(shop, "checkout", "-b", "review")
    pull(pilot, shop, archive_line("new"), archive_line("r", retracts="old"), day="2026-08-11")
    pilot.search(shop, "")
    pilot.git(shop, "checkout", "-B", "main")
    pilot.search(shop, "")
    pilot.git(shop, "checkout", "--detach", "HEAD~")
    assert pilot.titles(shop) == ["Lesson new"]


@pytest.fixture
def review(pilot, shop):
    """A worktree with a coworker's pull request, which has been read."""
    tree = pilot.folder / "review"
    pilot.git(shop, "worktree", "add", tree)
    pull(pilot, tree, archive_line("a"))
    pilot.search(tree, "")
    return tree


def test_a_line_is_dropped_when_another_worktree_leaves_its_branch(pilot, shop, review):
    assert pilot.titles(shop) == ["Lesson a"]
    pilot.git(review, "checkout", "--detach", "main")
    assert pilot.titles(shop) == []


def test_a_line_stays_when_its_file_in_another_worktree_has_grown(pilot, shop, review):
    pull(pilot, review, archive_line("a"), archive_line("b"))
    assert "Lesson a" in pilot.titles(shop)


def test_the_default_branch_is_read_later_if_git_fails_at_first(pilot, shop):
    pull(pilot, shop, archive_line("merged"))
    pilot.git(shop, "checkout", "-b", "older", "HEAD~")
    pull(pilot, shop, archive_line("here"))
    repair_git = break_git(pilot, "ls-tree")
    assert pilot.titles(shop) == ["Lesson here"]
    repair_git()
    assert sorted(pilot.titles(shop)) == ["Lesson here", "Lesson merged"]


def test_reading_that_a_stop_cut_short_goes_on_afterwards(pilot, shop, monkeypatch):
    monkeypatch.setattr(loader, "GROUP_FILES", 1)
    pilot.commit(shop, {THEIRS: archive_line("a"), LATER: archive_line("b")})
    pilot.git(shop, "checkout", "--detach", "HEAD~")
    with monkeypatch.context() as patch:
        patch.setattr(jobs.stopping, "is_set", lambda: True)
        incoming.read_archives(checkout_for(str(shop)))
    assert Memory.objects.count() == 1
    assert sorted(pilot.titles(shop)) == ["Lesson a", "Lesson b"]


def test_only_jsonl_files_in_the_memories_folder_are_read(pilot, shop):
    pilot.commit(shop, {f"{THEIRS}.orig": archive_line("a"), "data.jsonl": archive_line("b")})
    assert pilot.titles(shop) == []


def test_a_sparse_checkout_that_is_new_to_pilot_is_read_from_git(pilot, shop):
    pull(pilot, shop, archive_line("a1b2c3d4" * 4, "Quoted"))
    pilot.git(shop, "sparse-checkout", "set", "web")
    assert "Quoted" in pilot.cli("show", "a1b2c3d4", "--project", shop)


def test_only_the_repositories_below_a_folder_that_have_lines_are_noticed(pilot, shop):
    pull(pilot, shop, archive_line("a"))
    pilot.commit(pilot.repository("blog"), {".pilot/memory.json": "{}"})
    assert incoming.register_shared_repositories(pilot.folder) is None
    assert [project.name for project in Project.objects.all()] == ["shop"]


def test_the_default_branch_is_read_although_an_earlier_commit_is_checked_out(pilot, shop):
    pull(pilot, shop, archive_line("kept"))
    pilot.git(shop, "checkout", "--detach", "HEAD~")
    assert pilot.titles(shop) == ["Lesson kept"]


def test_a_pull_into_a_large_tree_reads_only_what_changed(pilot, shop, monkeypatch):
    monkeypatch.setattr(signatures, "STAT_FILES", 2)
    pilot.commit(shop, {f".pilot/memories/a/2026-01-0{day}.jsonl": archive_line(f"u{day}") for day in range(1, 6)})
    assert len(pilot.titles(shop)) == 5
    reader = Mock(wraps=serializers.parse_lines)
    monkeypatch.setattr(serializers, "parse_lines", reader)
    pull(pilot, shop, archive_line("new"))
    assert len(pilot.titles(shop)) == 6
    assert [call.args[1] for call in reader.call_args_list] == [THEIRS]


def test_status_names_the_line_that_could_not_be_read(pilot, shop):
    pull(pilot, shop, archive_line("a"), '{"uid": "cut')
    assert pilot.titles(shop) == ["Lesson a"]
    [problem] = pilot.status()["unreadable_archive_lines"]
    assert problem == {"checkout": str(shop), "file": THEIRS, "line": 2, "message": "not valid JSON"}


def test_status_forgets_a_line_that_has_been_repaired(pilot, shop):
    for line in ('{"uid": "cut', archive_line("a")):
        pull(pilot, shop, line)
        pilot.search(shop, "")
    assert pilot.status()["unreadable_archive_lines"] == []


def test_a_day_file_that_is_too_large_is_named_and_costs_no_other(pilot, shop, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_FILE_BYTES", len(archive_line("a")))
    pilot.commit(shop, {THEIRS: archive_line("too large"), LATER: archive_line("a")})
    assert pilot.titles(shop) == ["Lesson a"]
    [problem] = pilot.status()["unreadable_archive_lines"]
    assert (problem["file"], problem["line"]) == (THEIRS, 0)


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
    with jobs.hold_lock(f"archives-{Project.objects.get().uid}"):
        assert notices(pilot, shop) == [incoming.STILL_READING]


def test_a_page_polls_only_while_archives_are_being_read(pilot, shop, backlog, queue):
    pilot.save(shop, "Redis is gone")
    browser = pilot.browser()
    assert "data-poll" in browser.get("/").text
    queue.drain()
    assert "data-poll" not in browser.get("/").text


@pytest.mark.parametrize(("seconds", "expected"), [(0, ["Lesson b"]), (600, ["Lesson a"])])
def test_an_edit_in_a_large_tree_is_found_by_the_next_full_scan(pilot, shop, queue, monkeypatch, seconds, expected):
    monkeypatch.setattr(signatures, "STAT_FILES", 0)
    monkeypatch.setattr(incoming, "FULL_SCAN_SECONDS", seconds)
    (shop / THEIRS).parent.mkdir(parents=True)
    (shop / THEIRS).write_text(archive_line("a"))
    pilot.search(shop, "")
    (shop / THEIRS).write_text(archive_line("b") + "\n")
    pilot.search(shop, "")
    queue.drain()
    assert pilot.titles(shop) == expected


def test_a_working_file_that_is_the_same_on_the_default_branch_is_not_parsed_twice(pilot, shop):
    pull(pilot, shop, archive_line("a"))
    pilot.search(shop, "")
    assert ArchiveFile.objects.get(checkout__isnull=False).uids == []


def test_a_line_with_no_author_is_by_the_owner_of_its_folder(pilot, shop):
    pull(pilot, shop, archive_line("a", author=""))
    pilot.search(shop, "")
    assert Memory.objects.get().author == "other@example.com"


def test_a_memory_is_current_again_when_the_branch_that_replaced_it_is_left(pilot, shop):
    pull(pilot, shop, archive_line("a"))
    pilot.git(shop, "switch", "-c", "review")
    pull(pilot, shop, archive_line("b", supersedes=["a"]), day="2026-08-11")
    assert pilot.titles(shop) == ["Lesson b"]
    pilot.git(shop, "switch", "main")
    assert pilot.titles(shop) == ["Lesson a"]


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.slow
def test_a_coworker_who_opens_the_console_sees_the_teams_memories(pilot, shop, is_inside):
    pull(pilot, shop, archive_line("theirs"))
    pilot.run("open", "--print", cwd=shop if is_inside else shop.parent)
    assert "Lesson theirs" in pilot.browser().get("/").text
