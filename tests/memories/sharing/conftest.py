"""Fixtures for the tests of sharing."""

import pytest

from tests.support.team import start_sharing


@pytest.fixture
def shared(pilot, shop):
    """A repository with Team sharing on, and no memories yet."""
    return start_sharing(pilot, shop)
