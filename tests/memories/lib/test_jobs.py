"""Background tasks give way to a request that an agent is waiting for."""

from concurrent.futures import ThreadPoolExecutor, wait

from memories.index import vectors
from memories.lib import jobs


def test_a_task_begins_once_the_agents_request_is_answered(monkeypatch):
    monkeypatch.setattr(jobs, "MAX_TASK_DELAY_SECONDS", 60)
    with ThreadPoolExecutor() as workers:
        with jobs.agent_waiting():
            beginning = workers.submit(jobs.before_task, vectors.update_index.s())
            assert wait([beginning], timeout=0.1).not_done
        assert wait([beginning], timeout=30).done


def test_requests_that_never_end_do_not_hold_tasks_up_for_ever():
    with ThreadPoolExecutor() as workers, jobs.agent_waiting():
        beginning = workers.submit(jobs.before_task, vectors.update_index.s())
        assert wait([beginning], timeout=30).done
