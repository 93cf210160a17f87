"""The Console's page of traps."""

import pytest

from tests.support.sessions import ERROR, FAILURE, FIX


@pytest.fixture
def dismissed(pilot, project):
    project.meet(FAILURE, times=2)
    pilot.browser().post("/traps/1/dismiss/")


def test_the_console_does_not_deny_an_error_that_was_dismissed(pilot, dismissed):
    assert "No error has come up twice" not in pilot.browser().get("/traps/").text


def test_the_traps_page_shows_what_is_known_of_a_trap(pilot, project):
    project.meet(FAILURE, FIX, times=2)
    project.save("There is only python3", errors=[ERROR])

    page = pilot.browser().get("/traps/").text

    assert ERROR in page
    assert 'href="/sessions/s2/"' in page
    assert "worked in 2 sessions" in page
    assert "only python3" in page
