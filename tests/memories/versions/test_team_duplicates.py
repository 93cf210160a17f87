"""Copies of one memory, as when several people learn the same thing, are shown and changed as one."""

import pytest

from memories.models import Memory
from memories.versions import duplicates
from tests.support.machine import archive_line
from tests.support.team import LESSON, for_the_team, pull, records, send


@pytest.fixture
def crowd(pilot, shop):
    wordings = [LESSON, f"{LESSON}!", f"The {LESSON.lower()}."]
    copies = [
        archive_line(f"same{n}", wordings[n % 3], narrative=f"Seen {' ' * n}today.", author=f"p{n}@example.com")
        for n in range(20)
    ]
    others = ["Invoice tests also fail when the locale is de_DE", "Integration tests need the docker database"]
    pull(pilot, shop, *copies, *(archive_line(f"other{n}", title) for n, title in enumerate(others)))


def test_twenty_coworkers_copies_are_one_row_that_names_them(pilot, shop, crowd):
    first, *others = pilot.search(shop, "integration tests need UTC or invoice date tests fail")
    assert len(first["also_by"]) == 19
    assert len(others) == 2


def test_twenty_coworkers_copies_are_one_hint(pilot, shop, crowd):
    assert pilot.context(shop, prompt=LESSON).lower().count("tz=utc") == 1


def test_twenty_coworkers_copies_are_one_row_in_the_console(pilot, shop, crowd):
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
def test_a_copy_that_arrives_late_is_retired_if_it_was_learned_before(pilot, shop, learned_at, is_retired):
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
        (("Database backups run nightly", ""), ("Staging database backups run nightly", "")),
        ((LESSON, "The mail job loses its connection."), (LESSON, "Thumbnails run out of memory.")),
        ((LESSON, "It holds for the database."), (LESSON, "It holds for the staging database.")),
        ((LESSON, "Pass -r to the copy step."), (LESSON, "Pass -R to the copy step.")),
        ((LESSON, ""), (LESSON, "Only on the build machines.")),
        ((LESSON, "Use pnpm."), (LESSON, "Use yarn.")),
        (("Webhook policy", "Retry in the worker."), ("Webhook policy", "Retry in the view.")),
        ((LESSON, "It takes 3 runs."), (LESSON, "It takes 4 runs.")),
        ((LESSON, "Set it in the shell."), (LESSON, "Do not set it in the shell.")),
    ],
)
def test_memories_with_other_words_are_not_copies(one, other):
    first, second = (Memory(title=title, narrative=narrative) for title, narrative in (one, other))
    assert not duplicates.is_copy(first, second)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("The billing service calls the ledger service", ""), ("The ledger service calls the billing service", "")),
        ((LESSON, "Pass -r to the copy step."), (LESSON, "Pass -R to the copy step.")),
        ((LESSON, ""), (LESSON, "Only on the build machines.")),
    ],
)
def test_forgetting_a_memory_leaves_one_with_the_same_title_hash_and_other_words(pilot, shop, one, other):
    first, second = (pilot.save(shop, title, narrative) for title, narrative in (one, other))
    assert len(pilot.search(shop, "")) == 2
    pilot.cli("forget", first["id"])
    assert [row["id"] for row in pilot.search(shop, "")] == [second["id"]]


def test_forgetting_a_row_says_how_many_copies_went(pilot, shop, crowd):
    assert "19 copies" in pilot.cli("forget", pilot.search(shop, LESSON)[0]["id"])


@pytest.mark.parametrize("way", ["correct", "forget"])
def test_an_undo_brings_back_every_copy(pilot, shop, crowd, way):
    row = pilot.search(shop, LESSON)[0]
    if way == "correct":
        pilot.save(shop, "The zone is set in conftest", supersedes=[row["id"]])
    else:
        pilot.cli("forget", row["id"])
    for _ in range(2):
        pilot.api("POST", f"/memories/{row['id']}/restore")
    first = pilot.search(shop, LESSON)[0]
    assert {first["author"], *first["also_by"]} == {f"p{n}@example.com" for n in range(20)}
    assert Memory.objects.filter(status="active").count() == 22


def test_an_undo_leaves_a_copy_that_was_forgotten_on_its_own(pilot, shop):
    pilot.cli("forget", pilot.save(shop, LESSON)["id"])
    second = pilot.save(shop, LESSON)
    pilot.cli("forget", second["id"])
    pilot.api("POST", f"/memories/{second['id']}/restore")
    assert Memory.objects.filter(status="active").count() == 1


def test_forgetting_a_personal_note_leaves_the_teams_copy_of_it(pilot, shop):
    pull(pilot, shop, archive_line("theirs", LESSON))
    pilot.search(shop, "")
    pilot.cli("forget", pilot.save(shop, LESSON, personal=True)["id"])
    assert pilot.titles(shop) == [LESSON]


def test_making_a_row_personal_covers_ones_own_copies(pilot, shop):
    first, _ = pilot.save(shop, LESSON), pilot.save(shop, LESSON)
    pilot.cli("share", "personal", first["id"])
    send(pilot, shop)
    assert records(shop) == []


def test_a_correction_inherits_from_every_copy(pilot, shop):
    pilot.save(shop, LESSON, rule=True, errors=["error: no zone"], files=["cart.py"])
    correction = pilot.save(shop, "The zone is set in conftest", supersedes=[pilot.save(shop, LESSON)["id"]])
    stored = Memory.objects.get(pk=correction["id"])
    assert (stored.rule, stored.errors, stored.files) == (True, ["error: no zone"], ["cart.py"])
