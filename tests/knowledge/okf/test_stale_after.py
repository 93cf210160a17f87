"""Writing and comparing the instant at which a concept goes stale."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.support.bundles import get, put


@pytest.mark.parametrize("minutes, offset, stale", [(-5, 14, True), (5, -12, False), (5, 0, False)])
def test_an_instant_is_compared_as_one_everywhere(pilot, shop, minutes, offset, stale):
    zone = timezone(timedelta(hours=offset))
    moment = datetime.now(zone) + timedelta(minutes=minutes)
    pilot.tool(shop, "save_knowledge", id="a", type="Note", body="zebra", stale_after=moment.isoformat())
    assert get(pilot, shop, "a")["stale"] is stale
    assert pilot.search(shop, "zebra")[0]["stale"] is stale
    assert ("stale since" in pilot.cli("knowledge", "validate", "--project", shop)) is stale
    for page in ("/knowledge/", "/knowledge/read/a"):
        assert (">stale<" in pilot.browser().get(page).text) is stale


@pytest.mark.parametrize("value", ["2030-01-31T00:00:00Z", "2030-01-31T00:00:00+05:30"])
def test_stale_after_is_written_as_it_was_given(pilot, shop, value):
    saved = pilot.json("knowledge", "save", "a", "--type", "Note", "--stale-after", value, "--project", shop)
    assert saved["stale_after"] == saved["frontmatter"]["stale_after"] == value


@pytest.mark.parametrize("value", ["2030-01-31T09:00:00", "soon", "2030-02-30", "20300131"])
def test_a_stale_after_that_is_no_instant_or_date_is_refused(pilot, shop, value):
    response = put(pilot, shop, "a", type="Note", stale_after=value)
    assert response.status_code == 422
    assert "an instant with an offset" in response.text
