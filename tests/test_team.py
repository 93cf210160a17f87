"""What the author and the team see: corrections, repeats, choices and leaks."""

import json
from itertools import permutations

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from memories import lessons
from memories.models import Memory
from tests.machine import archive_line, claude_lines

LESSON = "Integration tests need TZ=UTC or the invoice date tests fail"
SECRET = "the vault combination is zanzibar"


def pull(pilot, shop, *lines, author="other@example.com", day="2026-08-10"):
    pilot.commit(shop, {f".pilot/memories/{author}/{day}.jsonl": "".join(lines)})


def records(shop):
    paths = sorted(shop.glob(".pilot/memories/dev@example.com/*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def send(pilot, shop):
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)


def for_the_team(shop):
    """What the lines alone leave current."""
    every = [json.loads(line) for path in shop.glob(".pilot/memories/*/*") for line in path.read_text().splitlines()]
    retired = {uid for record in every for uid in record.get("supersedes", [record.get("retracts")])}
    return sorted(record["title"] for record in every if "title" in record and record["uid"] not in retired)


@pytest.fixture
def sent(pilot, shop):
    memory = pilot.save(shop, "The queue is SQLite")
    send(pilot, shop)
    return memory


def test_making_a_memory_personal_takes_it_back_and_keeps_it_for_its_author(pilot, shop, sent):
    pilot.cli("share", "personal", sent["id"])
    send(pilot, shop)
    assert for_the_team(shop) == [] and pilot.titles(shop) == ["The queue is SQLite"]


def test_a_personal_memory_can_be_shared_again(pilot, shop, sent):
    for is_shared in (False, True):
        pilot.ok("PUT", f"/memories/{sent['id']}/sharing", {"shared": is_shared})
        send(pilot, shop)
    assert for_the_team(shop) == pilot.titles(shop) == ["The queue is SQLite"]


def test_a_line_that_is_made_personal_before_its_commit_never_travels(pilot, shop):
    memory = pilot.save(shop, "My address")
    pilot.cli("share", "on", "--project", shop)
    pilot.cli("share", "personal", memory["id"])
    send(pilot, shop)
    assert records(shop) == []


def test_a_personal_correction_takes_the_original_back(pilot, shop, sent):
    pilot.save(shop, "The queue is on my laptop", supersedes=[sent["id"]], personal=True)
    send(pilot, shop)
    assert for_the_team(shop) == [] and "laptop" not in json.dumps(records(shop))


def test_a_personal_correction_of_a_coworkers_memory_leaves_it_to_the_team(pilot, shop):
    pull(pilot, shop, archive_line("theirs"))
    pilot.save(shop, "Not on my laptop", supersedes=["theirs"], personal=True)
    send(pilot, shop)
    assert for_the_team(shop) == ["Lesson theirs"]


def test_a_coworkers_memory_cannot_be_made_personal(pilot, shop):
    pull(pilot, shop, archive_line("theirs"))
    with pytest.raises(CommandError, match="only they can"):
        pilot.cli("share", "personal", pilot.search(shop, "")[0]["id"])


def test_forgetting_a_correction_that_never_went_takes_the_original_back(pilot, shop, sent):
    pilot.cli("forget", pilot.save(shop, "The queue is Redis", supersedes=[sent["id"]])["id"])
    send(pilot, shop)
    assert for_the_team(shop) == pilot.titles(shop) == []


def test_a_superseded_version_can_be_restored_once(pilot, shop, sent):
    pilot.save(shop, "The queue is Redis", supersedes=[sent["id"]])
    send(pilot, shop)
    first, second = (pilot.ok("POST", f"/memories/{sent['id']}/restore")["id"] for _ in range(2))
    send(pilot, shop)
    assert first == second and for_the_team(shop) == pilot.titles(shop) == ["The queue is SQLite"]


def test_undoing_a_forget_keeps_the_author_date_and_agent(pilot, shop):
    pull(pilot, shop, archive_line("theirs", agent="codex", rule=True))
    [old] = pilot.search(shop, "")
    pilot.cli("forget", old["id"])
    send(pilot, shop)
    pilot.browser().post(f"/memories/{old['id']}/undo/")
    send(pilot, shop)
    [new], [line] = pilot.search(shop, ""), [record for record in records(shop) if "title" in record]
    kept = ("author", "created_at", "agent", "origin")
    assert [new[name] for name in kept] == [old[name] for name in kept]
    assert (line["author"], line["createdAt"], line["agent"]) == (old["author"], old["created_at"], "codex")
    assert "standing rules" not in pilot.context(shop)


@pytest.mark.parametrize("order", list(permutations("abc"))[::2])
def test_a_cycle_of_corrections_leaves_the_same_one_in_any_order(pilot, shop, order):
    for day, uid in enumerate(order, 1):
        pull(pilot, shop, archive_line(uid, supersedes=[{"a": "b", "b": "c", "c": "a"}[uid]]), day=f"2026-08-0{day}")
        titles = pilot.titles(shop)
    assert titles == ["Lesson c"]


def test_a_correction_of_any_member_retires_a_cycle(pilot, shop):
    pull(pilot, shop, archive_line("a", supersedes=["b"]), archive_line("b", supersedes=["a"]))
    pilot.save(shop, "Settled", supersedes=["a"])
    assert pilot.titles(shop) == ["Settled"]


@pytest.fixture
def rivals(pilot, shop):
    title = "Failed deliveries are retried by the queue"
    corrections = [
        archive_line(uid, title, narrative=f"That happens in the {uid}.", supersedes=["old"])
        for uid in ("worker", "view")
    ]
    pull(pilot, shop, archive_line("old", title), *corrections)
    return [row["id"] for row in pilot.search(shop, "retried")]


def test_two_corrections_of_one_memory_are_shown_to_disagree(pilot, shop, rivals):
    first, second = rivals
    assert f"disagrees with #{second}" in pilot.tool(shop, "get_observations", ids=[first])
    assert "disagrees with" in pilot.context(shop, prompt="Are failed deliveries retried by the queue?")


@pytest.mark.parametrize("way", ["forget", "supersede both", "Console"])
def test_a_disagreement_can_be_settled(pilot, shop, rivals, way):
    match way:
        case "forget":
            pilot.cli("forget", rivals[0])
        case "supersede both":
            pilot.save(shop, "Deliveries are retried in both", supersedes=rivals)
        case "Console":
            pilot.browser().post(f"/memories/{rivals[0]}/settle/")
    assert [row["disagrees_with"] for row in pilot.search(shop, "retried")] == [[]]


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
    assert len(first["also_by"]) == 19 and len(others) == 2


def test_it_is_one_hint(pilot, shop, crowd):
    assert pilot.context(shop, prompt=LESSON).lower().count("tz=utc") == 1


def test_it_is_one_row_in_the_console(pilot, shop, crowd):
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


def test_a_dry_run_lists_what_would_go_and_changes_nothing(pilot, shop):
    pilot.save(shop, "For the team")
    pilot.save(shop, "For me", personal=True)
    said = pilot.cli("share", "on", "--dry-run", "--project", shop)
    assert "For the team" in said and "For me" not in said and not (shop / ".pilot").exists()


def test_the_console_lists_what_would_go_and_makes_one_personal(pilot, shop):
    memory, browser = pilot.save(shop, "For the team"), pilot.browser()
    assert "For the team" in browser.get("/sharing/").text
    page = browser.post(f"/memories/{memory['id']}/sharing/", {"choice": "personal", "from": "list"}, follow=True)
    assert "For the team" not in page.text


@pytest.mark.parametrize("source", ["import_memories", "import_transcripts"])
def test_imported_history_goes_only_when_it_is_asked_for(pilot, shop, source):
    pilot.provider("claude")
    text = archive_line("a", "old", author="") if source == "import_memories" else claude_lines(("user", "LESSON old"))
    pilot.cli(source, pilot.write("old.jsonl", text), "--project", shop)
    pilot.cli("flush")
    send(pilot, shop)
    assert for_the_team(shop) == []
    pilot.cli("share", "add", "--imported", "--project", shop)
    send(pilot, shop)
    assert for_the_team(shop) == ["old"]


def test_the_panel_gives_the_true_reason_and_count(pilot, shop):
    send(pilot, shop)
    pilot.commit(shop, {".gitignore": ".pilot/\n"})
    pilot.save(shop, "One")
    pilot.save(shop, "Two")
    assert "2 waiting:</strong> Git ignores" in pilot.browser().get("/").text


@pytest.mark.parametrize("is_forgotten_first", [False, True])
def test_a_purge_sends_an_erasing_retraction_and_says_what_git_keeps(pilot, shop, sent, is_forgotten_first):
    if is_forgotten_first:
        pilot.cli("forget", sent["id"])
        send(pilot, shop)
    assert "never changes Git's history" in pilot.cli("forget", sent["id"], "--purge")
    send(pilot, shop)
    assert (records(shop)[-1]["retracts"], records(shop)[-1]["erase"]) == (sent["uid"], True)


def test_a_coworkers_copy_is_erased_once_the_retraction_is_on_the_default_branch(pilot, shop):
    pull(pilot, shop, archive_line("leak", SECRET))
    pilot.search(shop, "")
    pilot.git(shop, "checkout", "-b", "pull-request")
    pull(pilot, shop, archive_line("r", retracts="leak", erase=True), day="2026-08-11")
    assert pilot.titles(shop) == [] and pilot.files_holding("zanzibar")
    pilot.git(shop, "checkout", "-B", "main")
    assert pilot.titles(shop, include_inactive=True) == [] and not pilot.files_holding("zanzibar")


def test_a_copy_that_was_restored_here_is_erased_with_its_original(pilot, shop):
    pull(pilot, shop, archive_line("leak", SECRET))
    [row] = pilot.search(shop, "")
    pilot.cli("forget", row["id"])
    pilot.ok("POST", f"/memories/{row['id']}/restore")
    pull(pilot, shop, archive_line("r", retracts="leak", erase=True), day="2026-08-11")
    assert pilot.titles(shop) == [] and not pilot.files_holding("zanzibar")


def test_a_purge_takes_the_copies_with_the_very_same_text(pilot, shop):
    first, _ = pilot.save(shop, SECRET), pilot.save(shop, SECRET)
    pilot.cli("forget", first["id"], "--purge")
    assert not pilot.files_holding("zanzibar")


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


def test_a_dry_run_lists_what_would_be_retracted(pilot, shop):
    pull(pilot, shop, archive_line("theirs"))
    pilot.cli("forget", pilot.search(shop, "")[0]["id"])
    assert "Lesson theirs" in pilot.cli("share", "on", "--dry-run", "--project", shop).partition("It retracts")[2]


def test_show_opens_a_short_uid_in_a_clone_that_is_new_to_pilot(pilot, shop):
    pull(pilot, shop, archive_line("a1b2c3d4" * 4, "Quoted"))
    assert "Quoted" in pilot.cli("show", "a1b2c3d4", "--project", shop)


def test_nobody_elses_line_erases_what_was_made_here(pilot, shop, sent):
    pull(pilot, shop, archive_line("r", retracts=sent["uid"], erase=True))
    assert pilot.titles(shop) == [] and Memory.objects.get(uid=sent["uid"]).title == sent["title"]


@pytest.mark.parametrize("uid", ["a1b2c3d4", "01234567", "12345678", "e1234567"])
def test_a_short_uid_opens_a_memory_that_has_just_been_pulled(pilot, shop, uid):
    pilot.search(shop, "")
    pull(pilot, shop, archive_line(uid + "f" * 24, "Quoted"))
    assert f"uid {uid}" in pilot.tool(shop, "get_observations", ids=[uid])
    assert "Quoted" in pilot.browser().get(f"/memories/{uid}/", follow=True).text
    assert pilot.titles(shop, uid) == ["Quoted"]


@pytest.mark.parametrize("is_inside", [True, False])
@pytest.mark.slow
def test_a_coworker_who_opens_the_console_sees_the_teams_memories(pilot, shop, is_inside):
    pull(pilot, shop, archive_line("theirs"))
    pilot.run("open", "--print", cwd=shop if is_inside else shop.parent)
    assert "Lesson theirs" in pilot.browser().get("/").text
