"""What a finding keeps of the one memory that it supersedes."""

import pytest

from tests.support.findings import ERROR, distil

ADDITION = {"title": "Totals and taxes use integer cents", "narrative": "A float in cart.py lost a cent. Taxes too."}


@pytest.fixture
def old(pilot, shop):
    pilot.tell(shop, f"Totals in cart.py fail with {ERROR}")
    memory = distil(facts=["Refunds round down"], errors=[ERROR], files=["cart.py"])
    pilot.tell(shop, "Taxes in tax.py fail with TypeError: rate is a float", session="s2")
    return memory


def test_it_keeps_the_errors_and_files_beside_its_own(old):
    new = distil("s2", **ADDITION, supersedes=[old.pk], errors=["TypeError: rate is a float"], files=["tax.py"])

    assert new.errors == ["TypeError: rate is a float", ERROR]
    assert new.files == ["tax.py", "cart.py"]
    assert "cart.py" in new.anchors


def test_it_keeps_the_sources(old):
    new = distil("s2", **ADDITION, supersedes=[old.pk])

    assert [source.session for source in new.sources.all()] == ["s1", "s2"]


def test_it_keeps_the_facts_if_it_gives_none(old):
    assert distil("s2", **ADDITION, supersedes=[old.pk]).facts == ["Refunds round down"]


def test_facts_that_it_gives_take_the_place_of_the_old(old):
    assert distil("s2", **ADDITION, supersedes=[old.pk], facts=["Refunds round up"]).facts == ["Refunds round up"]


def test_a_reversal_keeps_neither_facts_nor_sources(old):
    new = distil("s2", title="Totals never use integer cents", narrative="They are decimals.", supersedes=[old.pk])

    assert new.facts == []
    assert [source.session for source in new.sources.all()] == ["s2"]


def test_it_is_erased_with_its_own_evidence_whatever_it_inherited(pilot, old):
    new = distil("s2", **ADDITION, supersedes=[old.pk])

    pilot.cli("forget", "s2")

    assert pilot.json("show", new.pk)["purged"]


def test_a_correction_that_an_agent_saves_keeps_the_sources(pilot, shop, old):
    new = pilot.save(shop, "Totals and taxes use integer cents", supersedes=[old.pk])

    assert [source["session"] for source in new["sources"]] == ["s1"]


def test_the_facts_that_it_took_over_are_erased_with_their_session(pilot, shop, old):
    distil("s2", **ADDITION, supersedes=[old.pk])

    pilot.cli("forget", "s1")

    assert pilot.titles(shop, scope="memories") == [ADDITION["title"]]
    assert pilot.files_holding("Refunds round down") == []


def test_purging_it_leaves_the_evidence_of_the_older_version(pilot, old):
    pilot.cli("forget", distil("s2", **ADDITION, supersedes=[old.pk]).pk, "--purge")

    assert ERROR in pilot.cli("show", "e1")
