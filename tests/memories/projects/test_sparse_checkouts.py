"""The freshness of files that Git has and the checkout leaves out."""

import shutil

import pytest

MONEY = "def round_cents():\n    pass\n"


def freshness(pilot, shop):
    [row] = pilot.search(shop, "round_cents", scope="memories")
    return row["freshness"]


@pytest.fixture
def sparse(pilot, shop):
    pilot.commit(shop, {"api/money.py": MONEY, "web/page.js": ""})
    pilot.save(shop, "round_cents rounds", files=["api/money.py", "api"])
    return lambda *options: pilot.git(shop, "sparse-checkout", "set", *options, "web")


@pytest.mark.parametrize("option", ["--sparse-index", "--no-cone"])
def test_a_file_outside_a_sparse_checkout_is_not_gone(pilot, shop, sparse, option):
    sparse(option)
    assert not (shop / "api").exists()
    assert freshness(pilot, shop) == "unchanged"


@pytest.mark.parametrize(
    ("committed", "state"),
    [
        ({"api/money.py": f"{MONEY}# more\n"}, "changed"),
        ({"api/money.py": ""}, "gone"),
        ({"api/other.py": "1"}, "gone"),
    ],
)
def test_a_file_outside_a_sparse_checkout_is_judged_by_what_git_has(pilot, shop, sparse, committed, state):
    (shop / "api/money.py").unlink()
    pilot.commit(shop, committed)
    sparse()
    assert freshness(pilot, shop) == state


def test_a_memory_can_cite_a_file_outside_a_sparse_checkout(pilot, shop, sparse):
    sparse()
    assert pilot.save(shop, "Another", files=["api/money.py"])["freshness"] == "unchanged"


def test_a_file_in_a_submodule_that_is_not_initialised_has_no_freshness(pilot, shop):
    pilot.repository("shop/tax")
    pilot.commit(shop, {".gitmodules": '[submodule "tax"]\npath = tax\nurl = ../tax\n'})
    pilot.save(shop, "round_cents rounds", files=["tax/cart.py"])
    (shop / "tax/cart.py").unlink()
    assert freshness(pilot, shop) == "gone"
    shutil.rmtree(shop / "tax/.git")  # which leaves the empty folder that a plain clone has
    assert freshness(pilot, shop) is None
