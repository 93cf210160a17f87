"""The timeline: the latest work, or what surrounds one memory."""

from tests.support.search import import_titles


def test_a_memory_is_shown_among_its_neighbours(pilot, shop):
    ids = [pilot.save(shop, f"Cache step {number}")["id"] for number in range(6)]
    around = pilot.ok("GET", "/timeline", cwd=shop, anchor=ids[2], depth_before=1, depth_after=2)
    assert [row["id"] for row in around["results"]] == ids[1:5]


def test_memories_of_one_moment_go_by_id(pilot, shop):
    import_titles(pilot, shop, ["Alpha", "Bravo", "Charlie", "Delta", "Echo"])
    [anchor] = pilot.search(shop, "charlie")
    around = pilot.ok("GET", "/timeline", cwd=shop, anchor=anchor["id"], depth_before=1, depth_after=1)
    assert [row["title"] for row in around["results"]] == ["Bravo", "Charlie", "Delta"]


def test_with_no_anchor_pending_evidence_follows_the_latest_memories(pilot, shop):
    import_titles(pilot, shop, ["Alpha", "Bravo", "Charlie"])
    pilot.tell(shop, "First", "Second", "Third")
    latest = pilot.ok("GET", "/timeline", cwd=shop, depth_before=1, depth_after=1)["results"]
    assert [row["title"] for row in latest] == ["Bravo", "Charlie", "Second", "Third"]
