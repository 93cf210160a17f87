"""What the author and the team see of corrections, retractions and choices."""

import json

import pytest
from django.core.management import CommandError

from tests.support.machine import archive_line
from tests.support.team import edit, for_the_team, pull, records, send, start_sharing, write_lines, written


@pytest.fixture
def sent(pilot, shop):
    memory = pilot.save(shop, "The queue is SQLite")
    send(pilot, shop)
    return memory


def test_making_a_memory_personal_takes_it_back_and_keeps_it_for_its_author(pilot, shop, sent):
    pilot.cli("share", "personal", sent["id"])
    send(pilot, shop)
    assert for_the_team(shop) == []
    assert pilot.titles(shop) == ["The queue is SQLite"]


def test_a_personal_memory_can_be_shared_again(pilot, shop, sent):
    for is_shared in (False, True):
        pilot.ok("PUT", f"/memories/{sent['id']}/sharing", {"shared": is_shared})
        send(pilot, shop)
    assert for_the_team(shop) == pilot.titles(shop) == ["The queue is SQLite"]


@pytest.mark.slow
def test_a_memory_that_is_shared_again_before_its_retraction_went_needs_no_new_line(pilot, shop, sent):
    for is_shared in (False, True):
        pilot.ok("PUT", f"/memories/{sent['id']}/sharing", {"shared": is_shared})
    edit(shop)
    write_lines()
    assert written(shop) == ["The queue is SQLite"]


def test_a_memory_that_is_valid_everywhere_cannot_be_shared(pilot, shop):
    memory = pilot.save(shop, "I prefer tabs", everywhere=True)
    with pytest.raises(CommandError, match="valid in all your projects"):
        pilot.cli("share", "add", memory["id"])


def test_a_superseded_memory_cannot_be_shared(pilot, shop):
    old = pilot.save(shop, "The queue is SQLite")
    pilot.save(shop, "The queue is Redis", supersedes=[old["id"]])
    with pytest.raises(CommandError, match="is superseded, so it is not shared"):
        pilot.cli("share", "add", old["id"])


@pytest.mark.parametrize("way", ["make personal", "correct personally"])
def test_ones_own_line_from_another_machine_can_be_taken_back(pilot, shop, way):
    start_sharing(pilot, shop)
    pull(pilot, shop, archive_line("mine", author="Dev@Example.com"), author="dev@example.com")
    pilot.search(shop, "")
    if way == "make personal":
        pilot.ok("PUT", "/memories/mine/sharing", {"shared": False})
    else:
        pilot.save(shop, "Only on my laptop", supersedes=["mine"], personal=True)
    write_lines()
    assert for_the_team(shop) == []


def test_a_line_that_is_made_personal_before_its_commit_never_travels(pilot, shop):
    memory = pilot.save(shop, "My address")
    pilot.cli("share", "on", "--project", shop)
    pilot.cli("share", "personal", memory["id"])
    send(pilot, shop)
    assert records(shop) == []


def test_a_personal_correction_takes_the_original_back(pilot, shop, sent):
    pilot.save(shop, "The queue is on my laptop", supersedes=[sent["id"]], personal=True)
    send(pilot, shop)
    assert for_the_team(shop) == []
    assert "laptop" not in json.dumps(records(shop))


def test_a_personal_correction_of_a_coworkers_memory_leaves_it_to_the_team(pilot, shop):
    pull(pilot, shop, archive_line("theirs"))
    pilot.save(shop, "Not on my laptop", supersedes=["theirs"], personal=True)
    send(pilot, shop)
    assert for_the_team(shop) == ["Lesson theirs"]


@pytest.mark.parametrize(("choice", "words"), [("personal", "make it personal"), ("add", "share it")])
def test_only_its_author_chooses_whether_a_memory_is_shared(pilot, shop, choice, words):
    pull(pilot, shop, archive_line("theirs"))
    with pytest.raises(CommandError, match=f"is by other@example.com, and only they can {words}"):
        pilot.cli("share", choice, pilot.search(shop, "")[0]["id"])


def test_forgetting_a_correction_that_never_went_takes_the_original_back(pilot, shop, sent):
    pilot.cli("forget", pilot.save(shop, "The queue is Redis", supersedes=[sent["id"]])["id"])
    send(pilot, shop)
    assert for_the_team(shop) == pilot.titles(shop) == []


def test_a_superseded_version_can_be_restored_once(pilot, shop, sent):
    pilot.save(shop, "The queue is Redis", supersedes=[sent["id"]])
    send(pilot, shop)
    first, second = (pilot.ok("POST", f"/memories/{sent['id']}/restore")["id"] for _ in range(2))
    send(pilot, shop)
    assert first == second
    assert for_the_team(shop) == pilot.titles(shop) == ["The queue is SQLite"]


def test_undoing_a_forget_keeps_the_author_date_and_agent(pilot, shop):
    pull(pilot, shop, archive_line("theirs", agent="codex", rule=True))
    [old] = pilot.search(shop, "")
    pilot.cli("forget", old["id"])
    send(pilot, shop)
    pilot.browser().post(f"/memories/{old['id']}/undo/")
    send(pilot, shop)
    [new] = pilot.search(shop, "")
    [line] = [record for record in records(shop) if "title" in record]
    kept = ("author", "created_at", "agent", "origin")
    assert [new[name] for name in kept] == [old[name] for name in kept]
    assert (line["author"], line["createdAt"], line["agent"]) == (old["author"], old["created_at"], "codex")
    assert "standing rules" not in pilot.context(shop)
