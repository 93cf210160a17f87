"""A path and a branch are those of the worktree that holds the file."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.evidence import locations
from capture.models import Evidence
from memories.models import Memory
from memories.projects.worktree_paths import Worktrees
from tests.support.machine import ROOT, archive_line, claude_lines, codex_lines

MONEY = "def round_cents():\n    pass\n"
PLACES = [
    ".claude/worktrees/feat",
    pytest.param("trees/a b", marks=pytest.mark.slow),
    pytest.param("../shop-feat", marks=pytest.mark.slow),
]
FINDING = {"type": "decision", "title": "round_cents rounds", "narrative": "", "evidence": [1, 2]}


def add_worktree(pilot, shop, place, *options):
    tree = (shop / place).resolve()
    (shop / ".git/info/exclude").write_text(".claude\ntrees\n.worktrees\n")
    pilot.git(shop, "worktree", "add", *(options or ["-b", "rounding"]), tree)
    (tree / "money.py").write_text(MONEY)
    return tree


def merge_and_remove(pilot, shop, tree):
    pilot.commit(tree)
    pilot.git(shop, "merge", "rounding")
    pilot.git(shop, "worktree", "remove", tree)


def writing(tree):
    return ("Write", {"file_path": f"{tree}/money.py", "content": MONEY}, "Done")


def the_memory(pilot, folder):
    [row] = pilot.search(folder, "round_cents", scope="memories")
    return pilot.ok("GET", f"/memories/{row['id']}", cwd=folder)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_saved_memory_is_of_the_worktree_that_holds_its_files(pilot, shop, place, is_absolute):
    tree = add_worktree(pilot, shop, place)
    pilot.save(shop, "round_cents rounds", files=[f"{tree if is_absolute else place}/money.py"])
    saved = the_memory(pilot, shop)
    assert (saved["files"], saved["branch"], saved["unmerged"]) == (["money.py"], "rounding", True)
    merge_and_remove(pilot, shop, tree)
    merged = the_memory(pilot, shop)
    assert (merged["freshness"], merged["unmerged"]) == ("unchanged", False)


def test_a_path_from_the_checkout_that_was_left_is_understood_in_the_worktree(pilot, shop):
    tree = add_worktree(pilot, shop, "trees/feat")
    saved = pilot.save(tree, "Rounding", files=["trees/feat/money.py", f"{shop}/cart.py"])
    assert (saved["files"], saved["branch"]) == (["money.py", "cart.py"], "rounding")


@pytest.mark.parametrize("path", ["tax/rates.py", ".tools/worktrees/list/main.py", "/etc/hosts", "../other/a.py"])
def test_other_paths_stay_as_they_are(pilot, shop, path):
    pilot.commit(pilot.repository("shop/tax"), {"rates.py": ""})
    (shop / ".tools/worktrees/list").mkdir(parents=True)
    (shop / ".tools/worktrees/list/main.py").touch()
    saved = pilot.save(shop, "Rates", files=[path])
    assert (saved["files"], saved["branch"]) == ([path], "main")


def test_a_worktree_of_a_nested_repository_is_spelled_as_that_repository(pilot):
    shop = pilot.repository("all/shop")
    tree = add_worktree(pilot, shop, ".claude/worktrees/feat")
    assert pilot.save(shop.parent, "Rounding", files=[f"{tree}/money.py"])["files"] == ["shop/money.py"]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("is_removed", [False, True])
def test_what_claude_does_in_a_worktree_is_of_that_worktree(pilot, shop, capture, place, is_removed):
    tree = add_worktree(pilot, shop, place)
    pilot.provider("claude", findings=[FINDING | {"files": [f"{tree}/money.py"]}])
    lines = claude_lines(("user", "Add rounding"), cwd=shop)
    lines += claude_lines(writing(tree), cwd=tree, gitBranch="rounding", start=1)
    pilot.commit(tree)
    if is_removed:
        pilot.git(shop, "worktree", "remove", tree)
    capture(pilot.write("s1.jsonl", lines))
    edit = Evidence.objects.get(kind="edit")
    assert (edit.headline, edit.files, edit.branch) == ("Wrote money.py", ["money.py"], "rounding")
    found = the_memory(pilot, shop)
    assert (found["files"], found["branch"], found["unmerged"]) == (["money.py"], "rounding", True)
    pilot.git(shop, "merge", "rounding")
    assert the_memory(pilot, shop)["freshness"] == "unchanged"


@pytest.mark.parametrize("options", [["-b", "rounding"], ["--detach"]])
def test_what_codex_edits_in_another_worktree_is_of_that_worktree(pilot, shop, capture, options):
    tree = add_worktree(pilot, shop, "../shop-feat", *options)
    pilot.provider("codex", findings=[FINDING | {"files": ["money.py"]}])
    change = {"type": "FileChange", "id": "c1", "changes": {f"{tree}/money.py": {"content": MONEY}}}
    git = {"branch": "main", "commit_hash": pilot.git(shop, "rev-parse", "HEAD")}
    lines = codex_lines({"type": "item_completed", "item": change}, ("agent", "It rounds now."), cwd=shop, git=git)
    capture(pilot.write("rollout-t1.jsonl", lines), agent="codex", session="t1")
    assert the_memory(pilot, shop)["unmerged"]
    there = the_memory(pilot, tree)
    assert (there["freshness"], there["unmerged"]) == ("unchanged", False)


def test_a_worktree_that_lasted_one_turn_is_known_by_its_command(pilot, shop, capture):
    tree = add_worktree(pilot, shop, "../elsewhere")
    merge_and_remove(pilot, shop, tree)
    adding = ("Bash", {"command": "git worktree add -b rounding ../elsewhere && ls"}, "")
    capture(pilot.write("s1.jsonl", claude_lines(adding, writing(tree), cwd=shop)))
    edit = Evidence.objects.get(kind="edit")
    assert (edit.files, edit.branch) == (["money.py"], "rounding")


def test_a_deleted_folder_is_not_taken_for_a_worktree(pilot, shop, capture):
    pilot.commit(shop, {"old/money.py": MONEY})
    shutil.rmtree(shop / "old")
    capture(pilot.write("s1.jsonl", claude_lines(writing(shop / "old"), cwd=shop / "old", gitBranch="earlier")))
    assert Evidence.objects.get().files == ["old/money.py"]


def test_only_a_commands_output_is_normalized(pilot, shop, capture):
    tree = add_worktree(pilot, shop, ".worktrees/feat")
    copying = ("Bash", {"command": "diff cart.py .worktrees/feat/cart.py"}, f"{tree}/cart.py:3: differs")
    capture(pilot.write("s1.jsonl", claude_lines(copying, cwd=shop)))
    assert Evidence.objects.get().text == "$ diff cart.py .worktrees/feat/cart.py\ncart.py:3: differs"


def test_posted_evidence_is_of_the_worktree_that_it_names(pilot, shop):
    tree = add_worktree(pilot, shop, "trees/feat")
    pilot.post(shop, ("edit", "Edited trees/feat/money.py"), files=[f"{tree}/money.py"])
    pilot.post(tree, ("reply", "It rounds"))
    pilot.post(shop, ("reply", "Back"))
    assert list(Evidence.objects.order_by("pk").values_list("text", "files", "branch")) == [
        ("Edited money.py", ["money.py"], "rounding"),
        ("It rounds", [], "rounding"),
        ("Back", [], "main"),
    ]


def test_a_session_whose_worktree_is_gone_when_it_is_distilled_still_has_its_work(pilot, shop):
    tree = add_worktree(pilot, shop, "../shop-feat")
    pilot.search(shop, "")
    pilot.post(tree, ("edit", "Edited money.py"), ("reply", "It rounds"), files=["money.py"])
    pilot.commit(tree)
    pilot.git(shop, "worktree", "remove", tree)
    pilot.provider("claude", findings=[FINDING | {"files": ["money.py"]}])
    pilot.cli("flush")
    found = the_memory(pilot, shop)
    assert (found["author"], found["unmerged"]) == ("dev@example.com", True)
    pilot.git(shop, "merge", "rounding")
    assert the_memory(pilot, shop)["freshness"] == "unchanged"


def test_a_coworkers_line_with_a_worktrees_path_is_repaired_as_it_is_read(pilot, shop):
    pilot.commit(shop, {"money.py": MONEY})
    path = ".claude/worktrees/feat/money.py"
    pilot.save(shop, "Anchor", files=["money.py"])
    anchors = {path: Memory.objects.get().anchors["money.py"]}
    line = archive_line("u1", "round_cents rounds", filesModified=[path], anchors=anchors)
    pilot.commit(shop, {".pilot/memories/other@example.com/2026-08-10.jsonl": line})
    found = the_memory(pilot, shop)
    assert (found["files"], found["freshness"]) == (["money.py"], "unchanged")


@pytest.mark.parametrize(
    ("release", "place", "is_removed"),
    [
        ("0.2.0", ".claude/worktrees/rounding", True),
        ("0.1.0", ".claude/worktrees/rounding", True),
        ("0.2.0", "trees/feat", False),
        ("0.2.0", "../shop-feat", False),
    ],
)
@pytest.mark.slow
def test_what_an_earlier_release_stored_is_repaired(newcomer, release, place, is_removed):
    shop = newcomer.repository()
    tree = add_worktree(newcomer, shop, place)
    newcomer.commit(tree)
    if is_removed:
        newcomer.git(shop, "worktree", "remove", tree)
    stored = f"{tree}/money.py".removeprefix(f"{shop}/")
    newcomer.data.mkdir()
    shutil.copy(ROOT / "tests/releases" / release / "history.sqlite3", newcomer.data)
    newcomer.sql(f"UPDATE memories_checkout SET path = '{shop}'")
    newcomer.sql(f"INSERT INTO memories_alias (project_id, kind, value) VALUES (1, 'path', '{shop}')")
    newcomer.sql("DELETE FROM memories_alias WHERE kind != 'path'")
    listed = json.dumps([stored])
    newcomer.sql(f"UPDATE memories_memory SET files_modified = '{listed}', branch = 'main' WHERE id = 1000001")
    newcomer.sql(f"UPDATE capture_evidence SET kind = 'edit', text = 'Wrote {stored}', files = '{listed}'")

    def found():
        rows = newcomer.run("search", "--file", "money.py", "--scope", "memories", "--json", cwd=shop).stdout
        return next(row for row in json.loads(rows)["results"] if row["id"] == 1000001)

    unmerged = found()
    assert (unmerged["branch"], unmerged["unmerged"]) == ("rounding", True)
    assert set(newcomer.sql("SELECT text, files, branch FROM capture_evidence")) == {
        ("Wrote money.py", '["money.py"]', "rounding")
    }
    newcomer.git(shop, "merge", "rounding")
    merged = found()
    assert (merged["freshness"], merged["unmerged"]) == ("unchanged", False)


ODD_PARTS = st.sampled_from([".claude", "worktrees", ".worktrees", "a", "..", ".", "", " ", "~", "'"])
ODD_PATHS = st.lists(ODD_PARTS, max_size=8).map(lambda parts: "/".join([*parts, "money.py"]))


@given(ODD_PATHS)
def test_locating_any_path_keeps_its_end(pilot, path):
    assert Worktrees(pilot.home).locate(path).path.endswith("money.py")


@settings(max_examples=40)
@given(ODD_PATHS)
def test_any_worktree_that_a_command_adds_has_an_absolute_path(pilot, path):
    for folder, _ in locations.worktrees_added_by([f"git worktree add {path}"], pilot.home):
        assert folder.startswith("/")


@pytest.fixture(params=["shop/.claude/worktrees/feat", "beside"])
def tree(pilot, shop, request):
    """A worktree of a repository that has a memory about cart.py."""
    folder = pilot.folder / request.param
    pilot.git(shop, "worktree", "add", "-b", "feat", folder)
    pilot.save(shop, "Whole cents", files=["cart.py"])
    return folder


def test_a_file_filter_takes_a_path_in_any_worktree(pilot, shop, tree):
    assert pilot.titles(shop, file=tree / "cart.py") == pilot.titles(tree, file=shop / "cart.py") == ["Whole cents"]


def test_a_prompt_can_name_a_file_by_its_path_in_any_worktree(pilot, shop, tree):
    assert "Whole cents" in pilot.context(shop, prompt=f"please tidy up and simplify {tree}/cart.py")
