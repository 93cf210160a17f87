"""Importing claude-mem's prompts as history."""

import sqlite3
from contextlib import closing

import pytest

from capture.models import Evidence, Session
from memories.models import Checkout, Project
from tests.support.machine import claude_lines

JUNE = 1780308000000  # 2026-06-01T10:00:00Z
FIRST = "Make the cart count in cents"
SECOND = "Now round the discount down"


def store(pilot, *prompts, project="shop", key="content_session_id", link=None, platform=None):
    path = pilot.home / "claude-mem.db"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table observations(id, project, type, title)")
        db.execute(f"create table sdk_sessions(id, {key}, project, platform_source, user_prompt, started_at_epoch)")
        db.execute("insert into sdk_sessions values (7, 's1', ?, ?, ?, ?)", [project, platform, FIRST, JUNE])
        if prompts:
            db.execute(f"create table user_prompts(id, {link or key}, prompt_text, created_at_epoch)")
            session = 7 if link else "s1"
            for minute, text in enumerate(prompts):
                row = (minute, session, text, JUNE + minute * 60_000)
                db.execute("insert into user_prompts values (?, ?, ?, ?)", row)
    return path


def import_store(pilot, shop, *prompts, **options):
    return pilot.json("import_memories", store(pilot, *prompts, **options), "--project", shop)


def import_transcript(pilot, shop):
    lines = claude_lines(("user", FIRST), ("agent", "Done."), ("user", SECOND), cwd=shop)
    pilot.cli("import_transcripts", pilot.write("s1.jsonl", lines), "--history-only")


def kept():
    return list(Evidence.objects.filter(kind="prompt").order_by("at", "pk").values_list("text", flat=True))


@pytest.mark.parametrize("columns", [{}, {"key": "claude_session_id"}, {"link": "session_db_id"}])
def test_prompts_become_a_session_with_its_times(pilot, shop, columns):
    assert import_store(pilot, shop, FIRST, SECOND, **columns)["prompts"] == 2
    [session] = pilot.sessions(shop)
    assert (session["agent"], session["session"], session["goal"]) == ("claude", "s1", FIRST)
    assert (session["started_at"], session["ended_at"]) == ("2026-06-01T10:00:00.000Z", "2026-06-01T10:01:00.000Z")


def test_prompts_are_searchable(pilot, shop):
    import_store(pilot, shop, FIRST, SECOND)
    assert SECOND in pilot.titles(shop, "discount", scope="history")


def test_the_oldest_stores_give_a_sessions_first_prompt(pilot, shop):
    import_store(pilot, shop, platform="codex")
    assert kept() == [FIRST]
    assert Session.objects.get().agent == "codex"


def test_no_provider_is_asked(pilot, shop):
    pilot.provider("claude")
    import_store(pilot, shop, FIRST, SECOND)
    pilot.cli("flush")
    assert pilot.status()["pending_evidence"] == 0
    assert not pilot.requests()


def test_only_what_the_user_typed_in_the_open_is_kept(pilot, shop):
    noise = ["<private>zloty</private>", "<task-notification>done", "/clear", "[media prompt]", None]
    import_store(pilot, shop, *noise, "Run PGPASSWORD=hunter2hunter2 psql", "Pay me <private>in zloty")
    assert len(kept()) == 2
    assert not pilot.files_holding("hunter2")
    assert not pilot.files_holding("zloty")


def test_a_second_import_adds_only_what_is_new(pilot, shop):
    import_store(pilot, shop, "yes", FIRST)
    assert import_store(pilot, shop, "yes", FIRST, "yes")["prompts"] == 1
    assert kept() == ["yes", FIRST, "yes"]


def test_a_session_whose_transcript_was_read_is_not_doubled(pilot, shop):
    import_transcript(pilot, shop)
    import_store(pilot, shop, FIRST, SECOND)
    assert kept() == [FIRST, SECOND]


def test_a_transcript_that_is_read_later_takes_the_place_of_its_prompts(pilot, shop):
    import_store(pilot, shop, FIRST, SECOND, "Only the store has this")
    import_transcript(pilot, shop)
    import_store(pilot, shop, FIRST, SECOND)
    assert sorted(kept()) == [FIRST, SECOND, "Only the store has this"]
    assert len(pilot.sessions(shop)) == 1


def test_a_transcript_does_not_bring_back_a_prompt_that_was_erased(pilot, shop):
    import_store(pilot, shop, FIRST, SECOND)
    pilot.cli("forget", Evidence.objects.get(text=SECOND))
    import_transcript(pilot, shop)
    assert kept() == [FIRST]


def test_an_erased_prompt_stays_erased(pilot, shop):
    import_store(pilot, shop, FIRST, SECOND)
    pilot.cli("forget", Evidence.objects.get(text=SECOND))
    import_store(pilot, shop, FIRST, SECOND)
    assert kept() == [FIRST]


def test_an_erased_session_stays_erased(pilot, shop):
    import_store(pilot, shop, FIRST)
    pilot.cli("forget", Session.objects.get().label)
    import_store(pilot, shop, FIRST, SECOND)
    assert kept() == []


def test_an_excluded_projects_prompts_stay_out(pilot, shop):
    pilot.cli("disconnect", "--project", shop)
    assert pilot.json("import_memories", store(pilot, FIRST))["kept_out"] == ["shop"]
    assert not Session.objects.exists()


def test_prompts_follow_their_sessions_observations(pilot, shop):
    pilot.context(shop)
    path = store(pilot, FIRST, project="frontend")
    with closing(sqlite3.connect(path)) as db, db:
        for table in ("sdk_sessions", "observations"):
            db.execute(f"alter table {table} add memory_session_id default 'm1'")
        db.execute(f"alter table observations add files_read default '{shop}/frontend/app.js'")
        db.execute("insert into observations (id, project, type, title) values (1, 'frontend', 'bugfix', 'Cents')")
    pilot.cli("import_memories", path)
    assert [row["goal"] for row in pilot.sessions(shop)] == [FIRST]


def test_a_waiting_projects_memories_open_for_their_user_and_not_for_another_projects_agent(pilot):
    path = store(pilot, FIRST)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("insert into observations values (1, 'shop', 'bugfix', 'Cents')")
    pilot.cli("import_memories", path)
    assert pilot.api("GET", "/memories/1", cwd=pilot.repository("blog")).status_code == 404
    assert "Cents" in pilot.cli("show", "1")


def test_prompts_wait_for_their_checkout(pilot):
    assert pilot.json("import_memories", store(pilot, FIRST))["unplaced"] == ["shop"]
    assert FIRST in pilot.cli("show", Session.objects.get().label)
    shop = pilot.repository()
    pilot.context(shop)
    [session] = pilot.sessions(shop)
    assert (session["goal"], session["checkout"]) == (FIRST, str(shop))
    assert (Project.objects.count(), Checkout.objects.count()) == (1, 1)


def test_a_backup_of_waiting_prompts_does_not_double_them_once_they_are_placed(pilot, tmp_path):
    pilot.cli("import_memories", store(pilot, FIRST))
    pilot.cli("backup", tmp_path / "waiting.zip")
    shop = pilot.repository()
    pilot.context(shop)
    pilot.cli("restore", tmp_path / "waiting.zip")
    [session] = pilot.sessions(shop)
    assert (session["goal"], session["checkout"]) == (FIRST, str(shop))
    assert (kept(), Checkout.objects.count()) == ([FIRST], 1)
