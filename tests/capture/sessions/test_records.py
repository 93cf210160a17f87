"""The record of a session, which needs no model."""

import pytest

from tests.support.machine import claude_lines, codex_lines
from tests.support.sessions import GOAL, LIMIT, WORK, ago

STARTED = {"type": "task_started", "turn_id": "1"}


@pytest.fixture
def worktree(pilot, shop):
    """Session s1 ran in it, and then s2 in the main checkout."""
    folder = pilot.folder / "tax"
    pilot.git(shop, "worktree", "add", "-b", "tax", folder)
    pilot.tell(folder, "In the worktree")
    pilot.tell(shop, "In the main checkout", session="s2")
    return folder


@pytest.fixture
def long_session(project):
    steps = [f"Step {number}" for number in range(60)]
    project.tell(*steps)


def test_a_session_has_a_record_with_no_model(pilot, shop, capture):
    capture(pilot.write("s1.jsonl", claude_lines(*WORK, LIMIT)))

    [row] = pilot.sessions(shop)

    expected = {
        "id": "s1",
        "session": "s1",
        "agent": "claude",
        "branch": "main",
        "goal": GOAL,
        "last_reply": "Step 1 of 3.",
        "files": ["refunds.sql"],
        "state": "cut_short",
        "reason": "You've hit your limit",
    }
    assert {name: row[name] for name in expected} == expected


def test_the_command_lists_the_same_sessions_as_the_api(pilot, project):
    project.tell(GOAL)

    [row] = pilot.json("sessions", "--project", project.folder)["results"]

    assert pilot.sessions(project.folder) == [row]


@pytest.mark.parametrize(
    ("option", "answer"),
    [("--branch=mian", "No sessions on the branch mian.\n"), ("--offset=5", "No more sessions.\n")],
)
def test_the_command_says_which_option_left_no_sessions(pilot, project, option, answer):
    project.tell(GOAL)

    assert pilot.cli("sessions", option, "--project", project.folder) == answer


def test_the_goal_is_not_small_talk(pilot, project):
    project.tell("hi", "/plan", GOAL, "Then the email")

    [row] = pilot.sessions(project.folder)

    assert row["goal"] == GOAL


@pytest.mark.parametrize(
    ("last", "event", "time", "state"),
    [
        ([("agent", "Done.")], "Stop", {"minutes": 0}, "open"),
        ([("agent", "Done.")], "SessionEnd", {"minutes": 0}, "ended"),
        ([("agent", "Done.")], "Stop", {"hours": 1}, "ended"),
        ([], "UserPromptSubmit", {"minutes": 0}, "open"),
        ([], "SessionEnd", {"minutes": 0}, "cut_short"),
        ([], "UserPromptSubmit", {"hours": 1}, "cut_short"),
        ([("user", "[Request interrupted by user]")], "SessionEnd", {"minutes": 0}, "ended"),
        ([LIMIT, ("user", "/cost")], "SessionEnd", {"minutes": 0}, "cut_short"),
        ([LIMIT, ("user", "go on"), ("agent", "Done.")], "SessionEnd", {"minutes": 0}, "ended"),
    ],
)
def test_how_a_claude_session_stands(pilot, shop, capture, last, event, time, state):
    lines = claude_lines(*WORK, *last, timestamp=ago(**time))
    capture(pilot.write("s1.jsonl", lines), event=event)

    [row] = pilot.sessions(shop)

    assert row["state"] == state


@pytest.mark.parametrize(
    ("last", "state"),
    [
        ([{"type": "task_complete"}], "ended"),
        ([{"type": "turn_aborted"}], "ended"),
        ([{"type": "task_complete", "error": {"message": "Limit"}}], "cut_short"),
        ([{"type": "error", "message": "Limit"}, {"type": "task_complete"}], "cut_short"),
        ([], "cut_short"),
    ],
)
def test_how_a_codex_session_stands(pilot, shop, capture, last, state):
    lines = codex_lines(STARTED, ("user", GOAL), *last)
    capture(pilot.write("t1.jsonl", lines), "codex", event="SessionEnd")

    [row] = pilot.sessions(shop)

    assert row["state"] == state


def test_a_subagent_does_not_have_the_last_word(pilot, shop, capture):
    subagent_lines = claude_lines(("agent", "Found it."), start=9, isSidechain=True)
    pilot.write("s1/subagents/agent-a.jsonl", subagent_lines)
    capture(pilot.write("s1.jsonl", claude_lines(*WORK)), event="SessionEnd")

    [row] = pilot.sessions(shop)

    assert row["last_reply"] == "Step 1 of 3."
    assert row["state"] == "cut_short"


def test_each_session_names_its_worktree(pilot, shop, worktree):
    latest, earlier = pilot.sessions(shop)

    assert (latest["checkout"], latest["branch"]) == (str(shop), "main")
    assert (earlier["checkout"], earlier["branch"]) == (str(worktree), "tax")


def test_sessions_can_be_listed_by_branch(pilot, shop, worktree):
    [row] = pilot.sessions(shop, branch="tax")

    assert row["id"] == "s1"


def test_the_timeline_begins_with_the_sessions_of_its_own_branch(pilot, worktree):
    assert pilot.tool(worktree, "timeline").startswith("s1 In the worktree (open, other, tax")


def test_the_timeline_around_a_session_has_its_neighbours_latest_first(pilot, project):
    for key in "abcde":
        project.tell(GOAL, session=key)

    timeline = pilot.ok("GET", "/timeline", cwd=project.folder, anchor="s2", depth_before=1, depth_after=2)

    assert [row["id"] for row in timeline["sessions"]] == ["s4", "s3", "s2", "s1"]


def test_a_session_is_read_in_pages(pilot, long_session):
    first = pilot.ok("GET", "/sessions/s1")
    second = pilot.ok("GET", "/sessions/s1", offset=50)

    assert (len(first["evidence"]), first["has_more"]) == (50, True)
    assert (len(second["evidence"]), second["has_more"]) == (10, False)


def test_an_agent_is_told_how_to_get_a_sessions_next_page(pilot, project, long_session):
    text = pilot.tool(project.folder, "get_observations", ids=["s1"], offset=0)

    assert text.endswith("ask for s1 with offset 50.")


def test_a_session_lists_the_memories_that_came_from_it(pilot, project):
    project.tell(GOAL)
    project.save("Totals are cents", session="s1")
    project.save("Of another session", session="s2")

    [memory] = pilot.ok("GET", "/sessions/s1")["memories"]

    assert memory["title"] == "Totals are cents"
