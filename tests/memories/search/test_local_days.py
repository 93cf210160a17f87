"""Days are the user's days."""

import pytest

from tests.support.machine import archive_line

AUCKLAND = {"TZ": "Pacific/Auckland"}


@pytest.fixture(autouse=True)
def late_in_utc(pilot, shop):
    line = archive_line("a", "Money is cents", createdAt="2026-03-14T20:00:00Z")
    pilot.commit(shop, {".pilot/memories/a@example.com/2026-03-14.jsonl": line})


def test_a_filter_and_a_row_have_the_users_day(pilot, shop):
    said = pilot.run("search", "--since", "2026-03-15", "--until", "2026-03-15", cwd=shop, env=AUCKLAND).stdout
    assert "Money is cents (bugfix, 2026-03-15" in said


def test_a_time_with_no_zone_is_the_users(pilot, shop):
    assert "cents" in pilot.run("search", "--since", "2026-03-15T08:30", cwd=shop, env=AUCKLAND).stdout


def test_a_day_for_stale_after_is_written_as_its_first_instant(pilot, shop):
    arguments = ["a", "--type", "Note", "--stale-after", "2030-01-31", "--scope", "project"]
    pilot.run("knowledge", "save", *arguments, cwd=shop, env=AUCKLAND)
    assert "2030-01-31T00:00:00+13:00" in (shop / ".pilot/knowledge/a.md").read_text()
