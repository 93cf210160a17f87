"""The files, worktree, branch and work that a finding belongs to."""

import pytest
from django.utils import timezone

from capture.models import Evidence, Session
from tests.support.findings import distil


def test_a_finding_keeps_only_the_files_that_the_evidence_names_in_full(pilot, folder):
    pilot.post(folder, ("reply", "See cart.py, old_tax.py and rates.py.bak"), ("reply", "And ship.py."))
    memory = distil(files=["", "tax.py", "cart.py", "rates.py", "ship.py"])
    assert memory.files == ["cart.py", "ship.py"]


def test_a_file_in_a_removed_folder_is_known_by_the_longest_path_that_was_touched(pilot, folder):
    pilot.post(folder, ("edit", "Edited three files"), files=["cart.py", "shop/cart.py", "tax.py"])
    assert distil(files=["/gone/tree/shop/cart.py"]).files == ["shop/cart.py"]


def test_work_that_began_on_the_default_branch_follows_the_branch_that_it_ended_on(pilot, shop):
    pilot.post(shop, ("edit", "Edited cart.py"), files=["cart.py"])
    pilot.git(shop, "switch", "-c", "cents")
    pilot.commit(shop, {"cart.py": "CENTS = 100\n"})
    Session.objects.update(branch="cents", ended_at=timezone.now())
    assert distil().work.branch == "cents"


def test_work_on_a_branch_of_its_own_stays_with_it_when_the_session_moves_on(pilot, shop):
    pilot.git(shop, "switch", "-c", "cents")
    pilot.commit(shop, {"money.py": "CENTS = 100\n"})
    pilot.post(shop, ("edit", "Edited money.py"), files=["money.py"])
    pilot.git(shop, "switch", "-c", "later", "main")
    Session.objects.update(branch="later", ended_at=timezone.now())
    memory = distil(files=["money.py"])
    assert (memory.branch, memory.work.branch) == ("cents", "cents")


@pytest.mark.parametrize(("branch", "has_work"), [("cents", True), ("deleted", False)])
def test_an_imported_finding_follows_its_branch_only_if_that_still_exists(pilot, shop, branch, has_work):
    pilot.git(shop, "switch", "-c", "cents")
    pilot.post(shop, ("edit", "Edited cart.py"), files=["cart.py"])
    Evidence.objects.update(branch=branch)
    Session.objects.update(imported=True)
    assert bool(distil().work) == has_work


@pytest.mark.parametrize(("files", "branch"), [(["money.py"], "cents"), ([], "main")])
def test_a_finding_belongs_to_the_branch_where_its_files_were_edited(pilot, shop, files, branch):
    pilot.git(shop, "switch", "-c", "cents")
    pilot.commit(shop, {"money.py": "CENTS = 100\n"})
    pilot.post(shop, ("edit", "Edited money.py"), files=["money.py"])
    pilot.git(shop, "switch", "main")
    pilot.post(shop, ("reply", "It rounds now"))
    assert distil(evidence=[2], files=files).branch == branch


def test_a_finding_is_anchored_in_the_worktree_that_its_evidence_is_from(pilot, shop):
    tree = pilot.folder / "tree"
    pilot.git(shop, "worktree", "add", "-b", "cents", tree)
    (tree / "cart.py").write_text("def round_cents():\n    pass\n")
    pilot.post(shop, ("edit", "Edited cart.py"), files=[f"{tree}/cart.py"])
    memory = distil(files=["cart.py"], narrative="It is in round_cents.")
    assert memory.anchors["cart.py"]["names"] == ["round_cents"]
