"""How many processes a save starts on its way to a day file, background work included."""

import pytest

from tests.support.team import edit, written

MAX_PROCESSES = 12
MAX_WITH_NOTHING_NEW = 4  # when Git's state is as it was at the last save


@pytest.fixture
def save(pilot, shared, queue):
    """Edits and saves, in a project with a remote and a line. Returns the Git commands that this caused."""

    def run(title):
        edit(shared)
        with pilot.git_calls() as calls:
            pilot.save(shared, title, files=["cart.py", "money.py"])
            queue.drain()
        assert title in written(shared)
        return calls

    pilot.with_remote(shared)
    run("Earlier")
    return run


def test_a_save_after_a_push_to_the_default_branch(pilot, shared, save):
    pilot.commit(shared)
    pilot.git(shared, "push")
    assert len(save("Use cents")) <= MAX_PROCESSES


def test_a_save_on_a_new_branch(pilot, shared, save):
    pilot.commit(shared)
    pilot.git(shared, "push")
    pilot.git(shared, "switch", "-c", "cents")
    assert len(save("Use cents")) <= MAX_PROCESSES


def test_a_save_after_a_commit_on_a_branch(pilot, shared, save):
    pilot.git(shared, "switch", "-c", "cents")
    save("Round once")
    pilot.commit(shared)
    assert len(save("Use cents")) <= MAX_PROCESSES


def test_a_second_save_asks_only_what_may_have_changed(save):
    save("Round once")
    assert len(save("Use cents")) <= MAX_WITH_NOTHING_NEW
