"""Two clones of one template are one project only while they have the same remote."""

import shutil

import pytest

from memories.models import Project
from tests.support.machine import archive_line
from tests.support.sessions import FAILURE
from tests.support.team import pull

TEMPLATE = "https://example.com/template.git"


@pytest.fixture
def clones(pilot, shop):
    """Each has a memory and a session."""
    found = []
    for name in ("bakery", "garage"):
        folder = pilot.folder / name
        pilot.git(pilot.folder, "clone", shop, folder)
        set_remote(pilot, folder, TEMPLATE)
        pilot.save(folder, f"Memory of the {name}")
        pilot.tell(folder, f"Prompt in the {name}", session=name)
        found.append(folder)
    assert len(pilot.titles(found[0], "the")) == 4
    return found


def set_remote(pilot, folder, url=None):
    pilot.git(folder, "remote", "set-url", "origin", url or f"https://example.com/{folder.name}.git")


def seen_from(pilot, folder):
    return sorted(pilot.titles(folder, "the"))


def own(folder):
    return [f"Memory of the {folder.name}", f"Prompt in the {folder.name}"]


@pytest.mark.parametrize("changed", [[0], [1], [0, 1]])
@pytest.mark.parametrize("first_asked", [0, 1])
def test_each_sees_only_its_own_once_the_remotes_differ(pilot, clones, changed, first_asked):
    for number in changed:
        set_remote(pilot, clones[number])
    for folder in (clones[first_asked], clones[1 - first_asked]):
        assert seen_from(pilot, folder) == own(folder)


def test_a_request_that_only_reads_splits_them_too(pilot, clones):
    set_remote(pilot, clones[1])
    assert [row["session"] for row in pilot.sessions(clones[1])] == ["garage"]


def test_they_join_again_when_the_remotes_match(pilot, clones):
    set_remote(pilot, clones[0], "https://example.com/renamed.git")
    pilot.search(clones[0], "the")
    set_remote(pilot, clones[1], "https://example.com/renamed.git")
    assert seen_from(pilot, clones[1]) == sorted(own(clones[0]) + own(clones[1]))
    assert Project.objects.count() == 1


def test_a_worktree_goes_with_its_clone(pilot, clones):
    tree = pilot.folder / "tree"
    pilot.git(clones[1], "worktree", "add", tree)
    pilot.tell(tree, "Prompt in the tree", session="tree")
    set_remote(pilot, clones[1])
    assert seen_from(pilot, tree) == [*own(clones[1]), "Prompt in the tree"]


def test_a_forgotten_memory_stays_forgotten(pilot, clones):
    pilot.cli("forget", pilot.save(clones[1], "Not the case")["id"], "--project", clones[0])
    set_remote(pilot, clones[1])
    assert seen_from(pilot, clones[1]) == own(clones[1])


def test_coworkers_memories_go_where_the_repository_has_them(pilot, clones):
    pull(pilot, clones[0], archive_line("both", "Of the template"))
    pull(pilot, clones[1], archive_line("both", "Of the template"), archive_line("one", "Of the mechanic"))
    for folder in clones:
        pilot.search(folder, "the")
    set_remote(pilot, clones[1])
    assert seen_from(pilot, clones[0]) == sorted([*own(clones[0]), "Of the template"])
    assert seen_from(pilot, clones[1]) == sorted([*own(clones[1]), "Of the template", "Of the mechanic"])


def test_an_error_that_each_met_once_is_no_trap_of_either(pilot, clones):
    for folder in clones:
        pilot.post(folder, FAILURE, session=folder.name)
    pilot.cli("flush")
    assert "command not found" in pilot.context(clones[0], session="a")
    set_remote(pilot, clones[1])
    pilot.search(clones[1], "the")
    pilot.cli("flush")
    assert "command not found" not in pilot.context(clones[0], session="b")


def test_personal_concepts_stay_with_the_oldest_clone(pilot, clones):
    pilot.ok("PUT", "/knowledge/money", {"cwd": clones[0], "type": "Decision", "scope": "personal", "body": "Cents"})
    set_remote(pilot, clones[1])
    assert pilot.api("GET", "/knowledge/money", cwd=clones[1]).status_code == 404
    assert pilot.ok("GET", "/knowledge/money", cwd=clones[0])["body"].strip() == "Cents"


def test_sharing_stays_on_only_where_it_was_turned_on(pilot, clones):
    pilot.git(clones[1], "checkout", "--detach")  # so that nothing is written there meanwhile
    pilot.cli("share", "on", "--project", clones[0])
    set_remote(pilot, clones[1])
    assert [pilot.ok("GET", "/sharing", cwd=folder)["enabled"] for folder in clones] == [True, False]


def test_a_backup_from_before_does_not_mix_them_again(pilot, clones):
    pilot.cli("backup", pilot.home / "before.zip")
    set_remote(pilot, clones[1])
    pilot.search(clones[1], "the")
    pilot.cli("restore", pilot.home / "before.zip")
    for folder in clones:
        pilot.git(folder, "config", "some.setting", "1")
        assert seen_from(pilot, folder) == own(folder)


@pytest.mark.parametrize("fate", ["deleted", "begun anew"])
def test_what_a_vanished_clone_learned_is_not_published_in_the_other(pilot, clones, fate):
    bakery, garage = clones
    shutil.rmtree(garage if fate == "deleted" else garage / ".git")
    if fate == "begun anew":
        pilot.git(garage, "init")
        pilot.commit(garage)
        pilot.git(garage, "remote", "add", "origin", "https://example.com/garage.git")
        pilot.titles(garage)
    set_remote(pilot, bakery)
    pilot.cli("share", "on", "--project", bakery)
    [day_file] = bakery.glob(".pilot/memories/*/*.jsonl")
    assert "garage" not in day_file.read_text()
