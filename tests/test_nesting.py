import os
import shutil

import pytest

VAT = "VAT rates are whole percents"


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
    assert (pilot.titles(code / "api", "vat"), pilot.titles(code / "api-docs", "vat")) == ([VAT], [])


def test_it_is_found_in_that_repositorys_worktrees(pilot, code):
    pilot.save(code, VAT, files=["api/cart.py"])
    pilot.git(code / "api", "worktree", "add", tree := pilot.folder / "tree")
    assert pilot.titles(tree, "vat") == [VAT]


def test_it_can_be_opened_and_corrected_there(pilot, code):
    old = pilot.save(code, VAT, files=["api/cart.py"])
    assert VAT in pilot.tool(code / "api", "get_observations", ids=[old["id"]])
    pilot.save(code / "api", "VAT rates have decimals", files=["cart.py"], supersedes=[old["id"]])
    assert pilot.titles(code, "vat") == pilot.titles(code / "api", "vat") == ["VAT rates have decimals"]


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


def test_searching_in_a_folder_creates_no_project_and_says_so(pilot):
    assert "knows no project" in pilot.ok("GET", "/search", cwd=pilot.home, query="vat")["notices"][0]
    assert "knows no project" in pilot.cli("search", "vat")
    assert pilot.status()["projects"] == 0
