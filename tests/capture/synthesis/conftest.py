"""Fixtures for the tests of synthesis."""

import pytest

from tests.support.findings import ERROR, distil


@pytest.fixture
def claude(pilot):
    """A provider that turns "LESSON word" into a finding."""
    pilot.provider("claude")


@pytest.fixture
def asked(pilot, folder):
    pilot.tell(folder, f"Totals fail with {ERROR}")


@pytest.fixture
def earlier(pilot, folder, asked):
    """A memory from one session, and pending evidence from another."""
    memory = distil()
    pilot.tell(folder, f"Once more, {ERROR}", session="s2")
    return memory
