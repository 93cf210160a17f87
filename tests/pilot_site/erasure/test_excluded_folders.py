"""Nothing of an excluded folder is captured, sent, imported or hinted."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memories import exclusions
from pilot_site.mcp.api_client import ToolError
from tests.support.damage import empty
from tests.support.machine import claude_lines

WORD = "zanzibar"


@pytest.fixture
def out(pilot, shop):
    pilot.provider("claude")
    pilot.cli("disconnect", "--project", shop)
    return shop


def is_refused(pilot, folder):
    return pilot.api("GET", "/search", cwd=folder, query="x").status_code == 403


def transcript(pilot, cwd, *steps):
    return pilot.write("a.jsonl", claude_lines(*steps or [("user", f"LESSON {WORD}")], cwd=cwd))


def test_nothing_is_written_in_the_repository(pilot, shop):
    before = {path: path.stat().st_mtime_ns for path in shop.rglob("*")}
    pilot.cli("disconnect", "--project", shop)
    assert {path: path.stat().st_mtime_ns for path in shop.rglob("*")} == before


def test_a_hook_there_does_nothing(pilot, out):
    pilot.cli("connect")
    worktree = pilot.folder / "elsewhere"
    pilot.git(out, "worktree", "add", worktree)
    for folder in (out, worktree):
        assert pilot.hook("SessionStart", folder, transcript_path=transcript(pilot, folder)) == ""
    assert not list((pilot.data / "spool").iterdir())
    assert not (pilot.data / "server.starting").exists()


def test_a_note_that_was_left_before_is_dropped(pilot, out, capture):
    capture(transcript(pilot, out))
    assert not pilot.files_holding(WORD)
    assert not pilot.requests()


@pytest.mark.parametrize("way", ["subfolder", "worktree", "link", "moved", "cloned again"])
def test_the_repository_is_excluded_however_it_is_reached(pilot, shop, way):
    pilot.git(shop, "remote", "add", "origin", "https://git.example/client/shop")
    pilot.cli("disconnect", "--project", shop)
    folder = shop / "src" if way == "subfolder" else pilot.folder / "elsewhere"
    match way:
        case "subfolder":
            folder.mkdir()
        case "worktree":
            pilot.git(shop, "worktree", "add", folder)
        case "link":
            folder.symlink_to(shop)
        case "moved":
            shop.rename(folder)
        case "cloned again":
            pilot.git(shop, "clone", shop, folder)
            pilot.git(folder, "remote", "set-url", "origin", "git@git.example:client/shop.git")
    assert is_refused(pilot, folder)


def test_a_worktree_stands_for_its_repository(pilot, shop):
    worktree = pilot.folder / "elsewhere"
    pilot.git(shop, "worktree", "add", worktree)
    pilot.cli("disconnect", "--project", worktree)
    assert is_refused(pilot, shop)
    assert is_refused(pilot, worktree)


def test_a_folder_covers_the_repositories_below_it(pilot):
    below = pilot.repository("clients/acme")
    pilot.cli("disconnect", "--project", below.parent)
    assert is_refused(pilot, below)


def test_a_folder_does_not_cover_one_whose_name_only_starts_alike(pilot):
    for name in ("clients", "clients-old"):
        (pilot.folder / name).mkdir()
    pilot.cli("disconnect", "--project", pilot.folder / "clients")
    assert not is_refused(pilot, pilot.folder / "clients-old")


def test_its_agents_tools_say_why(pilot, out):
    with pytest.raises(ToolError, match=f"keeps {out} out of Pilot"):
        pilot.tool(out, "save_memory", type="decision", title=WORD, narrative=WORD)


def test_nothing_is_hinted(pilot, shop):
    pilot.save(shop, "Totals use cents")
    pilot.cli("disconnect", "--project", shop)
    assert pilot.context(shop) == ""
    assert str(shop) not in (pilot.data / "openings.json").read_text()


def test_what_was_waiting_is_not_sent(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, f"LESSON {WORD}")
    pilot.cli("disconnect", "--project", shop)
    pilot.cli("flush")
    assert not pilot.requests()
    assert not pilot.status()["pending_evidence"]


def test_a_session_that_was_being_read_is_read_no_further(pilot, shop, capture):
    path = transcript(pilot, shop, ("user", "Before"))
    capture(path)
    pilot.cli("disconnect", "--project", shop)
    path.write_text(claude_lines(("user", "Before"), ("user", WORD), cwd=shop))
    pilot.cli("flush")
    assert not pilot.files_holding(WORD)


def test_waiting_lines_are_not_written_there(pilot, shop):
    pilot.cli("share", "on", "--project", shop)
    pilot.save(shop, "Totals use cents")
    pilot.cli("disconnect", "--project", shop)
    (shop / "cart.py").write_text("changed")
    pilot.cli("shell", "-v0", "-c", "from memories import tasks; tasks.write_shared_lines.call_local(1)")
    assert not list(shop.glob(".pilot/memories/*/*"))


@pytest.mark.parametrize("into_another_project", [False, True])
def test_its_transcripts_are_not_imported(pilot, out, into_another_project):
    options = ["--project", pilot.repository("other")] if into_another_project else []
    assert "keep out of Pilot" in pilot.cli("import_transcripts", transcript(pilot, out), *options)
    assert not pilot.files_holding(WORD)


def test_another_tools_memories_of_it_are_not_imported(pilot, out):
    path = pilot.home / "old.db"
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE observations (id, project, type, title)")
        db.execute("INSERT INTO observations VALUES (1, 'shop', 'bugfix', ?), (2, 'other', 'bugfix', 'Fine')", [WORD])
    assert "Imported 1 record" in pilot.cli("import_memories", path)
    assert not pilot.files_holding(WORD)


@pytest.mark.parametrize("way", ["command", "second line", "worktree", "read", "mention", "cd"])
def test_a_turn_that_goes_there_from_elsewhere_is_left_out(pilot, out, capture, way):
    other = pilot.repository("other")
    pilot.git(out, "worktree", "add", pilot.home / "tree")
    step = {
        "command": ("Bash", {"command": "cat ../shop/plan"}, WORD),
        "second line": ("Bash", {"command": f"set -e\ncat {out}/plan"}, WORD),
        "worktree": ("Bash", {"command": "cat ~/tree/plan"}, WORD),
        "read": ("Read", {"file_path": f"{out}/{WORD}"}, WORD),
        "mention": ("user", f"Sum up @{out}/plan"),
        "cd": {"type": "assistant", "cwd": str(out), "message": {"content": WORD}},
    }[way]
    capture(transcript(pilot, other, ("user", "Look"), step, ("agent", WORD), ("user", "LESSON later")), cwd=other)
    assert pilot.titles(other, scope="memories") == ["later"]
    assert not pilot.files_holding(WORD)


def test_a_removed_worktree_that_only_a_hook_saw_is_not_imported(pilot, out):
    pilot.cli("connect")
    tree = pilot.folder / "tree"
    pilot.git(out, "worktree", "add", tree)
    pilot.hook("Stop", tree)
    pilot.git(out, "worktree", "remove", tree)
    pilot.cli("import_transcripts", transcript(pilot, tree))
    assert not pilot.files_holding(WORD)


def test_erasing_a_folder_takes_its_removed_worktrees_too(pilot):
    acme = pilot.repository("clients/acme")
    tree = pilot.folder / "tree"
    pilot.git(acme, "worktree", "add", tree)
    pilot.tell(tree, f"About {WORD}")
    pilot.search(acme, "")
    pilot.git(acme, "worktree", "remove", tree)
    pilot.cli("disconnect", "--project", acme.parent, "--erase")
    assert not pilot.files_holding(WORD)


def test_a_session_that_is_resumed_after_the_undo_keeps_its_earlier_turns_out(pilot, out, capture):
    before = claude_lines(("user", WORD), cwd=out, timestamp=timezone.now().isoformat())
    pilot.cli("connect", "--project", out)
    after = claude_lines(("user", "LESSON later"), cwd=out, start=1, timestamp=timezone.now().isoformat())
    capture(pilot.write("a.jsonl", before + after))
    assert pilot.titles(out) == ["later"]
    assert not pilot.files_holding(WORD)


def test_erasing_is_only_offered(pilot, shop):
    pilot.tell(shop, f"About {WORD}")
    assert "--erase" in pilot.cli("disconnect", "--project", shop)
    assert pilot.files_holding(WORD)


@pytest.mark.parametrize("command", [("disconnect", "--erase"), ("forget", "--all", "--yes")])
def test_what_is_there_can_be_erased(pilot, shop, command):
    pilot.tell(shop, f"About {WORD}")
    pilot.save(shop, WORD)
    pilot.cli("disconnect", "--project", shop)
    pilot.cli(*command, "--project", shop)
    assert not pilot.files_holding(WORD)


@pytest.mark.slow
def test_a_backup_keeps_the_choice(pilot, out, other):
    backup = pilot.home / "backup.zip"
    pilot.cli("backup", backup)
    other.run("restore", backup)
    assert json.loads(other.run("status", "--json").stdout)["kept_out"] == [str(out)]


def test_connect_lets_it_in_again(pilot, out):
    pilot.cli("connect", "--project", out)
    assert not is_refused(pilot, out)


def test_one_repository_cannot_be_let_in_from_a_folder_that_is_excluded(pilot):
    below = pilot.repository("clients/acme")
    pilot.cli("disconnect", "--project", below.parent)
    with pytest.raises(CommandError, match="with all of"):
        pilot.cli("connect", "--project", below)


def test_a_removed_folder_can_be_let_in(pilot, out):
    shutil.rmtree(out)
    pilot.cli("connect", "--project", out)
    assert pilot.status()["kept_out"] == []


def test_a_damaged_list_stops_the_hooks(pilot, out):
    pilot.cli("connect")
    (pilot.data / exclusions.LIST_FILE).write_text("{")
    pilot.hook("Stop", out, transcript_path=transcript(pilot, out))
    assert not list((pilot.data / "spool").iterdir())


@pytest.mark.parametrize("damage", [Path.unlink, empty])
def test_the_spare_copy_is_used_when_the_list_is_lost(pilot, out, damage):
    damage(pilot.data / exclusions.LIST_FILE)
    assert is_refused(pilot, out)
    assert exclusions.exclusion_for(pilot.home) is None


@pytest.mark.parametrize("name", [exclusions.LIST_FILE, exclusions.SPARE_FILE])
@pytest.mark.parametrize("damage", [Path.unlink, empty])
def test_either_copy_of_the_list_is_repaired_from_the_other(pilot, name, damage):
    exclusions.add_exclusions(exclusions.Exclusion(folder="/clients"))
    path = pilot.data / name
    content = path.read_bytes()
    damage(path)
    exclusions.repair_list()
    assert path.read_bytes() == content


def test_repairing_makes_no_list_where_there_was_none(pilot):
    exclusions.repair_list()
    assert not list(pilot.data.glob("kept-out*"))


def test_nothing_is_let_in_when_both_copies_are_damaged(pilot):
    for name in (exclusions.LIST_FILE, exclusions.SPARE_FILE):
        empty(pilot.data / name)
    exclusions.repair_list()
    with pytest.raises(CommandError, match="cannot be read"):
        pilot.cli("search", "cents")


def test_a_restored_list_brings_its_past_spans(pilot):
    now = timezone.now()
    span = exclusions.Exclusion(folder="/clients", since=now, until=now)
    for _ in range(2):
        exclusions.merge_list(exclusions.ExclusionList(entries=[], past=[span]))
    assert exclusions.read_list(pilot.data / exclusions.LIST_FILE).past == [span]


def test_a_torn_line_does_not_hide_the_other_worktrees_that_hooks_met(pilot):
    exclusions.add_exclusions(exclusions.Exclusion(folder="/shop"))
    line = json.dumps({"folder": "/tree", "repository": "/shop/.git"})
    (pilot.data / exclusions.WORKTREES_FILE).write_text(f'{{"fol\n{line}\n')
    assert exclusions.exclusion_for(Path("/tree"))
