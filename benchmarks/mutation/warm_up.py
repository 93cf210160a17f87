"""Copied among the tests and run once, so that each forked test finds the history migrated and the routes loaded."""


def test_warm_up(pilot):
    assert pilot.api("GET", "/no-such-route").status_code == 404
