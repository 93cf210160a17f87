"""The traps that the start hint names."""

import pytest

from tests.support.sessions import ERROR, FAILURE, failing


@pytest.mark.parametrize("subagent", ["", "a1"])
def test_the_start_hint_names_the_three_most_frequent_traps(project, subagent):
    for name, times in {"alpha": 2, "beta": 3, "gamma": 4, "delta": 5}.items():
        project.meet(failing(name, f"sh: {name}: command not found"), times=times)

    hint = project.context(subagent=subagent)

    assert 'e14 "sh: delta: command not found" (5 sessions)' in hint
    assert "beta" in hint
    assert "alpha" not in hint


def test_an_error_that_was_met_once_is_not_in_the_start_hint(project):
    project.meet(FAILURE)

    assert ERROR not in project.context()
