"""Whose lines are shared, which checkout gets them, and what a line or an invitation must not disturb."""

import json
import os

import pytest

from memories.archives import serializers
from memories.lib.errors import Refused
from memories.models import ArchiveFile, Memory, Origin, Project
from memories.projects.resolver import checkout_for
from memories.sharing import controls, selection, team_files
from memories.text import jsonl
from tests.support.machine import archive_line
from tests.support.team import THEIRS, edit, export, pull, start_sharing, written

ME = "dev@example.com"


@pytest.fixture
def project():
    return Project.objects.create(name="shop")


def stored(project, uid, **fields):
    return Memory.objects.create(project=project, uid=uid, title=uid, **fields)


def read_line(**fields):
    [memory] = serializers.parse_lines([archive_line("a", **fields).encode()], THEIRS)
    return memory


def test_only_this_persons_current_public_memories_are_due(project):
    stored(project, "learned here", origin=Origin.LOCAL, author="former@example.com")
    stored(project, "imported, mine", origin=Origin.IMPORTED, author=ME.upper())
    stored(project, "imported, unsigned", origin=Origin.IMPORTED)
    stored(project, "imported, theirs", origin=Origin.IMPORTED, author="other@example.com")
    stored(project, "pulled, in my name", origin=Origin.SHARED, author=ME)
    for field in ("personal", "withheld", "purged", "settled", "held"):
        stored(project, field, **{field: True})
    stored(project, "forgotten", status=Memory.Status.RETRACTED)
    stored(Project.objects.create(name="other"), "of another project")
    uids = {line.uid for line in selection.unwritten_lines(project, ME).lines()}
    assert uids == {"learned here", "imported, mine", "imported, unsigned"}


def test_a_merged_correction_names_every_version_back_to_the_default_branch(project):
    stored(project, "oldest", settled=True)
    stored(project, "left", settled=True, supersedes=["oldest"])
    stored(project, "right", settled=True)
    stored(project, "a", supersedes=["left"])
    stored(project, "b", supersedes=["right"])
    assert sorted(selection.with_unsettled_ancestors(project, ["a", "b"])) == ["a", "b", "left", "right"]


@pytest.mark.parametrize(("is_written", "taken_back"), [(True, []), (False, ["First"])])
def test_an_original_is_taken_back_only_if_no_correction_of_it_was_written(pilot, shop, is_written, taken_back):
    first = pilot.save(shop, "First")
    second = pilot.save(shop, "Second", supersedes=[first["id"]])
    Memory.objects.filter(pk=first["id"]).update(settled=True)
    pilot.save(shop, "Third", supersedes=[second["id"]], personal=True)
    Memory.objects.filter(pk=second["id"]).update(held=is_written)
    titles = [memory.title for memory in selection.replaced_only_here(Project.objects.get(), ME)]
    assert [title for title in titles if title == "First"] == taken_back


def test_every_field_of_a_line_is_read_and_written_back():
    fields = {
        "subtitle": "Sub",
        "facts": ["Fact"],
        "concepts": ["tag"],
        "filesRead": ["read.py"],
        "filesModified": ["changed.py"],
        "agent": "codex",
        "branch": "cents",
        "commit": "abc123",
        "supersedes": ["older"],
        "anchors": {"changed.py": {"hash": "f00", "names": ["total"]}},
        "rule": True,
        "errors": ["KeyError"],
    }
    assert serializers.line_to_record(read_line(**fields), "shop") == json.loads(archive_line("a", **fields))


def test_an_overlong_title_is_replaced_by_its_own_beginning():
    assert read_line(title="word " * 300).title.startswith("word word")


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


def test_a_working_file_that_is_the_same_on_the_default_branch_is_not_parsed_twice(pilot, shop):
    pull(pilot, shop, archive_line("a"))
    pilot.search(shop, "")
    assert ArchiveFile.objects.get(checkout__isnull=False).uids == []


def test_a_line_with_no_author_is_by_the_owner_of_its_folder(pilot, shop):
    pull(pilot, shop, archive_line("a", author=""))
    pilot.search(shop, "")
    assert Memory.objects.get().author == "other@example.com"


def test_an_own_memory_that_arrives_on_the_default_branch_is_not_due_again(pilot, shop):
    pilot.save(shop, "Mine")
    pull(pilot, shop, archive_line(Memory.objects.get().uid, "Mine", author=ME), author=ME)
    pilot.search(shop, "")
    assert controls.sharing_state(checkout_for(str(shop)))["shareable"] == 0


def test_a_memory_is_current_again_when_the_branch_that_replaced_it_is_left(pilot, shop):
    pull(pilot, shop, archive_line("a"))
    pilot.git(shop, "switch", "-c", "review")
    pull(pilot, shop, archive_line("b", supersedes=["a"]), day="2026-08-11")
    assert pilot.titles(shop) == ["Lesson b"]
    pilot.git(shop, "switch", "main")
    assert pilot.titles(shop) == ["Lesson a"]


def test_a_line_goes_to_the_worktree_of_its_own_branch_before_one_with_later_edits(pilot, shop):
    start_sharing(pilot, shop)
    pilot.git(shop, "switch", "-c", "cents")
    pilot.commit(shop, {"tax.py": "RATE = 19\n"})
    pilot.save(shop, "Mine")
    stacked = pilot.folder / "stacked"
    pilot.git(shop, "worktree", "add", "-b", "stacked", stacked)
    pilot.search(stacked, "")
    edit(shop)
    os.utime(shop / "cart.py", (1, 1))
    edit(stacked)
    export()
    assert (written(shop), written(stacked)) == (["Mine"], [])


def test_no_invitation_is_written_that_the_next_pull_would_trip_over(pilot, shop):
    pilot.git(shop, "switch", "-c", "ahead")
    pilot.commit(shop, {team_files.SETTINGS_FILE: '{"shareMemories": true}'})
    pilot.git(shop, "switch", "main")
    pilot.git(shop, "branch", "--set-upstream-to", "ahead")
    pilot.cli("share", "on", "--project", shop)
    assert not (shop / team_files.SETTINGS_FILE).exists()


def test_an_invitation_keeps_what_the_repositorys_files_say_already(pilot, shop):
    pilot.commit(shop, {team_files.SETTINGS_FILE: '{"other": 1}', team_files.ATTRIBUTES_FILE: "*.md text"})
    pilot.cli("share", "on", "--project", shop)
    assert json.loads((shop / team_files.SETTINGS_FILE).read_text()) == {"other": 1, "shareMemories": True}
    assert (shop / team_files.ATTRIBUTES_FILE).read_bytes() == b"*.md text\n" + team_files.UNION_RULE + b"\n"
