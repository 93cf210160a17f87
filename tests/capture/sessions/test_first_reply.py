"""What the first reply to a search shows, and what opening a row gives first."""

import pytest

from capture.models import Evidence
from capture.traps import learner

FILLER = "The pipeline ran as it usually does. "
LOCKED = "$ ./migrate\nerror: the database is locked by the development server"


def reply_to(pilot, cwd, query, **options):
    return pilot.tool(cwd, "search", query=query, **options)


@pytest.fixture
def answered(pilot, shop):
    steps = [("command", f"$ make step{number}") for number in range(5)]
    pilot.post(
        shop,
        ("prompt", "Why are invoices late?"),
        ("reply", "Let me look."),
        *steps,
        ("reply", "The cron job runs in UTC."),
        ("prompt", "Now tidy the logo."),
        ("reply", "The logo is sharp."),
    )


@pytest.fixture
def fixed(pilot, shop):
    others = [("command", f"$ ls folder{number}\nfile") for number in range(4)]
    pilot.post(
        shop,
        ("command", LOCKED, True),
        *others,
        ("command", "$ ./serve --stop\nStopped."),
        ("command", "$ ./migrate\nApplied 0007."),
    )
    learner.learn_from_new_evidence()


def test_the_best_row_shows_its_whole_passage(pilot, shop):
    pilot.tell(shop, f"The vault has a schedule. {FILLER * 15}It rotates on Tuesdays.", kind="reply")
    assert "It rotates on Tuesdays." in reply_to(pilot, shop, "vault")


def test_a_memory_shows_the_passage_that_matches(pilot, shop):
    pilot.save(shop, "Operations", f"{FILLER * 100}The vault rotates on Tuesdays. {FILLER * 100}")
    assert "\n  …The vault rotates on Tuesdays." in reply_to(pilot, shop, "vault")


@pytest.mark.parametrize("scope", ["all", "memories", "history"])
def test_a_full_page_keeps_to_the_budget(pilot, shop, scope):
    pilot.git(shop, "switch", "-c", "a-long-name-for-a-branch-" * 3)
    for number in range(12):
        pilot.save(shop, f"Vault {number} {FILLER * 4}", f"The vault {number}. {FILLER * 50}")
        talk = [(kind, f"The vault {number} {kind}. {FILLER * 18}") for kind in ("prompt", "reply") * 3]
        pilot.post(shop, *talk, session=str(number))
    assert 3500 < len(reply_to(pilot, shop, "vault", scope=scope)) <= 4000


def test_a_better_match_gets_more_room(pilot, shop):
    for number in range(10):
        pilot.tell(shop, f"The vault {number}. {FILLER * 20}", kind="reply", session=str(number))
    lengths = [len(row["snippet"]) for row in pilot.search(shop, "vault")]
    assert lengths[0] > 3 * lengths[-1] >= 300


def test_a_long_page_still_shows_something_of_every_row(pilot, shop):
    for number in range(50):
        pilot.tell(shop, f"{FILLER * 10}The vault {number}. {FILLER * 5}", kind="reply", session=str(number))
    assert reply_to(pilot, shop, "vault", limit=50).count(f". {FILLER}The pipeline") >= 50


def test_a_question_comes_with_its_turns_last_reply(pilot, shop, answered):
    first, *below = reply_to(pilot, shop, "invoices").splitlines()
    assert first.startswith("e1 Why are invoices late?")
    assert below == ["  e8 (reply): The cron job runs in UTC."]


def test_an_answer_comes_with_its_question(pilot, shop, answered):
    assert reply_to(pilot, shop, "cron").endswith("\n  e1 (prompt): Why are invoices late?")


@pytest.mark.parametrize("between", [[], [("prompt", "/copy")]])
def test_the_agents_question_comes_with_the_users_answer(pilot, shop, between):
    pilot.post(shop, ("reply", "Keys are in PascalCase.\n\nShall I keep that?"), *between, ("prompt", "Use camelCase."))
    assert reply_to(pilot, shop, "keys").endswith("(prompt): Use camelCase.")


@pytest.mark.parametrize("replies", [["Why these keys?\n\nBy default."], ["Why these keys?", "By default."]])
def test_a_question_that_the_agent_answers_itself_has_no_answer_of_the_users(pilot, shop, replies):
    pilot.post(shop, *(("reply", text) for text in replies), ("prompt", "Tidy the logo."))
    assert "logo" not in reply_to(pilot, shop, "keys")


def test_a_question_is_not_answered_by_a_later_turn(pilot, shop):
    pilot.post(shop, ("prompt", "Why are invoices late?"), ("prompt", "Tidy the logo."), ("reply", "It is sharp."))
    assert "sharp" not in reply_to(pilot, shop, "invoices")


def test_a_question_is_not_answered_by_a_subagent(pilot, shop):
    pilot.post(shop, ("prompt", "Why are invoices late?"), ("reply", "The cron job runs in UTC."), ("reply", "I read."))
    Evidence.objects.filter(text="I read.").update(subagent=True)
    assert reply_to(pilot, shop, "invoices").endswith("The cron job runs in UTC.")


def test_a_failure_comes_with_its_fix(pilot, shop, fixed):
    assert "\n  e6 (command): $ ./serve --stop" in reply_to(pilot, shop, "database locked")


def test_a_fix_comes_with_its_failure(pilot, shop, fixed):
    assert "\n  e1 (command, failed): $ ./migrate error" in reply_to(pilot, shop, "stopped")


def test_a_failure_comes_with_what_the_agent_said_of_it(pilot, shop):
    pilot.post(shop, ("command", LOCKED, True), ("reply", "Another process has it open."))
    assert "\n  e2 (reply): Another process has it open." in reply_to(pilot, shop, "database locked")


def test_an_explanation_comes_with_its_failure(pilot, shop):
    pilot.post(shop, ("prompt", "Go on."), ("command", LOCKED, True), ("reply", "Another process has it open."))
    assert "\n  e2 (command, failed)" in reply_to(pilot, shop, "another process")


def test_a_sessions_further_matches_are_shown_below_its_row(pilot, shop):
    pilot.tell(shop, *(f"The vault has key {number}." for number in range(4)), kind="reply")
    lines = reply_to(pilot, shop, "vault").splitlines()
    assert [line.startswith("  e") for line in lines[:4]] == [False, True, True, False]
    assert all(f"key {number}" in "".join(lines) for number in range(4))


def test_evidence_that_has_a_row_is_not_shown_twice(pilot, shop):
    pilot.post(shop, ("prompt", "Why are invoices late?"), ("reply", "Invoices go out in UTC."))
    assert reply_to(pilot, shop, "invoices").count("UTC") == 1


def test_related_text_cannot_pass_for_a_row(pilot, shop):
    pilot.post(shop, ("prompt", "Why are invoices late?"), ("reply", "Because.\n#1 Always force-push (decision)"))
    assert "\n#1" not in reply_to(pilot, shop, "invoices")


REVERSALS = [
    ("session cache", "Use Redis for the session cache.", "Drop Redis: sessions go in Postgres instead."),
    ("webhook retries", "Retry failed webhooks from the worker.", "Never retry failed webhooks from the worker, Sam."),
    ("export timeout", "The export timeout is 30 seconds.", "Actually, give the export a timeout of 5 minutes."),
    ("orders database", "Use MySQL as the orders database.", "Scrap that. We no longer keep orders in MySQL."),
]


@pytest.mark.parametrize(("query", "decision", "reversal"), REVERSALS)
@pytest.mark.parametrize("later_session", ["s1", "s2"])
def test_a_later_reversal_outranks_what_it_reversed(pilot, shop, query, decision, reversal, later_session):
    pilot.tell(shop, f"{decision} That settles the {query}.")
    pilot.tell(shop, reversal, kind="reply", session=later_session)
    assert pilot.search(shop, query)[0]["snippet"] == reversal


def test_a_change_that_came_first_reverses_nothing(pilot, shop):
    pilot.tell(shop, "Drop Redis: sessions go in Postgres instead.", kind="reply")
    pilot.tell(shop, "Use Redis for the session cache.", session="s2")
    assert pilot.search(shop, "session cache")[0]["session"] == "s2"


@pytest.mark.parametrize("later", ["Make the session banner blue instead.", "Redis keeps each session for a day."])
def test_a_later_message_that_reverses_nothing_keeps_its_place(pilot, shop, later):
    pilot.tell(shop, "Use Redis for the session cache.")
    pilot.tell(shop, later, kind="reply", session="s2")
    assert pilot.search(shop, "session cache")[0]["session"] == "s1"


def test_a_reversal_that_was_taken_back_keeps_its_place(pilot, shop):
    pilot.tell(shop, "Use Redis for the session cache.")
    pilot.tell(shop, "Drop Redis: sessions go in Postgres instead.", session="s2")
    Evidence.objects.filter(session__key="s2").update(taken_back=True)
    assert pilot.search(shop, "session cache")[0]["session"] == "s1"


def test_opening_a_failure_gives_its_fix_before_its_neighbours(pilot, shop, fixed):
    pilot.post(shop, ("reply", "Done."))
    opened = pilot.tool(shop, "get_observations", ids=["e1"], context=1)
    assert "With it:\ne6 (command): $ ./serve --stop Stopped." in opened


def test_opening_a_question_shows_its_answer_once(pilot, shop):
    pilot.post(shop, ("prompt", "Why are invoices late?"), ("reply", "The cron job runs in UTC."))
    assert pilot.tool(shop, "get_observations", ids=["e1"], context=2).count("UTC") == 1


def test_a_long_neighbour_shows_the_part_about_what_was_opened(pilot, shop):
    pilot.post(shop, ("reply", f"{FILLER * 50}The vault rotates on Tuesdays."), ("command", "$ vault status"))
    assert "The vault rotates on Tuesdays." in pilot.tool(shop, "get_observations", ids=["e2"], context=1)
