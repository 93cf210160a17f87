"""The sweep leaves alone a project in which nothing has changed, and notices each thing that can change."""

from datetime import date, timedelta
from unittest.mock import Mock

import pytest

from capture.hints import handoff
from memories.lib import caches, jobs
from memories.models import Memory, Project, Work
from memories.sharing import last_look
from pilot_site import tasks
from tests.support.team import break_git, edit, learn_on_a_branch, records, written


@pytest.fixture
def sweep(pilot, queue, monkeypatch):
    """Sweeps twice, since a look that changes something is followed by another. Returns the Git commands of both."""
    monkeypatch.setattr("memories.tasks.fetch_model", Mock())  # its thread would outlive the test

    def run():
        with pilot.git_calls() as calls:
            for _ in range(2):
                tasks.queue_due_work(everywhere=True)
                queue.drain()
        return calls

    return run


def save_by_command(pilot, folder, title):
    """Outside the server, a save queues nothing."""
    jobs.serving.clear()
    pilot.save(folder, title)
    jobs.serving.set()


@pytest.fixture
def on_its_way(pilot, shared, sweep):
    """A line that is committed, and not pushed."""
    pilot.with_remote(shared)
    pilot.save(shared, "Use cents")
    sweep()
    pilot.commit(shared)
    sweep()


@pytest.fixture
def waiting(pilot, shared, on_its_way, sweep):
    """A second line, which waits for the user's next change."""
    pilot.save(shared, "Round once")
    sweep()
    assert written(shared) == ["Use cents"]


def test_an_idle_sweep_starts_no_process(on_its_way, sweep):
    assert sweep() == []


def test_nor_does_the_next_servers_first_sweep(on_its_way, sweep):
    caches.clear_all()
    assert sweep() == []


def test_nor_does_a_line_in_a_new_day_file(pilot, shared, sweep):
    pilot.save(shared, "Use cents")
    sweep()
    assert sweep() == []


def test_for_a_waiting_line_git_is_asked_only_for_changes(waiting, sweep):
    caches.clear_all()
    assert set(sweep()) == {"status"}


def test_an_idle_sweep_does_not_write_the_handoffs_again(sweep, monkeypatch):
    sweep()
    monkeypatch.setattr(handoff, "save_handoffs", Mock())
    sweep()
    handoff.save_handoffs.assert_not_called()


def test_an_edit_is_noticed(shared, waiting, sweep):
    edit(shared)
    sweep()
    assert written(shared) == ["Use cents", "Round once"]


def test_an_edit_that_is_undone_is_noticed(shared, waiting, sweep):
    before = (shared / "cart.py").read_text()
    edit(shared)
    sweep()
    assert "Round once" in written(shared)
    (shared / "cart.py").write_text(before)
    sweep()
    assert written(shared) == ["Use cents"]


def test_a_push_is_noticed(pilot, shared, on_its_way, sweep):
    pilot.git(shared, "push")
    sweep()
    assert Memory.objects.get().settled


def test_a_memory_that_a_command_saved_is_noticed(pilot, shared, on_its_way, sweep):
    edit(shared)
    save_by_command(pilot, shared, "Round once")
    sweep()
    assert written(shared) == ["Use cents", "Round once"]


def test_a_line_that_is_deleted_by_hand_is_noticed(pilot, shared, sweep):
    pilot.save(shared, "Use cents")
    pilot.save(shared, "Round once")
    sweep()
    [day_file] = shared.glob(".pilot/memories/*/*")
    day_file.write_text(day_file.read_text().splitlines(keepends=True)[1])
    sweep()
    assert Memory.objects.get(personal=True).title == "Use cents"


def test_a_branch_that_is_deleted_is_noticed(pilot, shared, sweep):
    pilot.save(shared, "Use cents")
    sweep()
    pilot.git(shared, "switch", "-c", "topic/cents")
    pilot.commit(shared)
    pilot.git(shared, "switch", "main")
    sweep()
    assert not records(shared)
    pilot.git(shared, "branch", "-D", "topic/cents")
    sweep()
    assert written(shared) == ["Use cents"]


def test_a_merge_is_noticed_in_a_project_that_does_not_share(pilot, shop, sweep):
    learn_on_a_branch(pilot, shop)
    sweep()
    pilot.git(shop, "merge", "decimal")
    sweep()
    assert Work.objects.get().is_everywhere


def test_a_problem_that_is_mended_is_noticed(pilot, shared, sweep):
    ignored = shared / ".gitignore"
    ignored.write_text(".pilot/\n")
    pilot.save(shared, "Use cents")
    sweep()
    ignored.write_text("")
    sweep()
    assert written(shared) == ["Use cents"]


def test_a_look_at_which_git_failed_is_taken_again(pilot, shared):
    pilot.save(shared, "Use cents")
    repair_git = break_git(pilot, "for-each-ref")
    last_look.look_if_changed(Project.objects.get())
    repair_git()
    last_look.look_if_changed(Project.objects.get())
    assert written(shared) == ["Use cents"]


def test_each_day_has_a_look(on_its_way, sweep, monkeypatch):
    monkeypatch.setattr(last_look, "date", Mock(today=lambda: date.today() + timedelta(days=1)))
    assert sweep()
