"""What the server does each minute."""

import os
import shutil
import signal
import time
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from capture.client import hook
from capture.evidence import bounds
from capture.models import Evidence, Session
from capture.tasks import read_transcripts
from memories import recalls
from memories.lib import jobs
from memories.models import Counter, Project, Recall
from pilot_site import tasks
from pilot_site.server.watchdog import Watchdog
from pilot_site.storage import backup_files, installation
from tests.support.machine import claude_lines

DAY = 24 * 3600


@pytest.fixture
def minute(queue, monkeypatch):
    """Lets a minute pass in a server that has started. Returns the tasks that its sweep queued."""
    monkeypatch.setattr("memories.tasks.fetch_model", Mock())  # its thread would outlive the test

    def sweep():
        tasks.sweep.call_local()
        queued = queue.waiting()
        queue.drain()
        return queued

    tasks.queue_due_work(everywhere=True)
    sweep()
    return sweep


def make_old(path, seconds):
    then = time.time() - seconds
    os.utime(path, (then, then))


def let_idle(shop):
    Session.objects.update(heard_at=timezone.now() - timedelta(minutes=tasks.ACTIVE_MINUTES + 1))
    make_old(shop / ".git/logs/HEAD", tasks.WORKING_DAY_SECONDS + 60)


def test_a_note_whose_wake_up_was_lost_is_read(pilot, shop, minute):
    transcript = pilot.write("s1.jsonl", claude_lines(("user", "Why is it slow?")))
    note = {"agent": "claude", "session": "s1", "event": "Stop", "cwd": str(shop), "subagent": ""}
    hook.leave_note(str(pilot.data), note | {"transcript": str(transcript)})
    minute()
    assert Evidence.objects.get().text == "Why is it slow?"


def test_a_task_that_the_queue_lost_is_queued_again(minute):
    jobs.queue_task(read_transcripts)
    read_transcripts.huey.flush()
    assert "read_transcripts" in minute()


def test_a_new_queue_gets_the_work_for_changes_that_the_damaged_one_had(pilot, shop, queue, minute):
    pilot.save(shop, "Cents")
    tasks.queue_due_work(everywhere=False)
    (pilot.data / "queue.sqlite3").unlink()
    Watchdog(Mock()).repair_queue()
    assert "save_start_hints" in queue.waiting()


def test_deleted_launchers_and_folders_come_back(pilot, minute):
    pilot.cli("connect", "claude")
    for name in ("spool", "locks", "logs", "bin"):
        shutil.rmtree(pilot.data / name)
    minute()
    for name in ("spool", "locks", "logs", "bin/pilot-hook", "bin/pilot-mcp"):
        assert (pilot.data / name).exists(), name


def test_waiting_evidence_ages_until_it_lapses(pilot, shop, minute):
    pilot.tell(shop, "Why is it slow?")
    Counter.add(bounds.MINUTES_AWAKE, bounds.MESSAGE_MINUTES - 1)
    minute()
    assert pilot.status()["lapsed_evidence"] == 0
    minute()
    assert pilot.status()["lapsed_evidence"] == 1


def test_the_history_is_held_to_its_bound(pilot, shop, minute, monkeypatch):
    pilot.tell(shop, "First")
    minute()  # makes the day's backup, which prunes too
    pilot.tell(shop, "Second")
    Evidence.objects.update(state=Evidence.State.DONE)
    monkeypatch.setattr(bounds, "HISTORY_BYTES", 1)
    minute()
    assert pilot.status()["dropped_evidence"] == 2


def test_the_recall_log_is_stored_as_rows(pilot, shop, minute):
    pilot.save(shop, "Cents")
    minute()
    pilot.search(shop, "cents")
    minute()
    assert Recall.objects.get().kind == Recall.Kind.SEARCH


def test_old_recalls_are_pruned_with_the_daily_backup(pilot, shop, minute):
    pilot.save(shop, "Cents")
    pilot.search(shop, "cents")
    recalls.store_logged_entries()
    assert Recall.objects.update(at=timezone.now() - timedelta(days=1000)) == 1
    minute()
    assert not Recall.objects.exists()


def test_an_empty_history_is_not_backed_up(minute):
    minute()
    assert backup_files.local_backups() == []


@pytest.mark.parametrize(("age", "backups"), [(DAY - 60, 1), (DAY + 60, 2), (-2 * DAY, 2)])
def test_a_backup_is_made_once_a_day_even_after_the_clock_was_put_back(pilot, shop, minute, age, backups):
    pilot.save(shop, "Cents")
    last = pilot.data / "backups/20200101-daily.zip"
    last.touch()
    make_old(last, age)
    minute()
    assert len(backup_files.local_backups("daily")) == backups


def test_only_the_newest_daily_backups_are_kept(pilot, shop, minute):
    pilot.save(shop, "Cents")
    for days in range(2, 9):
        old = pilot.data / f"backups/{days}0260101-000000-daily.zip"
        old.touch()
        make_old(old, days * DAY)
    minute()
    *older, _ = backup_files.local_backups("daily")
    assert [path.name[0] for path in older] == ["5", "4", "3", "2"]


def test_projects_are_reviewed_every_half_hour(minute):
    reviews = [number for number in range(1, tasks.ACTIVE_MINUTES + 1) if "review_projects" in minute()]
    assert reviews == [tasks.ACTIVE_MINUTES]


class TestWithSharingOn:
    @pytest.fixture(autouse=True)
    def idle_project(self, pilot, shop, minute):
        pilot.tell(shop, "Why?")
        Project.objects.update(sharing=True)
        minute()
        let_idle(shop)

    def test_an_idle_project_is_not_exported_each_minute(self, minute):
        assert "look_at_project" not in minute()

    def test_a_project_with_a_recent_session_is(self, minute):
        Session.objects.update(heard_at=timezone.now())
        assert "look_at_project" in minute()

    def test_a_project_with_a_recent_commit_is(self, pilot, shop, minute):
        pilot.commit(shop)
        assert "look_at_project" in minute()


class TestAfterAnUpgrade:
    @pytest.fixture
    def module(self, pilot, monkeypatch):
        """A file of an installation that the server is taken to run from."""
        path = pilot.write("installed/memories/history.py", "before = 1\n")
        monkeypatch.setattr(installation, "ROOT", path.parent.parent)
        monkeypatch.setattr(installation, "LOADED_FINGERPRINT", installation.source_fingerprint())
        return path

    @pytest.fixture
    def stops(self):
        received = []
        before = signal.signal(tasks.RESTART_SIGNAL, lambda number, frame: received.append(number))
        yield received
        signal.signal(tasks.RESTART_SIGNAL, before)

    def test_the_server_stops_when_its_code_has_changed(self, stops, module, minute):
        module.write_text("after_a_pull = 2\n")
        assert minute() == []
        assert stops == [tasks.RESTART_SIGNAL]

    def test_the_server_stops_when_it_was_uninstalled(self, stops, module, minute):
        module.unlink()
        minute()
        assert stops == [tasks.RESTART_SIGNAL]

    def test_the_server_stays_when_python_has_only_compiled_it(self, stops, module, minute):
        module.with_suffix(".pyc").touch()
        minute()
        assert stops == []
