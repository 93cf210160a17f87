"""Every kind of data that a release stores still opens. tests/support/release_fixtures.py made the files."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.machine import ROOT, Machine, claude_lines
from tests.support.release_fixtures import LOCKED, NO_PYTHON, REMOTE, SUMMARY

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("releases")]

RELEASES = ("0.2.0", "0.3.0")
DISTILLED, RULE, EVERYWHERE, ABOUT_AN_ERROR, PERSONAL = range(1000001, 1000006)
SUPERSEDED, CORRECTION, RETRACTED, UNMERGED = range(1000006, 1000010)
AGENTS_NOTE, JOINED, FORMER_ID, PURGED, COWORKERS = range(1000010, 1000015)
IMPORTED = 7
MERGED, OTHER_MERGED, MERGE = range(1000015, 1000018)


class Opened(Machine):
    """A machine with the release's data, a running server, and the repository cloned to a new place."""

    def open(self, fixtures, kind):
        self.shop = self.folder / "shop"
        self.git(self.folder, "clone", "--branch", "main", fixtures / "repository.bundle", self.shop)
        self.git(self.shop, "remote", "set-url", "origin", REMOTE)
        if kind == "backup":
            self.run("restore", fixtures / "backup.zip")
        else:
            self.data.mkdir()
            for name in ("history.sqlite3", "erased.jsonl", "kept-out.json"):
                shutil.copy(fixtures / name, self.data)
            shutil.copytree(fixtures / "knowledge", self.data / "knowledge")
        self.run("flush")
        self.run("start")

    def get(self, path, **query):
        status, answer = self.http("GET", path, cwd=self.shop, **query)
        assert status == 200, answer
        return answer

    def hint(self, session, **fields):
        body = {"cwd": self.shop, "agent": "other", "session": session} | fields
        return self.http("POST", "/context", body)[1]["text"]


@pytest.fixture(scope="module", params=RELEASES)
def fixtures(request):
    return ROOT / "tests/releases" / request.param / "final"


@pytest.fixture
def from_0_3(fixtures):
    if fixtures.parent.name == "0.2.0":
        pytest.skip("0.2.0 stored none of this.")


@pytest.fixture(scope="module", params=["database", "backup"])
def opened(request, fixtures, tmp_path_factory):
    machine = Opened(tmp_path_factory.mktemp(request.param))
    try:
        machine.open(fixtures, request.param)
        yield machine
    finally:
        machine.shut_down()


@pytest.fixture
def coworker(pilot, shop, fixtures):
    """A checkout that has the release's archive and concepts, on a machine that has nothing else."""
    shutil.copytree(fixtures / "dot-pilot", shop / ".pilot")
    pilot.commit(shop)
    return shop


def picked(answer, expected):
    return {name: answer[name] for name in expected}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, uid, title, narrative, status, author, created_at FROM memories_memory ORDER BY id",
        "SELECT uid, target, reason, erase FROM memories_retraction ORDER BY uid",
        "SELECT id, session_id, kind, state, at, text FROM capture_evidence ORDER BY id",
        "SELECT id, agent, key, goal FROM capture_session WHERE NOT erased ORDER BY id",
    ],
    ids=["memories", "retractions", "evidence", "sessions"],
)
def test_no_row_is_lost_or_changed(opened, fixtures, query):
    with closing(sqlite3.connect(f"{(fixtures / 'history.sqlite3').as_uri()}?immutable=1", uri=True)) as released:
        assert opened.sql(query) == released.execute(query).fetchall()


@pytest.mark.parametrize(
    ("id", "expected"),
    [
        (RULE, {"rule": True, "freshness": "unchanged"}),
        (EVERYWHERE, {"everywhere": True, "personal": True}),
        (ABOUT_AN_ERROR, {"errors": ["redis.ConnectionError: port 6379 refused"]}),
        (PERSONAL, {"personal": True, "everywhere": False}),
        (SUPERSEDED, {"status": "superseded"}),
        (CORRECTION, {"status": "active", "unmerged": False}),
        (RETRACTED, {"status": "retracted"}),
        (UNMERGED, {"branch": "coupons", "unmerged": True}),
        (AGENTS_NOTE, {"origin": "imported", "personal": True}),
        (FORMER_ID, {"id": JOINED}),
        (COWORKERS, {"origin": "shared", "author": "other@example.com"}),
        (IMPORTED, {"origin": "imported", "title": "An imported observation"}),
        ("e16", {"text": "Found the ledger.", "subagent": True}),
        ("e19", {"text": "Move it to Mongo", "taken_back": True}),
    ],
)
def test_each_kind_of_memory_or_evidence_keeps_its_marks(opened, id, expected):
    assert picked(opened.get(f"/memories/{id}"), expected) == expected


def test_a_memory_leads_to_its_evidence(opened):
    [source] = opened.get(f"/memories/{DISTILLED}")["sources"]
    assert opened.get(f"/memories/{source['id']}")["text"] == "LESSON cents"


def test_the_history_is_searchable(opened):
    rows = opened.get("/search", query="another tool", scope="history")["results"]
    assert rows[0]["title"] == "A prompt from another tool"


def test_a_session_is_still_cut_short(opened):
    expected = {"state": "cut_short", "goal": "Implement partial refunds", "files": ["refunds.py"]}
    assert picked(opened.get("/sessions/s5"), expected) == expected


def test_a_trap_keeps_its_fix(opened):
    assert "python3" in opened.hint("cure", command="python app.py", output=NO_PYTHON)


def test_a_dismissed_trap_stays_silent(opened):
    assert opened.hint("dismissed", command="./migrate", output=LOCKED) == ""


def test_an_erased_session_cannot_be_imported_again(opened):
    lines = claude_lines(("user", "The zebra must be forgotten"), session="erased", cwd=opened.shop)
    opened.run("import_transcripts", opened.write("erased.jsonl", lines), "--history-only", cwd=opened.shop)
    assert opened.sql("SELECT 1 FROM capture_evidence WHERE text LIKE '%zebra%'") == []


def test_a_purged_memory_is_not_read_back_from_the_archive(opened):
    rows = opened.get("/search", query="giraffe leaked", include_inactive=True)["results"]
    assert "giraffe" not in json.dumps(rows)


def test_a_repository_stays_kept_out(opened):
    assert "/tmp/pilot-release/secret" in json.dumps(opened.get("/status")["kept_out"])


def test_a_session_stays_tied_to_its_gateway(opened):
    sessions = opened.sql("SELECT key FROM capture_session WHERE surroundings LIKE '%gateway.example.com%'")
    assert sessions == [("gateway",)]


def test_sharing_stays_on_with_nothing_to_write_again(opened):
    state = json.loads(opened.run("share", "now", "--json", cwd=opened.shop).stdout)
    assert state["enabled"]
    assert opened.git(opened.shop, "status", "--porcelain") == "", state


def test_a_personal_concept_opens(opened):
    expected = {"scope": "personal", "body": "Mine alone.\n"}
    assert picked(opened.get("/knowledge/notes/laptop"), expected) == expected


def test_a_coworker_reads_the_archive(pilot, coworker):
    assert set(pilot.titles(coworker, scope="memories")) == {
        "cents",
        "Never use floats for money",
        "Start the cache before the tests",
        "Jobs stay on SQLite",
        "Gift cards are a payment method",
    }


def test_a_coworker_is_told_of_an_error_in_the_archive(pilot, coworker):
    pilot.context(coworker)
    hint = pilot.context(coworker, command="pytest", output="redis.ConnectionError: port 6379 refused")
    assert "Start the cache before the tests" in hint


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("decisions/money", {"trust": "human-reviewed", "changed_since_verified": False, "stale": False}),
        ("playbooks/refunds", {"stale": True}),
    ],
)
def test_a_coworker_reads_the_concepts(pilot, coworker, name, expected):
    assert picked(pilot.ok("GET", f"/knowledge/{name}", cwd=coworker), expected) == expected


def test_an_export_imports_with_its_ids_and_marks(pilot, shop, fixtures):
    assert pilot.json("import_memories", fixtures / "export.jsonl", "--project", shop)["problems"] == []
    rule, everywhere, retracted = pilot.json("show", RULE, EVERYWHERE, RETRACTED)
    assert (rule["rule"], everywhere["everywhere"], retracted["status"]) == (True, True, "retracted")


def test_a_merge_keeps_its_members(from_0_3, opened):
    assert sorted(opened.get(f"/memories/{MERGE}")["merged_from"]) == [MERGED, OTHER_MERGED]


def test_a_session_keeps_its_summary(from_0_3, opened):
    sessions = opened.get("/sessions")["results"]
    assert [picked(session, SUMMARY) for session in sessions if session["session"] == "summarised"] == [SUMMARY]


@pytest.mark.parametrize(
    ("query", "expected"), [("receipts printed", {"agent": "opencode"}), ("kiosk", {"status": "elsewhere"})]
)
def test_a_session_of_opencode_or_another_machine_is_searchable(from_0_3, opened, query, expected):
    assert picked(opened.get("/search", query=query, scope="history")["results"][0], expected) == expected


def test_a_new_machine_reads_the_sync_folder(from_0_3, fixtures, pilot, shop):
    pilot.git(shop, "remote", "add", "origin", REMOTE)
    pilot.cli("sync", shutil.copytree(fixtures / "sync-folder", pilot.folder / "carried"))
    assert pilot.titles(shop, "kiosk") == ["Draw the kiosk"]
    assert pilot.titles(shop, "invoices", scope="memories") == ["Invoices go out each Monday"]
    assert pilot.ok("GET", "/knowledge/notes/laptop", cwd=shop)["body"] == "Mine alone.\n"
