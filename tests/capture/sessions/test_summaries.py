"""A session's title, outcome and open items, with no provider and with one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.sessions import records, summaries
from capture.synthesis import findings
from capture.synthesis.answers import Answer
from tests.support.findings import FINDING, pending_call
from tests.support.machine import claude_lines, codex_lines
from tests.support.sessions import LIMIT

SUMMARY = {"title": "Partial refunds", "outcome": "The zebra table works.", "open_items": ["Write the email"]}
TURN = [("user", "Let customers get part of an order back"), ("agent", "The table is done.")]


def ai_title(title):
    return {"type": "ai-title", "aiTitle": title}


@pytest.fixture
def title(pilot, shop, capture):
    def of(*steps):
        capture(pilot.write("s1.jsonl", claude_lines(*steps)))
        return pilot.sessions(shop)[0]["title"]

    return of


@pytest.fixture
def summarised(pilot, project):
    pilot.provider("claude", session=SUMMARY)
    project.post(("prompt", "Let customers get part of an order back"), ("reply", "The table is done."))
    project.flush()


def summary_of(pilot, folder):
    row = pilot.sessions(folder)[0]
    return {name: row[name] for name in SUMMARY}


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        (["Implement the following plan:\n\n# Plan: Partial refunds\n\nAdd the table."], "Partial refunds"),
        (["Implement the following plan:\n\n# Plan\n\n## Context\n\nRefunds are whole."], "Refunds are whole."),
        (["/fix-issue refunds are doubled"], "refunds are doubled"),
        (["hi", "/init", "Why are refunds doubled?"], "Why are refunds doubled?"),
        (['{"level": "error",\n "code": 7}\n\nWhy does this come up?'], "Why does this come up?"),
        (['[{"id": 1}, {"id": 2}]'], "The table is done."),
        (["```\nTraceback\n```\n[Image #1] Fix this crash"], "Fix this crash"),
        (['Why does {"a": 1} break <button>?'], 'Why does {"a": 1} break <button>?'),
        (["{'level': 'error'}"], "The table is done."),
        (["/review"], "The table is done."),
        (["返金を一部だけにできるようにして"], "返金を一部だけにできるようにして"),
    ],
)
def test_with_no_provider_the_title_is_the_first_real_request(title, prompts, expected):
    assert title(*(("user", prompt) for prompt in prompts), ("agent", "The table is done.")) == expected


def test_a_template_that_opens_every_session_is_not_their_title(pilot, project):
    for task in ("Fix the cart", "Fix the taxes", "Fix the ledger"):
        project.tell(f"You are a careful engineer who works on our shop.\n{task}", session=task)

    assert [row["title"] for row in pilot.sessions(project.folder)] == [
        "Fix the ledger",
        "Fix the taxes",
        "Fix the cart",
    ]


def test_a_review_that_is_json_is_titled_by_its_sentence(pilot, project):
    project.tell(json.dumps({"findings": [], "explanation": "The patch breaks refunds."}), kind="reply")

    assert pilot.sessions(project.folder)[0]["title"] == "The patch breaks refunds."


@given(st.text('{}[]"#`<>/:\n a語', max_size=200))
def test_any_text_gives_a_short_title_on_one_line(text):
    title = summaries.title_from(text)

    assert len(title) <= summaries.TITLE_CHARS
    assert "\n" not in title
    assert not title.startswith('{"')


def test_the_agents_own_title_comes_first(title):
    assert title(*TURN, ai_title("Partial refunds")) == "Partial refunds"


def test_the_name_that_the_user_gave_outranks_it(title):
    assert title(*TURN, {"type": "custom-title", "customTitle": "refunds"}, ai_title("Partial")) == "refunds"


def test_codex_has_its_titles_in_an_index(pilot, shop, capture):
    names = [
        {"id": "t1", "thread_name": "Old"},
        {"id": "t1", "thread_name": "Refunds"},
        {"id": "t2", "thread_name": "X"},
    ]
    pilot.write(".codex/session_index.jsonl", "".join(json.dumps(name) + "\n" for name in names))

    capture(pilot.write(".codex/sessions/2026/12/20/rollout-t1.jsonl", codex_lines(*TURN)), "codex", "t1")

    assert pilot.sessions(shop)[0]["title"] == "Refunds"


@pytest.mark.parametrize(
    "prompt", ["<private>Plan the layoffs</private>", "Fix this <private>for the layoffs</private>"]
)
def test_the_agents_title_is_not_kept_if_it_may_repeat_private_text(pilot, title, prompt):
    title(("user", prompt), ("agent", "Done."), ai_title("Layoffs plan"), *TURN)

    assert pilot.files_holding("Layoffs") == []


def test_the_agents_title_does_not_return_after_an_erasure(pilot, title):
    steps = [*TURN, ai_title("Zebra refunds")]
    title(*steps)
    pilot.cli("forget", "e1")

    assert "Zebra" not in title(*steps, ("user", "Now the email"), ai_title("Zebra refunds"))


def test_with_no_provider_the_last_reply_is_the_outcome_and_an_unfinished_request_is_open(pilot, shop, title):
    title(*TURN, ("user", "Now write the email"), LIMIT)

    summary = summary_of(pilot, shop)

    assert summary["outcome"] == "The table is done."
    assert summary["open_items"] == ["Not finished: Now write the email"]


def test_the_provider_improves_all_three_in_the_same_call(pilot, project, summarised):
    assert summary_of(pilot, project.folder) == SUMMARY
    assert len(pilot.requests()) == 1


def test_the_next_request_has_the_summary_so_far(pilot, project, summarised):
    project.flush("Now write the email to the customer")

    assert "| The zebra table works.\n| Open: Write the email\n" in pilot.requests()[-1]["text"]


def test_a_later_reply_that_is_not_distilled_outdates_the_outcome(pilot, project, summarised):
    project.tell("The email is sent.", kind="reply")

    assert summary_of(pilot, project.folder)["outcome"] == "The email is sent."


def test_a_summary_is_redacted(pilot, project):
    secret = "token=abcd1234efgh"
    pilot.provider("claude", session={"title": secret, "outcome": secret, "open_items": [secret]})

    project.flush("Rotate the deployment key")

    assert "REDACTED" in summary_of(pilot, project.folder)["outcome"]
    assert pilot.files_holding("abcd1234efgh") == []


def test_a_bad_summary_does_not_cost_the_findings(pilot, project):
    pilot.provider("claude", findings=[FINDING], session="Refunds")

    project.flush("Totals are a cent short")

    assert project.titles(scope="memories") == [FINDING["title"]]


def test_a_summary_is_searchable(pilot, project, summarised):
    [row] = pilot.search(project.folder, "zebra")

    assert row["session_id"] == "s1"
    assert "The zebra table works." in row["snippet"]


@pytest.mark.parametrize("erased", ["e2", "s1"])
def test_a_summary_is_erased_with_any_of_its_evidence(pilot, project, summarised, erased):
    pilot.search(project.folder, "zebra")

    pilot.cli("forget", erased)

    assert pilot.files_holding("zebra") == []


def test_a_summary_does_not_return_from_a_call_that_was_under_way(pilot, project, summarised):
    project.tell("Now write the email")
    call = pending_call()
    pilot.cli("forget", "e2")

    findings.store_answer(*call, Answer(findings=[], session=SUMMARY))

    assert pilot.files_holding("zebra") == []


def test_a_summary_goes_when_its_turn_is_taken_back(pilot, shop, capture):
    pilot.provider("claude", session=SUMMARY)
    capture(pilot.write("t1.jsonl", codex_lines(*TURN)), "codex", "t1")
    rollback = {"type": "thread_rolled_back", "num_turns": 1}

    capture(pilot.write("t1.jsonl", codex_lines(*TURN, rollback)), "codex", "t1")

    assert len(pilot.requests()) == 1
    assert "zebra" not in summary_of(pilot, shop)["outcome"]


def test_a_handoff_has_the_title_and_what_is_open(pilot, shop, title):
    pilot.provider("claude", session=SUMMARY)
    title(*TURN, LIMIT)

    assert 'Its goal was "Partial refunds". Left open: "Write the email".' in pilot.context(shop)


@pytest.fixture
def days(project):
    for day in (1, 2, 3):
        project.post(("prompt", f"Work of day {day}"), session=f"d{day}", at=f"2026-03-0{day}T12:00:00Z")


def test_sessions_take_a_range_of_days(pilot, project, days):
    listed = pilot.json("sessions", "--since", "2026-03-02", "--until", "2026-03-02", "--project", project.folder)

    assert [row["title"] for row in listed["results"]] == ["Work of day 2"]


def test_a_session_counts_on_each_day_that_it_spans(pilot, project, days):
    project.post(("reply", "Done at last"), session="d1", at="2026-03-05T12:00:00Z")

    assert [row["session"] for row in pilot.sessions(project.folder, until="2026-03-01")] == ["d1"]


@pytest.mark.parametrize("route", ["/sessions", "/timeline"])
def test_a_bad_day_is_refused_by_name(pilot, project, route):
    response = pilot.api("GET", route, cwd=project.folder, since="last week")

    assert response.status_code == 422
    assert "since: 'last week' is not a date" in response.json()["detail"]


def test_one_timeline_call_tells_a_week_of_ten_sessions_in_4000_characters(pilot, project, days):
    wordy = {"title": "Title " * 30, "outcome": "Outcome " * 90, "open_items": ["Pending " * 40] * 5}
    pilot.provider("claude", session=wordy)
    for number in range(10):
        project.post(("prompt", f"Task {number}"), session=f"w{number}", at="2026-03-09T12:00:00Z")
    project.flush()

    text = pilot.tool(project.folder, "timeline", since="2026-03-08")

    assert text.count("\n  Outcome ") == text.count("\n  Open: Pending") == 10
    assert len(text) <= 4000


def test_the_timeline_says_when_those_days_have_more_sessions(pilot, project):
    for number in range(records.DEFAULT_LIMIT + 1):
        project.post(("prompt", f"Task {number}"), session=f"w{number}", at="2026-03-09T12:00:00Z")

    assert "Those days have more sessions." in pilot.tool(project.folder, "timeline", since="2026-03-08")


def test_a_fork_does_not_take_its_parents_title(pilot, shop, capture, title):
    title(*TURN)
    copied = claude_lines(*TURN, ai_title("Zebra refunds"), ("user", "Now the email"), sessionId="s2")

    capture(pilot.write("s2.jsonl", copied), session="s2")

    assert pilot.sessions(shop)[0]["title"] == "Now the email"
