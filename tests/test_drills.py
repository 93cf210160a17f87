"""The quick, seeded form of benchmarks/drills.py."""

import subprocess

import pytest

from benchmarks import drills
from tests.conftest import OUTSIDE, need

pytestmark = pytest.mark.slow


def test_kills():
    assert drills.kills(12)["archive lines"] == 72


def test_crowd():
    assert drills.crowd(3)["requests"] == 144


def test_a_full_and_a_read_only_disk(monkeypatch):
    monkeypatch.setenv("PATH", OUTSIDE["PATH"])  # for unshare and mount; the drill makes its own scratch machine
    probe = subprocess.run("unshare --map-root-user --mount true", shell=True, capture_output=True)
    need(probe.returncode == 0, "Linux mount namespaces")
    assert drills.bad_disk()["refused while full"]


def test_bad_providers_a_week_without_one_and_a_clock_that_jumps():
    assert drills.bad_providers()["events"] == 20
