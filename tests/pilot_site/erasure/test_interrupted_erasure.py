"""An erasure whose process was killed is finished by whatever comes next."""

from unittest.mock import patch

import pytest
from django.core.management import CommandError

from pilot_site import tasks

STEPS = ["capture.evidence.bounds.delete_evidence", "memories.index.indexer.compact_index"]


class Killed(BaseException):
    pass


@pytest.fixture(params=STEPS)
def interrupted(pilot, shop, request):
    pilot.tell(shop, "The password is zanzibar")
    assert pilot.search(shop, "zanzibar")
    with patch(request.param, side_effect=Killed), pytest.raises(Killed):
        pilot.cli("forget", "s1")
    assert pilot.files_holding("zanzibar")


def test_a_second_try_finishes_it_before_saying_that_it_is_gone(pilot, interrupted):
    with pytest.raises(CommandError, match="no session"):
        pilot.cli("forget", "s1")
    assert not pilot.files_holding("zanzibar")


def test_a_second_try_through_the_api_does_too(pilot, shop, interrupted):
    assert pilot.api("DELETE", "/sessions/s1", cwd=shop).status_code == 404
    assert not pilot.files_holding("zanzibar")


def test_the_server_finishes_it_unasked(pilot, interrupted, queue):
    with patch("memories.tasks.fetch_model"):
        tasks.queue_due_work(everywhere=True)
    queue.drain()
    assert not pilot.files_holding("zanzibar")
