"""The short, seeded form of benchmarks/drills.py, and proof that its audit can fail."""

import subprocess

import pytest

from benchmarks import drills, kills
from benchmarks.ledger import ERRORS, Ledger, word
from tests.conftest import OUTSIDE, need

pytestmark = pytest.mark.slow


def test_kills_lose_and_double_nothing():
    faults, _ = kills.drill(20, seed=1)
    assert faults == []


def test_a_crowd_of_agents_loses_and_doubles_nothing():
    faults, _ = drills.crowd(rounds=2, agents=20)
    assert faults == []


def test_a_full_then_read_only_disk_loses_nothing_acknowledged(monkeypatch):
    monkeypatch.setenv("PATH", OUTSIDE["PATH"])  # for unshare and mount; the drill makes its own scratch machine
    probe = subprocess.run("unshare --map-root-user --mount true", shell=True, capture_output=True)
    need(probe.returncode == 0, "Linux mount namespaces")
    faults, counts = drills.bad_disk()
    assert faults == []
    assert counts["refused while full"]


def test_evidence_outlasts_bad_providers():
    faults, _ = drills.bad_providers()
    assert faults == []


def test_the_audit_finds_each_kind_of_fault(pilot, shop):
    pilot.provider("claude")
    pilot.run("start")
    ledger = Ledger(pilot, shop)
    lost, unerased = map(word, range(2))
    ledger.post("first", [unerased])
    ledger.lessons.append(lost)
    ledger.enter_erasure([unerased])
    ledger.sightings.add((ERRORS[0], "never"))
    faults = "\n".join(ledger.audit())
    for fault in (f"prompt {lost} was lost", f"memory {lost} was lost", "the traps are", "erased text is in"):
        assert fault in faults
    assert f"memory {unerased} is doubled or was not erased" in faults
