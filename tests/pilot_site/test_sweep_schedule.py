"""Which tasks the sweep queues, and for which projects. `test_sweep.py` shows what comes of them."""

from unittest.mock import Mock

import pytest
from huey.contrib.djhuey import HUEY

from memories import tasks
from memories.lib import jobs
from memories.models import Change, Memory, Project, Work
from pilot_site.tasks import (
    EXPORT_RETRY_SECONDS,
    FROM_THE_START,
    finish_erasures,
    queue_due_work,
    repair_files,
    review_projects,
    save_start_hints,
    sweep,
)


@pytest.fixture
def fetch_model(monkeypatch):
    mock = Mock()  # the real one's thread would outlive the test
    monkeypatch.setattr(tasks, "fetch_model", mock)
    return mock


@pytest.fixture
def look(queue, fetch_model):
    """Looks for work, and returns each queued task's name with the arguments of its calls. None is run."""

    def run(everywhere=False):
        HUEY.flush()
        jobs.forget_queued()
        queue_due_work(everywhere)
        calls = {}
        for task in HUEY.pending():
            calls.setdefault(task.name, []).append(task.args)
        return calls

    return run


@pytest.fixture
def project():
    return Project.objects.create(name="shop")


def change(project, ref):
    Change.record(project.pk, "memory", [ref])
    return Change.objects.latest("pk").pk


def test_a_minute_always_reads_repairs_and_finishes_erasures(queue, look):
    look()
    HUEY.flush()
    sweep.call_local()
    sweep.call_local()
    assert sorted(queue.waiting()) == ["finish_erasures", "read_transcripts", "repair_files"]


@pytest.mark.parametrize("task", ["review_projects", "probe_providers", "finish_erasures"])
def test_a_full_look_queues_the_occasional_tasks(look, task):
    assert task in look(everywhere=True)


def test_a_missing_search_model_is_fetched(look, fetch_model):
    look()
    fetch_model.assert_called_once()


def test_a_change_updates_the_index_the_start_hints_and_the_size_limit(look, project):
    look()
    change(project, 1)
    assert look().keys() == {"read_transcripts", "update_index", "save_start_hints", "enforce_history_size"}


def test_a_change_queues_its_work_only_once(look, project):
    change(project, 1)
    look()
    assert look().keys() == {"read_transcripts"}


@pytest.mark.parametrize("everywhere", [False, True])
def test_start_hints_are_saved_since_the_last_change_except_in_a_full_look(look, project, everywhere):
    last_seen = change(project, 1)
    look()
    change(project, 2)
    since = FROM_THE_START if everywhere else last_seen
    assert look(everywhere)["save_start_hints"] == [(since,)]


def test_all_start_hints_are_saved_when_the_history_has_gone_back(look, project):
    change(project, 1)
    latest = change(project, 2)
    look()
    Change.objects.filter(pk=latest).delete()
    assert look()["save_start_hints"] == [(FROM_THE_START,)]


def test_a_project_that_does_not_share_is_looked_at_only_for_its_open_work(look, project):
    Work.objects.create(project=project)
    Work.objects.create(project=project)
    Work.objects.create(project=Project.objects.create(), is_ended=True)
    Work.objects.create(project=Project.objects.create(), is_everywhere=True)
    assert look(everywhere=True)["look_at_project"] == [(project.pk,)]


def test_a_full_look_exports_every_sharing_project_however_idle(look, project):
    sharing = Project.objects.create(sharing=True)
    assert look(everywhere=True)["look_at_project"] == [(sharing.pk,)]


@pytest.mark.parametrize(("has_line", "tries"), [(False, 1), (True, 1 + len(EXPORT_RETRY_SECONDS))])
def test_a_project_in_use_is_exported_again_within_the_minute_while_a_line_waits(pilot, look, has_line, tries):
    pilot.tell(pilot.home, "Why?")
    Project.objects.update(sharing=True)
    in_use = Project.objects.get()
    if has_line:
        Memory.objects.create(project=in_use, title="Cents")
    assert look()["look_at_project"] == [(in_use.pk,)] * tries
    assert sum(task.eta is None for task in HUEY.pending() if task.name == "look_at_project") == 1


@pytest.mark.parametrize(
    ("task", "step"),
    [
        (review_projects, "memories.projects.resolver.review_checkouts"),
        (review_projects, "pilot_site.storage.concept_owners.record_all_identities"),
        (review_projects, "memories.importers.waiting_projects.place_waiting_history"),
        (repair_files, "pilot_site.storage.repair.repair_all_files"),
        (finish_erasures, "pilot_site.erasure.cleanup.finish_erasures"),
        (save_start_hints, "capture.hints.saved_hints.save_hook_files"),
    ],
)
def test_a_task_takes_each_of_its_steps(monkeypatch, task, step):
    mock = Mock()
    monkeypatch.setattr(step, mock)
    task.call_local()
    mock.assert_called()
