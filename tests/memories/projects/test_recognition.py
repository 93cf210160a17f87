"""Which folders are recognised as the same project."""

import shutil

import pytest

from memories.projects import resolver


def knows(pilot, folder):
    return pilot.titles(folder) == ["Cents"]


@pytest.fixture(autouse=True)
def memory(pilot, shop):
    return pilot.save(shop, "Cents")


def test_a_subfolder_is_of_the_project(pilot, shop):
    (shop / "sub").mkdir()
    assert knows(pilot, shop / "sub")


def test_a_worktree_is_of_the_project(pilot, shop):
    pilot.git(shop, "worktree", "add", "../tree")
    assert knows(pilot, pilot.folder / "tree")


def test_a_local_clone_is_of_the_project(pilot, shop):
    pilot.git(pilot.folder, "clone", shop, "clone")
    assert knows(pilot, pilot.folder / "clone")


def test_a_moved_repository_is_the_same_project(pilot, shop):
    assert knows(pilot, shop.rename(pilot.folder / "moved"))


def test_a_remote_is_recognised_in_any_spelling(pilot, shop):
    pilot.git(shop, "remote", "add", "origin", "git@Example.com:team/shop.git")
    assert knows(pilot, shop)
    clone = pilot.repository("elsewhere")
    pilot.git(clone, "remote", "add", "origin", "https://dev:hunter2x@example.com:443/team/shop/")
    assert knows(pilot, clone)


def test_a_remotes_password_is_not_kept(pilot, shop):
    pilot.git(shop, "remote", "add", "origin", "https://dev:hunter2x@example.com/team/shop")
    resolver.checkout_for(str(shop))
    assert not pilot.files_holding("hunter2x")


def test_the_same_name_is_not_the_same_project(pilot):
    assert not knows(pilot, pilot.repository("elsewhere/shop"))


def test_the_same_path_is_not_the_same_project(pilot, shop):
    shutil.rmtree(shop)
    shop.mkdir()
    pilot.git(shop, "init")
    pilot.commit(shop, {"different.txt": ""})
    assert not knows(pilot, shop)


def test_a_copied_root_commit_does_not_unlock_history(pilot, shop, memory):
    fork = pilot.folder / "fork"
    pilot.git(pilot.folder, "clone", shop, fork)
    pilot.git(fork, "remote", "set-url", "origin", "https://example.com/stranger/shop")
    assert not knows(pilot, fork)
    assert pilot.api("GET", f"/memories/{memory['id']}", cwd=fork).status_code == 404


def test_a_plain_folder_keeps_its_history_when_it_becomes_a_repository(pilot):
    folder = pilot.folder / "plain"
    folder.mkdir()
    pilot.save(folder, "Early")
    pilot.git(folder, "init")
    pilot.commit(folder)
    assert pilot.titles(folder) == ["Early"]


def test_two_repositories_from_one_starter_stay_apart(pilot, shop):
    second = pilot.folder / "second"
    pilot.git(pilot.folder, "clone", shop, second)
    pilot.git(shop, "remote", "add", "origin", "https://example.com/starter")
    assert knows(pilot, shop)
    pilot.git(shop, "remote", "set-url", "origin", "https://example.com/mine")
    pilot.git(second, "remote", "set-url", "origin", "https://example.com/starter")
    assert not knows(pilot, second)
    assert knows(pilot, shop)
