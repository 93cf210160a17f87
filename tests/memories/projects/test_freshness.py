"""Whether the code that a memory describes is still there, and what that does to its rank."""

import pytest


@pytest.fixture
def memory(pilot, shop):
    return pilot.save(shop, "Rounding discount", "`apply_discount` rounds, unlike other_name.", files=["cart.py"])


def freshness(pilot, shop, memory):
    return pilot.ok("GET", f"/memories/{memory['id']}", cwd=shop)["freshness"]


def test_a_memory_that_cites_no_file_has_no_freshness(pilot, shop):
    assert pilot.save(shop, "Rounding")["freshness"] is None


def test_a_renamed_file_is_unchanged(pilot, shop, memory):
    pilot.git(shop, "mv", "cart.py", "basket.py")
    assert freshness(pilot, shop, memory) == "unchanged"


def test_a_rename_that_was_followed_is_still_known_without_git(pilot, shop, memory):
    pilot.git(shop, "mv", "cart.py", "basket.py")
    pilot.commit(shop)
    (shop / "basket.py").write_text("def apply_discount(cents): ...\n")
    assert freshness(pilot, shop, memory) == "changed"
    (pilot.bin / "git").unlink()
    assert freshness(pilot, shop, memory) == "changed"


@pytest.mark.parametrize(
    ("code", "order"),
    [
        ("def apply_discount(cents): ...\n", ["changed", None]),
        ("def apply_discount_v2(cents): ...\n", [None, "gone"]),
    ],
)
def test_a_memory_ranks_lower_only_once_the_name_that_it_cites_is_gone(pilot, shop, memory, code, order):
    pilot.save(shop, "Rounding of everything else, such as a discount")
    (shop / "cart.py").write_text(code)
    rows = pilot.search(shop, "rounding discount")
    assert [row["freshness"] for row in rows] == order


def test_a_gone_memory_with_the_words_in_its_title_stays_above_loose_matches(pilot, shop, model):
    gone = pilot.save(shop, "Invoice rounding is half-even", files=["cart.py"])
    for number in range(8):
        pilot.save(shop, f"Invoice totals, part {number}", "An invoice's total is subject to rounding.")
    (shop / "cart.py").unlink()
    assert pilot.search(shop, "invoice rounding")[0]["id"] == gone["id"]


def test_nothing_outside_the_checkout_is_read(pilot, shop):
    outside = pilot.folder / "outside.py"
    outside.write_text("secret_name = 1")
    (shop / "link.py").symlink_to(outside)
    pilot.save(shop, "About secret_name", files=["link.py", "../outside.py", str(outside)])
    assert pilot.sql("SELECT anchors FROM memories_memory") == [("{}",)]
