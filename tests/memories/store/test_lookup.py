"""A coworker's memory can be opened by the start of its uid."""

import pytest

from tests.support.machine import archive_line
from tests.support.team import pull


def test_show_opens_a_short_uid_in_a_clone_that_is_new_to_pilot(pilot, shop):
    pull(pilot, shop, archive_line("a1b2c3d4" * 4, "Quoted"))
    assert "Quoted" in pilot.cli("show", "a1b2c3d4", "--project", shop)


@pytest.mark.parametrize("uid", ["a1b2c3d4", "01234567", "12345678", "e1234567"])
def test_a_short_uid_opens_a_memory_that_has_just_been_pulled(pilot, shop, uid):
    pilot.search(shop, "")
    pull(pilot, shop, archive_line(uid + "f" * 24, "Quoted"))
    assert f"uid {uid}" in pilot.tool(shop, "get_observations", ids=[uid])
    assert "Quoted" in pilot.browser().get(f"/memories/{uid}/", follow=True).text
    assert pilot.titles(shop, uid) == ["Quoted"]
