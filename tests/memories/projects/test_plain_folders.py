"""A project outside Git survives changes to its folder."""

import shutil

import pytest
from django.core.management import CommandError

from memories.system import file_times


@pytest.fixture
def thesis(pilot):
    folder = pilot.folder / "work/thesis"
    folder.mkdir(parents=True)
    (folder / "plots.py").write_text("DPI = 600\n")
    pilot.save(folder, "Figures need 600 dpi", files=["plots.py"])
    pilot.tell(folder, "Why are the plots blurred?")
    return folder


def notices(pilot, folder):
    return " ".join(pilot.ok("GET", "/search", cwd=folder, query="figures")["notices"])


def test_a_renamed_folder_keeps_its_memories_and_sessions(pilot, thesis):
    if not file_times.birth_time(thesis):
        pytest.skip("This file system has no times of birth.")
    renamed = thesis.rename(thesis.with_name("final"))
    assert "Figures need 600 dpi" in pilot.titles(renamed)
    assert len(pilot.sessions(renamed)) == 1


def test_a_new_folder_gets_nothing_of_a_deleted_one(pilot, thesis):
    shutil.rmtree(thesis)
    thesis.with_name("recipes").mkdir()
    assert pilot.titles(thesis.with_name("recipes")) == []


def test_a_folder_that_was_moved_to_another_disk_is_joined_as_status_says(pilot, thesis):
    copy = shutil.copytree(thesis, pilot.folder / "disk/thesis")
    shutil.rmtree(thesis)
    assert f"`pilot-memory join {thesis}`" in pilot.cli("status")
    pilot.cli("join", thesis, "--project", copy)
    assert "Figures need 600 dpi" in pilot.titles(copy)
    assert "join" not in pilot.cli("status")


@pytest.fixture(params=["init above", "moved in"])
def inside(pilot, thesis, shop, request):
    """The folder, now that it lies in a repository."""
    if request.param == "init above":
        pilot.git(thesis.parent, "init")
        return thesis
    if not file_times.birth_time(thesis):
        pytest.skip("This file system has no times of birth.")
    return thesis.rename(shop / "thesis")


def test_a_search_in_a_folder_that_is_now_in_a_repository_names_the_command(pilot, thesis, inside):
    assert f"`pilot-memory join {thesis}`" in notices(pilot, inside)


def test_a_session_there_is_told_so(pilot, inside):
    assert "older memories" in pilot.context(inside)


def test_joining_brings_memories_and_sessions_into_the_repository(pilot, thesis, inside):
    pilot.cli("join", thesis, "--project", inside)
    [row] = pilot.search(inside.parent, "", file="thesis/plots.py", scope="memories")
    assert row["freshness"] == "unchanged"
    assert len(pilot.sessions(inside.parent)) == 1
    assert notices(pilot, inside) == ""


def test_a_folder_that_is_still_a_project_is_not_joined(pilot, thesis, shop):
    with pytest.raises(CommandError, match="still a project"):
        pilot.cli("join", thesis, "--project", shop)


def test_a_folder_is_not_joined_where_its_files_are_not(pilot, thesis, shop):
    thesis.rename(shop / "thesis")
    with pytest.raises(CommandError, match="does not have the files"):
        pilot.cli("join", thesis, "--project", shop)


def test_a_search_in_a_copy_of_a_deleted_folder_names_the_command(pilot, thesis):
    copy = shutil.copytree(thesis, pilot.folder / "disk/thesis")
    shutil.rmtree(thesis)
    assert "pilot-memory join" in notices(pilot, copy)


@pytest.mark.parametrize("is_new_one_used_first", [False, True])
def test_a_new_folder_at_a_renamed_ones_old_path_is_another_project(pilot, thesis, is_new_one_used_first):
    if not file_times.birth_time(thesis):
        pytest.skip("This file system has no times of birth.")
    renamed = thesis.rename(thesis.with_name("final"))
    thesis.mkdir()
    if is_new_one_used_first:
        pilot.titles(thesis)
    assert "Figures need 600 dpi" in pilot.titles(renamed)
    assert pilot.titles(thesis) == []
