"""What is written into a person's day files, so that no line is lost, repeated or in conflict."""

import json
import os
from datetime import UTC, datetime

import pytest

from memories.lib.errors import Refused
from memories.models import Memory
from memories.sharing import team_files
from memories.text import jsonl
from tests.support.machine import archive_line
from tests.support.team import edit, records, write_lines, written


@pytest.fixture
def todays_file(shared):
    path = shared / f".pilot/memories/dev@example.com/{datetime.now(UTC).date()}.jsonl"
    path.parent.mkdir(parents=True)
    return path


def test_one_author_on_two_branches_merges_without_union(pilot, shared):
    pilot.commit(shared, {".pilot/.gitattributes": ""})
    for branch in ("a", "b"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        pilot.save(shared, branch)
        pilot.cli("share", "now", "--project", shared)
        pilot.commit(shared, {branch: ""})
    pilot.git(shared, "checkout", "main")
    for branch in ("a", "b"):
        pilot.git(shared, "merge", "--squash", branch)
        pilot.commit(shared)
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == ["a", "b"]


def test_a_conflict_sends_a_line_to_a_later_day(pilot, shared):
    for branch in ("a", "b"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        memory = pilot.save(shared, branch)
        Memory.objects.filter(pk=memory["id"]).update(created_at=datetime(2026, 3, 1, tzinfo=UTC))
        write_lines()
        pilot.commit(shared)
    assert [path.stem for path in shared.glob(".pilot/memories/*/*")] == ["2026-03-02"]


@pytest.mark.slow
def test_a_branch_keeps_to_its_own_day_file_after_a_push(pilot, shared):
    pilot.git(shared, "checkout", "-b", "idea")
    pilot.save(shared, "One")
    write_lines()
    pilot.commit(shared)
    pilot.git(shared, "update-ref", "refs/remotes/origin/idea", "idea")
    edit(shared)
    pilot.save(shared, "Two")
    write_lines()
    assert written(shared) == ["One", "Two"]
    assert len(list(shared.glob(".pilot/memories/*/*"))) == 1


def test_a_day_file_that_another_clone_has_begun_is_left_to_it(pilot, shared):
    second = pilot.folder / "second"
    pilot.git(pilot.folder, "clone", shared, second)
    pilot.save(shared, "One")
    pilot.save(second, "Two")
    write_lines()
    [first_file] = shared.glob(".pilot/memories/*/*")
    [second_file] = second.glob(".pilot/memories/*/*")
    assert first_file.name != second_file.name


def test_each_line_goes_to_the_file_of_its_day(pilot, shared):
    for day in (1, 5):
        memory = pilot.save(shared, f"Day {day}")
        Memory.objects.filter(pk=memory["id"]).update(created_at=datetime(2026, 3, day, 23, tzinfo=UTC))
    assert write_lines().written == 2
    assert sorted(path.stem for path in shared.glob(".pilot/memories/*/*")) == ["2026-03-01", "2026-03-05"]


def test_a_line_is_signed_with_the_address_that_it_is_shared_under(pilot, shared):
    memory = pilot.save(shared, "One")
    pilot.git(shared, "config", "user.email", "new@example.com")
    write_lines()
    [record] = records(shared, "new@example.com")
    assert record["author"] == "new@example.com"
    assert pilot.ok("GET", f"/memories/{memory['id']}")["author"] == "new@example.com"


def test_a_written_line_names_the_project_and_not_its_folder(pilot, shared):
    pilot.save(shared, f"See {shared}/cart.py")
    write_lines()
    [record] = records(shared)
    assert (record["project"], record["title"]) == ("shop", "See cart.py")


def test_a_stash_neither_loses_nor_repeats(pilot, shared):
    pilot.git(shared, "checkout", "-b", "idea")
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "stash", "-u")
    pilot.save(shared, "Two")
    write_lines()
    pilot.git(shared, "stash", "pop")
    write_lines()
    assert written(shared) == ["One", "Two"]


def test_a_line_that_is_deleted_by_hand_becomes_personal(pilot, shared, todays_file):
    private = pilot.save(shared, "Private")
    pilot.save(shared, "Public")
    write_lines()
    _, second = todays_file.read_text().splitlines(keepends=True)
    todays_file.write_text(second)
    write_lines()
    assert written(shared) == ["Public"]
    assert pilot.ok("GET", f"/memories/{private['id']}")["personal"]


def test_a_file_that_is_discarded_is_written_again(pilot, shared):
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "clean", "-fd")
    write_lines()
    assert written(shared) == ["One"]


def test_staging_or_resetting_is_not_deleting_by_hand(pilot, shared):
    pilot.git(pilot.folder, "clone", "--bare", shared, "remote.git")
    pilot.git(shared, "remote", "add", "-f", "origin", pilot.folder / "remote.git")
    pilot.save(shared, "One")
    write_lines()
    pilot.git(shared, "add", "-A")
    pilot.save(shared, "Two")
    pilot.cli("share", "now", "--project", shared)
    pilot.git(shared, "commit", "-m", "Only the first")
    for target in ("HEAD", "origin/main"):
        pilot.git(shared, "reset", "--hard", target)
        pilot.cli("share", "now", "--project", shared)
        assert written(shared) == ["One", "Two"]


def test_appending_after_a_cut_line_keeps_the_new_one(pilot, shared, todays_file):
    todays_file.write_text('{"uid": "cu')
    pilot.save(shared, "Whole")
    write_lines()
    _, second = todays_file.read_text().splitlines()
    assert json.loads(second)["title"] == "Whole"


def test_nothing_is_appended_to_a_day_file_that_was_saved_as_utf16(pilot, shared, todays_file):
    content = archive_line("a").encode("utf-16")
    todays_file.write_bytes(content)
    pilot.save(shared, "One")
    assert "Save it as UTF-8" in pilot.cli("share", "now", "--project", shared)
    assert todays_file.read_bytes() == content


def test_a_linked_folder_is_neither_read_nor_written(pilot, shared):
    outside = pilot.write("outside/2026-01-01.jsonl", archive_line("outside")).parent
    (shared / ".pilot/memories").mkdir()
    (shared / ".pilot/memories/dev@example.com").symlink_to(outside)
    pilot.commit(shared)
    pilot.save(shared, "Mine")
    assert "symbolic link" in pilot.cli("share", "now", "--project", shared)
    assert pilot.titles(shared) == ["Mine"]
    assert len(list(outside.iterdir())) == 1


@pytest.mark.parametrize(
    ("email", "folder"), [("../../x@y", "_._x@y"), ("..", "_"), ("Ann@Example.com", "ann@example.com")]
)
def test_any_address_names_one_folder(email, folder):
    assert team_files.author_folder(email) == f".pilot/memories/{folder}"


def test_each_clone_gets_its_own_lines_under_its_own_address(pilot, shared):
    work = pilot.folder / "work"
    pilot.git(pilot.folder, "clone", shared, work)
    pilot.git(work, "config", "user.email", "work@example.com")
    pilot.save(work, "Cents")
    write_lines()
    assert not written(shared)
    assert len(list(work.glob(".pilot/memories/work@example.com/*"))) == 1


def test_a_version_that_nobody_saw_is_skipped_and_the_chain_holds(pilot, shared):
    first = pilot.save(shared, "One")
    write_lines()
    pilot.commit(shared)
    second = pilot.save(shared, "Two", supersedes=[first["id"]])
    pilot.save(shared, "Three", supersedes=[second["id"]])
    edit(shared)
    write_lines()
    assert written(shared) == ["One", "Three"]
    assert first["uid"] in records(shared)[-1]["supersedes"]


def test_nothing_is_appended_beyond_a_day_files_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_FILE_BYTES", 20)
    day_file = tmp_path / "day.jsonl"
    day_file.write_text('{"uid": "first"}\n')
    with pytest.raises(Refused, match="limit"):
        team_files.append_records(day_file, [{"uid": "second"}])
    assert day_file.read_text() == '{"uid": "first"}\n'


def test_an_append_that_fails_leaves_the_day_file_as_it_was(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", fail)
    day_file = tmp_path / "day.jsonl"
    day_file.write_text('{"uid": "first"}\n')
    with pytest.raises(OSError, match="No space"):
        team_files.append_records(day_file, [{"uid": "second"}])
    assert day_file.read_text() == '{"uid": "first"}\n'


def test_nothing_is_appended_through_a_link(tmp_path):
    target = tmp_path / "target"
    target.touch()
    (tmp_path / "day.jsonl").symlink_to(target)
    with pytest.raises(OSError, match="symbolic link"):
        team_files.append_records(tmp_path / "day.jsonl", [{"uid": "a"}])
    assert target.read_text() == ""
