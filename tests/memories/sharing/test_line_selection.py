"""Which lines are due to be shared, and which shared memories are taken back."""

import pytest

from memories.models import Memory, Origin, Project
from memories.projects.resolver import checkout_for
from memories.sharing import controls, selection
from tests.support.machine import archive_line
from tests.support.team import pull

ME = "dev@example.com"


@pytest.fixture
def project():
    return Project.objects.create(name="shop")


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
