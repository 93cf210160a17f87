"""Opening memories, evidence and sessions by their ids."""

import re

import pytest

from memories import render
from pilot_site.mcp import api_client


def test_evidence_opens_with_its_sessions_neighbours_other_than_reads(pilot, shop):
    pilot.post(shop, ("prompt", "one"), ("command", "$ ls"), ("reply", "two"), ("reply", "three"), ("reply", "four"))
    pilot.tell(shop, "elsewhere", session="s2")
    opened = pilot.ok("GET", "/memories/e3", context=5)
    assert [(one["id"], one["kind"], one["text"]) for one in opened["before"]] == [("e1", "prompt", "one")]
    assert [one["text"] for one in opened["after"]] == ["three", "four"]


def test_every_source_of_a_memory_is_listed_with_its_id(pilot, shop):
    finding = {"type": "bugfix", "title": "T", "narrative": "", "evidence": [1, 2, 3, 4, 5, 6, 7]}
    pilot.provider("claude", findings=[finding])
    pilot.tell(shop, *(f"Attempt {number}" for number in range(7)))
    pilot.cli("flush")
    reply = pilot.tool(shop, "get_observations", ids=[1000001])
    assert re.findall(r"Source (e\d)", reply) == ["e1", "e2", "e3", "e4", "e5", "e6", "e7"]


def test_a_long_text_is_reachable_in_bounded_replies(pilot, shop):
    pilot.tell(shop, "word " * 6000 + "FINALE")
    first = pilot.tool(shop, "get_observations", ids=["e1"])
    offset = int(re.search(r"offset (\d+)", first)[1])
    assert len(first) <= render.MAX_REPLY_CHARS
    assert "FINALE" not in first
    assert "FINALE" in pilot.tool(shop, "get_observations", ids=["e1"], offset=offset)


def test_many_ids_stay_within_one_reply(pilot, shop):
    pilot.tell(shop, *(f"{number} " + "word " * 3000 for number in range(5)))
    reply = pilot.tool(shop, "get_observations", ids=[f"e{number}" for number in range(1, 6)])
    assert len(reply) <= render.MAX_REPLY_CHARS
    assert reply.endswith("Ask again for: e3, e4, e5")


def test_a_bad_offset_is_explained(pilot, shop):
    with pytest.raises(api_client.ToolError, match="offset"):
        pilot.tool(shop, "get_observations", ids=["e1"], offset=-1)


@pytest.mark.parametrize("uid", ["0a1b2c3d4e5f", "e12345678901", "123456789012"])
def test_a_memory_opens_by_the_start_of_its_uid(pilot, shop, uid):
    pilot.save(shop, "Cents")
    pilot.sql(f"UPDATE memories_memory SET uid = '{uid}'")
    assert pilot.json("show", uid[:8])["title"] == "Cents"


def test_less_than_a_short_uid_opens_nothing(pilot, shop):
    pilot.save(shop, "Cents")
    pilot.sql("UPDATE memories_memory SET uid = '0a1b2c3d4e5f'")
    assert pilot.api("GET", "/memories/0a1b2c3").status_code == 404


def test_a_start_that_two_uids_share_is_refused(pilot, shop):
    pilot.save(shop, "Cents")
    pilot.save(shop, "Euros")
    pilot.sql("UPDATE memories_memory SET uid = '0a1b2c3d' || id")
    assert "More than one" in pilot.api("GET", "/memories/0a1b2c3d").json()["detail"]


def test_another_projects_history_stays_closed(pilot, shop):
    pilot.tell(shop, "Secret plans")
    elsewhere = pilot.repository("elsewhere")
    for method in ("GET", "DELETE"):
        for path in ("/memories/e1", "/memories/s1", "/sessions/s1"):
            assert pilot.api(method, path, cwd=elsewhere).status_code == 404


def test_a_superseded_memory_names_its_successor(pilot, shop):
    old = pilot.save(shop, "Queue on Redis")
    new = pilot.save(shop, "Queue on SQLite", supersedes=[old["id"]])
    assert pilot.ok("GET", f"/memories/{old['id']}")["superseded_by"] == [new["id"]]


def test_a_forgotten_memory_gives_the_reason(pilot, shop):
    memory = pilot.save(shop, "Queue on paper")
    forgotten = pilot.ok("DELETE", f"/memories/{memory['id']}", reason="A joke")
    assert forgotten["retraction"]["reason"] == "A joke"
