"""Which memories a search's filters keep."""

import pytest


@pytest.fixture
def redis(pilot, shop):
    return pilot.save(shop, "Queue on Redis", type="decision", files=[str(shop / "src/jobs.py")])


def test_a_filter_keeps_what_it_matches(pilot, shop, redis):
    day = redis["created_at"][:10]
    filters = [{"file": "src"}, {"file": "jobs.py"}, {"type": "decision"}, {"author": "DEV@"}, {"until": day}]
    for options in filters:
        assert pilot.titles(shop, "queue", **options) == ["Queue on Redis"], options


def test_a_filter_leaves_out_the_rest(pilot, shop, redis):
    filters = [{"file": "obs.py"}, {"type": "bugfix"}, {"author": "nobody"}, {"since": "2999-01-01"}]
    for options in filters:
        assert pilot.titles(shop, "queue", **options) == [], options


def test_an_ambiguous_date_is_refused_by_its_fields_name(pilot):
    response = pilot.api("GET", "/search", cwd=pilot.home, query="x", since="01/02/2026")
    assert response.json()["detail"].startswith("since: ")


@pytest.fixture
def retired(pilot, shop, redis):
    pilot.save(shop, "Queue on SQLite", supersedes=[redis["id"]])
    joke = pilot.save(shop, "Queue on paper")
    pilot.ok("DELETE", f"/memories/{joke['id']}")


def test_retired_memories_are_left_out(pilot, shop, retired):
    assert pilot.titles(shop, "queue") == ["Queue on SQLite"]


def test_retired_memories_are_found_on_request(pilot, shop, retired):
    titles = pilot.titles(shop, "queue", include_inactive=True)
    assert sorted(titles) == ["Queue on Redis", "Queue on SQLite", "Queue on paper"]


def test_the_rule_filter_lists_only_rules(pilot, folder):
    pilot.save(folder, "Keep money in cents", rule=True)
    pilot.save(folder, "Money was a cent short")
    pilot.tell(folder, "Is money in cents?")

    assert pilot.titles(folder, rule=True) == ["Keep money in cents"]
    assert pilot.titles(folder, "money", rule=True) == ["Keep money in cents"]
    assert pilot.cli("search", "--rule", "--project", folder).count("\n") == 1
    assert pilot.tool(folder, "search", rule=True).startswith("#1000001 Keep money")
