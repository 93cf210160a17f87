"""One lesson that several people have learned is one row."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories import lessons
from tests.machine import archive_line
from tests.teamwork import (
    LESSON,
    for_the_team,
    pull,
    records,
    send,
)


@pytest.fixture
def crowd(pilot, shop):
    wordings = [LESSON, f"{LESSON} locally", f"The {LESSON.lower()}."]
    copies = [
        archive_line(f"same{n}", wordings[n % 3], narrative=f"Seen {'again ' * n}today.", author=f"p{n}@example.com")
        for n in range(20)
    ]
    others = ["Invoice tests also fail when the locale is de_DE", "Integration tests need the docker database"]
    pull(pilot, shop, *copies, *(archive_line(f"other{n}", title) for n, title in enumerate(others)))


def test_twenty_coworkers_lesson_is_one_row_that_names_them(pilot, shop, crowd):
    first, *others = pilot.search(shop, "integration tests need UTC or invoice date tests fail")
    assert len(first["also_by"]) == 19
    assert len(others) == 2


def test_twenty_coworkers_lesson_is_one_hint(pilot, shop, crowd):
    assert pilot.context(shop, prompt=LESSON).lower().count("tz=utc") == 1


def test_twenty_coworkers_lesson_is_one_row_in_the_console(pilot, shop, crowd):
    pilot.search(shop, "")
    assert pilot.browser().get("/").text.lower().count("tz=utc") == 1


@pytest.mark.parametrize("way", ["correct", "forget"])
def test_one_correction_retires_them_all_for_everyone(pilot, shop, crowd, way):
    row = pilot.search(shop, LESSON)[0]
    if way == "correct":
        pilot.save(shop, "The zone is set in conftest", supersedes=[row["id"]])
    else:
        pilot.cli("forget", row["id"])
    send(pilot, shop)
    assert "utc" not in " ".join([*for_the_team(shop), *pilot.titles(shop)]).lower()


@pytest.mark.parametrize(
    ("learned_at", "is_retired"), [("2026-08-01T00:00:00Z", True), ("2026-09-01T00:00:00Z", False)]
)
def test_a_repeat_that_arrives_late_is_retired_if_it_was_learned_before(pilot, shop, learned_at, is_retired):
    first = archive_line("first", LESSON, narrative="")
    pull(pilot, shop, first, archive_line("fix", "The zone is set in conftest", supersedes=["first"]))
    pilot.search(shop, "")
    pull(pilot, shop, archive_line("late", LESSON, narrative="", createdAt=learned_at), author="late@example.com")
    assert (LESSON not in pilot.titles(shop)) == is_retired


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("The export job times out after 30 seconds", ""), ("The export job times out after 60 seconds", "")),
        (("The export job retries three times", ""), ("The export job retries five times", "")),
        (("The export job needs Python >= 3.11", ""), ("The export job needs Python < 3.11", "")),
        (("The nightly export job is idempotent", ""), ("The nightly export job is not idempotent", "")),
        (("The nightly export job does retry", ""), ("The nightly export job doesn't retry", "")),
        (("The nightly export job reads invoices", ""), ("The nightly export job reads payments", "")),
        (("The nightly export job fails", ""), ("The nightly export job fails on Windows", "")),
        (("The billing service calls the ledger service", ""), ("The ledger service calls the billing service", "")),
        (("Run the migration before the deploy", ""), ("Run the migration after the deploy", "")),
        (("The nightly export job is safe to retry", ""), ("The nightly export job is rarely safe to retry", "")),
        (("Jobs moved from Redis to Postgres", ""), ("Jobs moved to Redis from Postgres", "")),
        (("Refunds need the admin and billing roles", ""), ("Refunds need the admin or billing roles", "")),
        ((LESSON, "Wait for 30 seconds or so."), (LESSON, "It settles within 30 minutes.")),
        ((LESSON, "Use pnpm."), (LESSON, "Use yarn.")),
        (("Webhook policy", "Retry in the worker."), ("Webhook policy", "Retry in the view.")),
        ((LESSON, "It takes 3 runs."), (LESSON, "It takes 4 runs.")),
        ((LESSON, "Set it in the shell."), (LESSON, "Do not set it in the shell.")),
    ],
)
def test_a_changed_number_name_or_denial_is_never_a_repeat(pilot, shop, one, other):
    for title, narrative in (one, other):
        pilot.save(shop, title, narrative)
    assert len(pilot.search(shop, "")) == 2


sayings = st.lists(st.sampled_from(["tests", "need", "the", "not", "UTC", "3", "zone", "fail", ".", "Ann"])).map(
    " ".join
)


@given(st.tuples(sayings, sayings), st.tuples(sayings, sayings))
def test_being_a_repeat_goes_both_ways(one, other):
    assert lessons.says_the_same(one, other) == lessons.says_the_same(other, one)


def test_forgetting_a_personal_note_leaves_the_teams_repeat_of_it(pilot, shop):
    pull(pilot, shop, archive_line("theirs", LESSON))
    pilot.search(shop, "")
    pilot.cli("forget", pilot.save(shop, LESSON, personal=True)["id"])
    assert pilot.titles(shop) == [LESSON]


def test_making_a_row_personal_covers_ones_own_repeats(pilot, shop):
    first, _ = pilot.save(shop, LESSON), pilot.save(shop, LESSON)
    pilot.cli("share", "personal", first["id"])
    send(pilot, shop)
    assert records(shop) == []
