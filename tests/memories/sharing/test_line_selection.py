"""Which lines are due to be shared, and which shared memories are taken back."""

import sqlite3

import pytest
from django.db import connection

from memories.models import Memory, Origin, Project
from memories.projects.resolver import checkout_for
from memories.sharing import controls, selection, withdrawal
from tests.support.machine import archive_line
from tests.support.team import pull

ME = "dev@example.com"


@pytest.fixture
def project():
    return Project.objects.create(name="shop")


@pytest.fixture
def too_many_uids(project):
    """More uids than one statement can have parameters, with that limit as low as an older SQLite has it."""
    database = connection.connection
    usual_limit = database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    yield [f"uid {number}" for number in range(1000)]
    database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, usual_limit)


def stored(project, uid, **fields):
    return Memory.objects.create(project=project, uid=uid, title=uid, **fields)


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


def test_an_own_memory_that_arrives_on_the_default_branch_is_not_due_again(pilot, shop):
    pilot.save(shop, "Mine")
    pull(pilot, shop, archive_line(Memory.objects.get().uid, "Mine", author=ME), author=ME)
    pilot.search(shop, "")
    assert controls.sharing_state(checkout_for(str(shop)))["shareable"] == 0


def test_any_number_of_lines_can_be_looked_for_at_once(project, too_many_uids):
    assert withdrawal.withdraw_unwanted_lines(project.pk, too_many_uids) == []


def test_a_preview_can_take_back_any_number_of_memories(shop, too_many_uids, monkeypatch):
    checkout = checkout_for(str(shop))
    last = stored(checkout.project, too_many_uids[-1])
    monkeypatch.setattr(selection, "replaced_only_here", lambda *_: [Memory(uid=uid) for uid in too_many_uids])
    assert list(controls.memories_to_retract(checkout)) == [last]
