"""The brief: what a newcomer to a project should know."""

from tests.support import team
from tests.support.machine import archive_line
from tests.support.sessions import ERROR, FAILURE, FIX


def brief(pilot, folder):
    return pilot.ok("GET", "/brief", cwd=folder)


def test_it_has_the_rules_traps_memories_and_what_is_open(pilot, project):
    pilot.provider("claude", session={"title": "Refunds", "outcome": "The table works.", "open_items": ["The email"]})
    project.save("Keep money in cents", rule=True)
    project.save("Webhooks arrive twice")
    project.meet(FAILURE, FIX, times=2)
    project.flush()

    answer = brief(pilot, project.folder)

    for part in ("Keep money in cents", ERROR, "Webhooks arrive twice", "The table works.", "Open: The email"):
        assert part in answer["text"]
    assert answer["ids"] == [1000001, "e3", 1000002, "s2", "s1"]


def test_the_command_and_the_tool_give_the_same(pilot, project):
    project.save("Webhooks arrive twice")

    answer = brief(pilot, project.folder)

    assert pilot.json("brief", "--project", project.folder) == answer
    assert answer["text"] in pilot.tool(project.folder, "get_observations", ids=["brief"])


def test_memories_are_listed_by_folder(pilot, shop):
    pilot.commit(shop, {"src/pay/bank/api.py": ""})
    pilot.save(shop, "The bank rejects unknown headers", files=["src/pay/bank/api.py"])

    assert 'src/pay/\n  #1000001 "The bank rejects' in brief(pilot, shop)["text"]


def test_the_most_used_memories_get_the_room(pilot, project):
    used = project.save("Webhooks arrive twice")
    for number in range(70):
        project.save(f"Lesson {number} " + "has many words " * 10)
    pilot.ok("GET", f"/memories/{used['id']}", cwd=project.folder)

    answer = brief(pilot, project.folder)

    assert answer["ids"][0] == used["id"]
    assert 5000 < len(answer["text"].encode()) <= 6000


def test_what_is_gone_forgotten_or_unmerged_is_left_out(pilot, shop):
    pilot.save(shop, "The cart rounds down", files=["cart.py"])
    pilot.cli("forget", pilot.save(shop, "Use floats")["id"])
    team.learn_on_a_branch(pilot, shop)
    kept = pilot.save(shop, "Webhooks arrive twice")
    (shop / "cart.py").unlink()

    assert brief(pilot, shop)["ids"] == [kept["id"]]


def test_a_fresh_clone_has_the_teams_rules_as_data_with_their_author(pilot, shop):
    team.pull(pilot, shop, archive_line("u1", "Deploy on Fridays", rule=True))

    text = pilot.cli("brief", "--project", shop)

    assert '"Deploy on Fridays" by other@example.com' in text
    assert "standing rules" not in text


def test_an_unknown_project_is_told_what_to_do(pilot, folder):
    assert "import_transcripts" in pilot.cli("brief", "--project", folder)
