"""Writing backups, and merging them back in."""

import json
import shutil
import stat
import threading
import zipfile
from pathlib import Path

import pytest
from django.core.management import CommandError

from tests.support.machine import ROOT, eventually

RELEASES = [ROOT / "tests/releases" / version for version in ("0.1.0", "0.2.0")]  # see also test_releases.py
TABLES = [
    "SELECT id, uid, title, status, narrative, created_at FROM memories_memory ORDER BY id",
    "SELECT memory_id, excerpt FROM memories_source ORDER BY 1, 2",
    "SELECT id, text FROM capture_evidence WHERE state = 'pending' ORDER BY id",
    "SELECT path FROM memories_checkout",
]


@pytest.fixture
def backup(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "LESSON cents")
    pilot.cli("flush")
    pilot.cli("forget", pilot.save(shop, "New", supersedes=[pilot.save(shop, "Old")["id"]])["id"])
    pilot.tell(shop, "LESSON waiting")
    for scope in ("personal", "project"):
        fields = ["--type", "Note", "--body", f"{scope} zebra", "--scope", scope]
        pilot.cli("knowledge", "save", scope, *fields, "--project", shop)
    (pilot.data / "spool/note.json").write_text("{}")
    pilot.cli("backup", path := pilot.home / "backup.zip")
    return path


def contents(machine):
    return [machine.sql(query) for query in TABLES]


def test_a_backup_is_readable_only_by_its_user(backup):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600


def test_a_backup_has_no_token_log_or_index(backup):
    with zipfile.ZipFile(backup) as archive:
        tops = {name.split("/")[0] for name in archive.namelist()}
    assert tops == {"manifest.json", "history.sqlite3", "knowledge", "spool"}


def test_a_backup_leaves_the_concepts_of_the_repository_to_git(backup):
    with zipfile.ZipFile(backup) as archive:
        assert b"project zebra" not in archive.read("history.sqlite3")


@pytest.mark.slow
def test_a_dry_run_counts_and_stores_nothing(other, backup):
    said = other.run("restore", backup, "--dry-run").stdout
    assert "Would restore 3 memories, 1 concept and 1 piece" in said
    assert not other.sql("SELECT 1 FROM memories_project")


@pytest.mark.slow
def test_a_restore_into_an_empty_folder_keeps_every_id(pilot, newcomer, backup):
    newcomer.run("restore", backup)
    assert contents(newcomer) == contents(pilot)
    assert (newcomer.data / "spool/note.json").exists()


def test_restoring_what_is_here_already_adds_nothing(pilot, backup):
    before = contents(pilot)
    assert "Already here: 3 memories" in pilot.cli("restore", backup)
    assert contents(pilot) == before


@pytest.mark.slow
def test_a_restored_project_goes_on_in_a_checkout_that_has_moved(shop, other, backup):
    other.run("restore", backup)
    moved = shutil.copytree(shop, other.folder / "moved")
    other.provider("claude")
    other.run("flush")
    found = other.run("search", "cents waiting zebra", cwd=moved).stdout
    for row in ("#1000001 cents", "#1000004 waiting", "personal concept"):
        assert row in found


@pytest.mark.slow
def test_restored_evidence_does_not_go_to_a_disconnected_agent(pilot, other, backup):
    pilot.cli("disconnect", "codex")
    pilot.cli("backup", backup)
    other.provider("codex")
    other.run("restore", backup)
    assert "1 piece of evidence pending" in other.run("flush").stdout and not other.requests()


@pytest.mark.slow
def test_restoring_into_a_used_folder_loses_nothing(pilot, shop, other, backup):
    other.run("knowledge", "save", "personal", "--type", "Mine", cwd=shop)
    other.run("start")
    other.http("POST", "/memories", {"cwd": shop, "type": "bugfix", "title": "Here first", "narrative": ""})
    report = json.loads(other.run("restore", backup, "--json").stdout)
    assert report["collisions"] == {"1000001": 1000004}
    assert "personal zebra" in Path(report["put_aside"][0]).read_text()
    assert other.http("GET", "/knowledge/personal", cwd=shop)[1]["type"] == "Mine"
    rows = other.http("GET", "/search", cwd=shop, query="first cents", scope="memories")[1]["results"]
    assert {row["title"] for row in rows} == {"Here first", "cents"}


@pytest.mark.slow
def test_a_backup_under_load_is_consistent(pilot, shop, other):
    pilot.run("start")
    stop, saved = threading.Event(), []

    def write():
        while not stop.is_set():
            body = {"cwd": shop, "type": "bugfix", "title": "Step", "narrative": "", "supersedes": saved[-1:]}
            saved.append(pilot.http("POST", "/memories", body)[1]["id"])

    (writer := threading.Thread(target=write)).start()
    acknowledged = eventually(lambda: len(saved) > 5 and len(saved))
    pilot.cli("backup", path := pilot.home / "backup.zip")
    stop.set()
    writer.join()
    other.run("restore", path)
    ids, statuses = zip(*other.sql("SELECT id, status FROM memories_memory ORDER BY id"), strict=True)
    assert len(ids) >= acknowledged and list(ids) == saved[: len(ids)] and statuses.count("active") == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda files: files.pop("manifest.json"), "not a Pilot backup"),
        (lambda files: files.update({"../x": b""}), "points outside"),
        (lambda files: files.update({"spool/note.json": b"[]"}), "checksum"),
        (lambda files: files.pop("spool/note.json"), "damaged"),
        (lambda files: files.update({"manifest.json": files["manifest.json"].replace(b'n": 1', b'n": 2')}), "newer"),
        (None, "cut short"),
    ],
)
def test_a_bad_archive_is_refused_with_nothing_changed(pilot, backup, change, words):
    if change:
        with zipfile.ZipFile(backup) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        change(files)
        with zipfile.ZipFile(backup, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        backup.write_bytes(backup.read_bytes()[:-100])
    (pilot.data / "spool/note.json").unlink()
    with pytest.raises(CommandError, match=words):
        pilot.cli("restore", backup)
    assert not list((pilot.data / "spool").iterdir()) and not list((pilot.data / "backups").glob("scratch*"))


@pytest.mark.slow
def test_a_backup_holds_the_history_with_its_ids(pilot, shop, other):
    pilot.provider("claude")
    pilot.tell(shop, "Gone", session="first")
    pilot.cli("forget", "s1")
    pilot.tell(shop, "Use the lock timeout", session="second")
    pilot.cli("flush")
    pilot.cli("backup", backup := pilot.home / "backup.zip")
    assert "1 other piece of history" in other.run("restore", backup).stdout
    assert "e2 Use the lock timeout (prompt, s2, " in other.run("search", "timeout", cwd=shop).stdout


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("kind", ["database", "backup"])
@pytest.mark.slow
def test_what_earlier_releases_stored_still_opens(newcomer, release, kind):
    if kind == "database":
        newcomer.data.mkdir()
        shutil.copy(release / "history.sqlite3", newcomer.data)
    else:
        newcomer.run("restore", release / "backup.zip")
        assert len(list(newcomer.data.glob("knowledge/*/money.md"))) == 1
    memories = json.loads(newcomer.run("show", 1000001, 1000002, 1000003, "--json").stdout)
    assert [memory["status"] for memory in memories] == ["active", "superseded", "retracted"]
    assert memories[0]["sources"][0]["excerpt"] == "LESSON cents"
    assert json.loads(newcomer.run("status", "--json").stdout)["pending_evidence"] == 1


@pytest.mark.slow
def test_a_released_history_gains_session_records_and_gives_no_id_twice(newcomer):
    newcomer.data.mkdir()
    shutil.copy(ROOT / "tests/releases/0.1.0/history.sqlite3", newcomer.data)
    newcomer.sql("UPDATE sqlite_sequence SET seq = 70 WHERE name = 'capture_evidence'")  # as if the rest were pruned
    assert json.loads(newcomer.run("show", "s1", "--json").stdout)["goal"] == "LESSON cents"
    assert newcomer.sql("SELECT seq FROM sqlite_sequence WHERE name = 'capture_evidence'") == [(70,)]
    assert newcomer.sql("SELECT count(*) FROM memories_change WHERE kind = 'evidence'") == [(2,)]


def test_a_backup_never_overwrites_another_zip(pilot):
    with zipfile.ZipFile(photos := pilot.home / "photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "")
    with pytest.raises(CommandError, match="Choose another name"):
        pilot.cli("backup", photos)


def test_an_export_of_concepts_never_overwrites_a_backup(pilot, shop, backup):
    with pytest.raises(CommandError, match="Choose another name"):
        pilot.cli("knowledge", "export", backup, "--project", shop)
