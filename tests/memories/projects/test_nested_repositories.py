"""A memory about an inner repository's files is found from it, and from the repository or folder around it."""

import os
import shutil

import pytest
from django.core.management import CommandError

from memories.models import Project
from tests.support.machine import archive_line

VAT = "VAT rates are whole percents"
CORRECTED = "VAT rates have decimals"


@pytest.fixture
def library(pilot):
    return pilot.repository("library")


@pytest.fixture
def tax(pilot, shop, library):
    for tool in ("basename", "sed", "uname"):  # `git submodule` is a shell script
        (pilot.bin / tool).symlink_to(shutil.which(tool, path=os.defpath))
    pilot.git(shop, "-c", "protocol.file.allow=always", "submodule", "add", library, "tax")
    pilot.commit(shop)
    return shop / "tax"


@pytest.fixture
def code(pilot):
    """A plain folder of repositories."""
    for name in ("api", "api-docs"):
        pilot.repository(f"code/{name}")
    return pilot.folder / "code"


def test_what_was_learned_about_a_submodule_from_the_top_is_found_in_it(pilot, shop, tax):
    pilot.save(shop, VAT, files=["tax/cart.py"])
    [row] = pilot.search(tax, "vat", file="cart.py")
    assert (row["from_project"], row["freshness"]) == ("shop", "unchanged")


def test_what_was_learned_in_a_submodule_about_its_files_is_found_from_the_top(pilot, shop, tax):
    pilot.save(tax, VAT, files=["cart.py"])
    assert pilot.titles(shop, "vat") == [VAT]


def test_the_tops_other_memories_stay_closed_to_a_submodule(pilot, shop, tax):
    memory = pilot.save(shop, VAT, files=["cart.py", "docs/tax/rates.md"])
    assert pilot.titles(tax, "vat") == []
    assert pilot.api("GET", f"/memories/{memory['id']}", cwd=tax).status_code == 404


def test_a_submodule_does_not_unlock_what_another_clone_learned(pilot, shop, library, tax):
    memory = pilot.save(library, VAT, files=["cart.py"])
    assert pilot.titles(tax, "vat") == [VAT]
    assert pilot.titles(shop, "vat") == []
    assert pilot.api("GET", f"/memories/{memory['id']}", cwd=shop).status_code == 404


def test_work_from_the_folder_above_is_found_only_in_the_repository_that_it_cites(pilot, code):
    pilot.save(code, VAT, files=["api/cart.py"])
    assert pilot.titles(code / "api", "vat") == [VAT]
    assert pilot.titles(code / "api-docs", "vat") == []


def test_it_is_found_in_that_repositorys_worktrees(pilot, code):
    pilot.save(code, VAT, files=["api/cart.py"])
    tree = pilot.folder / "tree"
    pilot.git(code / "api", "worktree", "add", tree)
    assert pilot.titles(tree, "vat") == [VAT]


def test_it_can_be_opened_there(pilot, code):
    memory = pilot.save(code, VAT, files=["api/cart.py"])
    assert VAT in pilot.tool(code / "api", "get_observations", ids=[memory["id"]])


def test_it_can_be_corrected_there(pilot, code):
    old = pilot.save(code, VAT, files=["api/cart.py"])
    pilot.save(code / "api", CORRECTED, files=["cart.py"], supersedes=[old["id"]])
    assert pilot.titles(code, "vat") == [CORRECTED]
    assert pilot.titles(code / "api", "vat") == [CORRECTED]


def test_it_is_hinted_there(pilot, code):
    pilot.save(code, VAT, files=["api/cart.py"])
    assert VAT in pilot.context(code / "api", prompt="are VAT rates whole percents?")


def test_a_folder_of_repositories_finds_what_cites_their_files(pilot, code):
    pilot.save(code / "api", VAT, files=["cart.py"])
    pilot.save(code / "api", "VAT is the accountant's business")
    assert pilot.titles(code, "vat") == [VAT]


def test_the_home_folder_does_not_see_the_repositories_in_it(pilot):
    pilot.save(pilot.repository("home/api"), VAT, files=["cart.py"])
    assert pilot.titles(pilot.home, "vat") == []


def test_searching_in_a_plain_folder_creates_no_project(pilot):
    pilot.search(pilot.home, "vat")
    pilot.cli("search", "vat")
    assert not Project.objects.exists()


@pytest.mark.parametrize("command", ["share on", "share on --json", "knowledge show a", "knowledge deprecate a"])
def test_a_command_that_is_refused_in_a_plain_folder_creates_no_project(pilot, command):
    with pytest.raises(CommandError):
        pilot.cli(*command.split(), "--project", pilot.home)
    assert not Project.objects.exists()


def test_searching_in_a_plain_folder_says_that_it_has_no_project(pilot):
    [notice, *_] = pilot.ok("GET", "/search", cwd=pilot.home, query="vat")["notices"]
    assert "knows no project" in notice
    assert "knows no project" in pilot.cli("search", "vat")


@pytest.mark.parametrize("path", ["tax/cart.py", "tax", "cart.py", "{shop}/tax/cart.py"])
def test_a_file_filter_from_the_top_reaches_into_a_submodule(pilot, shop, tax, path):
    pilot.save(tax, VAT, files=["cart.py"])
    assert pilot.titles(shop, file=path.format(shop=shop)) == [VAT]
    assert pilot.titles(shop, file="tax/zones.py") == []


def test_a_prompt_at_the_top_that_names_a_submodules_file_gets_the_submodules_memory(pilot, shop, tax):
    inner = pilot.save(tax, VAT, files=["cart.py"])
    assert f"#{inner['id']}" in pilot.context(shop, prompt=f"please tidy up and simplify {tax}/cart.py")


def test_a_prompt_in_a_submodule_that_names_a_file_gets_the_tops_memory(pilot, shop, tax):
    outer = pilot.save(shop, "Zones", files=["tax/cart.py"])
    assert f"#{outer['id']}" in pilot.context(tax, "other", prompt="please tidy up and simplify cart.py")


def test_its_short_uid_finds_it_there(pilot, code):
    memory = pilot.save(code, VAT, files=["api/cart.py"])
    assert pilot.titles(code / "api", memory["short_uid"]) == [VAT]
    assert pilot.titles(code / "api-docs", memory["short_uid"]) == []


def test_opened_there_it_names_the_project_that_its_paths_are_of(pilot, code):
    memory = pilot.save(code / "api", VAT, files=["cart.py"])
    assert "(in api," in pilot.tool(code, "get_observations", ids=[memory["id"]])
    assert "(in api," not in pilot.tool(code / "api", "get_observations", ids=[memory["id"]])


def test_it_anchors_a_timeline_there(pilot, code):
    anchor = pilot.save(code, VAT, files=["api/cart.py"])
    pilot.save(code / "api", "Later")
    rows = pilot.ok("GET", "/timeline", cwd=code / "api", anchor=anchor["id"])["results"]
    found = [(row["title"], row["freshness"], row.get("from_project")) for row in rows]
    assert found == [(VAT, "unchanged", "code"), ("Later", None, None)]


def test_a_correction_that_names_no_file_is_still_found_from_both(pilot, code):
    old = pilot.save(code, VAT, files=["api/cart.py"])
    pilot.save(code / "api", CORRECTED, supersedes=[old["id"]])
    assert pilot.titles(code, "vat") == [CORRECTED]
    assert pilot.titles(code / "api", "vat") == [CORRECTED]


def test_a_line_that_the_top_has_just_pulled_is_found_in_the_submodule(pilot, shop, tax):
    assert pilot.titles(shop, "vat") == []
    pilot.commit(shop, {".pilot/memories/a/2026-01-01.jsonl": archive_line("a", VAT, filesModified=["tax/cart.py"])})
    assert pilot.titles(tax, "vat") == [VAT]


def test_a_correction_that_cites_only_the_tops_files_belongs_to_the_top(pilot, shop, tax):
    old = pilot.save(tax, VAT, files=["cart.py"])
    pilot.save(shop, "VAT rates come from the shop", files=["cart.py"], supersedes=[old["id"]])
    assert pilot.titles(shop, "vat") == ["VAT rates come from the shop"]
    assert pilot.titles(tax, "vat") == []
