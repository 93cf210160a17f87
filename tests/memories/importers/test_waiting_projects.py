"""Imported history finds its checkout."""

import json
import sqlite3
from contextlib import closing

import pytest

from memories.models import Memory
from pilot_site import tasks
from tests.support.machine import claude_lines


def import_rows(pilot, *rows, options=()):
    """Each row is the name that it is filed under, its title and its files. Each has a session of its own."""
    path = pilot.home / "store.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS observations (id, project, type, title, files_modified)")
        for number, (name, title, *files) in enumerate(rows, 1):
            values = [number, name, title, json.dumps(list(map(str, files)))]
            db.execute("INSERT INTO observations VALUES (?, ?, 'bugfix', ?, ?)", values)
    return pilot.json("import_memories", path, *options)


def with_frontend(pilot, name):
    folder = pilot.repository(name)
    pilot.commit(folder, {"frontend/app.js": "", "shop/settings.py": ""})
    return folder


def files_by_title(pilot, folder):
    """Each memory's files, followed by its freshness."""
    by_title = {}
    for row in pilot.search(folder, "", limit=50):
        files = Memory.objects.get(pk=row["id"]).files
        by_title[row["title"]] = (*files, row["freshness"])
    return by_title


@pytest.mark.parametrize(
    ("is_known_first", "has_moved"),
    [
        (False, True),
        (True, False),
        pytest.param(True, True, marks=pytest.mark.slow),
        pytest.param(False, False, marks=pytest.mark.slow),
    ],
)
def test_rows_are_tied_to_their_files_under_any_folder_name(pilot, is_known_first, has_moved):
    shop = with_frontend(pilot, "shop")
    then = "/Users/dev/code/shop" if has_moved else shop
    if is_known_first:
        pilot.titles(shop)
    import_rows(
        pilot,
        ("shop", "Top", f"{then}/cart.py", "/etc/hosts"),
        ("shop", "Twice", f"{then}/shop/settings.py"),
        ("shop", "Deleted", f"{then}/old.py"),
        ("frontend", "Subfolder", f"{then}/frontend/app.js"),
        ("frontend", "No files"),
        ("feat", "Worktree", f"{then}/.claude/worktrees/feat/cart.py"),
        ("fix", "Beside", f"{then}.worktrees/fix/cart.py"),
        ("shop/berlin", "With its parent", "/Users/dev/workspaces/shop/berlin/cart.py"),
        ("blog", "Only looked", f"{then}/cart.py"),
    )
    assert files_by_title(pilot, shop) == {
        "Top": ("cart.py", "/etc/hosts", "unchanged"),
        "Twice": ("shop/settings.py", "unchanged"),
        "Deleted": ("old.py", "gone"),
        "Subfolder": ("frontend/app.js", "unchanged"),
        "No files": (None,),
        "Worktree": ("cart.py", "unchanged"),
        "Beside": ("cart.py", "unchanged"),
        "With its parent": ("cart.py", "unchanged"),
    }
    assert pilot.titles(shop, file="frontend/app.js") == ["Subfolder"]


def test_one_subfolder_name_in_two_repositories_is_split_by_its_paths(pilot):
    rows = [("frontend", name, f"/old/{name}/frontend/app.js") for name in ("shop", "blog")]
    import_rows(pilot, *rows, ("frontend", "Whose?"))
    backup = pilot.home / "waiting.zip"
    pilot.cli("backup", backup)
    for name in ("shop", "blog"):
        assert pilot.titles(with_frontend(pilot, name)) == [name]
    pilot.cli("restore", backup)
    assert pilot.sql("SELECT count(*) FROM memories_memory") == [(3,)]


def test_of_two_repositories_with_one_name_only_paths_or_the_user_choose(pilot, shop):
    second = pilot.repository("second/shop")
    assert pilot.titles(shop) == pilot.titles(second) == []
    import_rows(pilot, ("shop", "Second's", second / "cart.py"), ("shop", "Whose?", "/old/shop/cart.py"))
    tasks.review_projects.call_local()
    assert pilot.titles(shop) == []
    assert pilot.titles(second) == ["Second's"]
    import_rows(pilot, options=("--project", shop))
    assert files_by_title(pilot, shop) == {"Whose?": ("cart.py", "unchanged")}


def test_a_namesake_does_not_get_the_history_of_a_repository_that_is_still_there(pilot, shop):
    import_rows(pilot, ("shop", "Cents", shop / "cart.py"))
    assert pilot.titles(pilot.repository("second/shop")) == []
    assert pilot.titles(shop) == ["Cents"]


def test_a_subfolder_of_an_excluded_repository_is_left_out(pilot):
    shop = with_frontend(pilot, "shop")
    pilot.cli("disconnect", "--project", shop)
    report = import_rows(pilot, ("frontend", "Secret", shop / "frontend/app.js"))
    assert (report["added"], report["kept_out"]) == (0, ["frontend"])


def test_what_an_earlier_release_imported_is_repaired(pilot, shop):
    pilot.titles(shop)
    import_rows(pilot, ("shop", "Cents"))
    pilot.sql(f"UPDATE memories_memory SET files_modified = json_array('{shop}/cart.py')")
    pilot.sql("UPDATE memories_checkout SET signature = substr(signature, 3)")
    assert pilot.titles(shop, file="cart.py") == ["Cents"]
    (shop / "cart.py").write_text("total = 0\n")
    assert files_by_title(pilot, shop) == {"Cents": ("cart.py", "changed")}


def import_session(pilot, cwd, file):
    steps = [("user", "Why is the page blank?"), ("Read", {"file_path": f"{cwd}/{file}"}, "nothing")]
    pilot.cli("import_transcripts", pilot.write("past.jsonl", claude_lines(*steps, cwd=cwd)))


@pytest.mark.parametrize("has_moved", [True, False])
def test_transcripts_of_a_missing_subfolder_go_to_its_checkout(pilot, has_moved):
    then = "/Users/dev/shop" if has_moved else pilot.folder / "shop"
    import_session(pilot, f"{then}/frontend", "app.js")
    shop = with_frontend(pilot, "shop")
    assert pilot.titles(shop, "blank page", scope="history") == ["Why is the page blank?"]
    assert len(pilot.search(shop, "", scope="history", file="frontend/app.js")) == 1
    import_session(pilot, f"{then}/frontend", "app.js")
    assert pilot.sql("SELECT count(*) FROM memories_project") == [(1,)]


def test_transcripts_do_not_go_by_a_name_alone(pilot):
    import_session(pilot, "/Users/dev/shop", "other.rb")
    assert pilot.titles(pilot.repository("shop"), "blank page", scope="history") == []


@pytest.mark.parametrize("given", ["shop", "shop/frontend"])
def test_a_subfolders_name_can_be_given_to_its_repository(pilot, given):
    shop = with_frontend(pilot, "shop")
    import_rows(pilot, ("frontend", "No files"), ("blog", "Another"), options=["--project", pilot.folder / given])
    assert pilot.titles(shop) == ["No files"]


def test_a_subfolders_name_is_not_taken_from_a_repository_that_has_it(pilot):
    shop = with_frontend(pilot, "shop")
    frontend = pilot.repository("frontend")
    pilot.titles(frontend)
    import_rows(pilot, ("frontend", "No files"), ("blog", "Another"), options=["--project", shop])
    assert (pilot.titles(shop), pilot.titles(frontend)) == ([], ["No files"])


@pytest.mark.parametrize("has_waited", [False, True])
def test_a_subfolders_row_may_give_its_paths_from_there(pilot, has_waited):
    shop = with_frontend(pilot, "shop")
    rows = [("frontend", "Relative", "app.js"), ("blog", "Another")]
    if has_waited:
        import_rows(pilot, *rows)
        rows = []
    import_rows(pilot, *rows, options=["--project", shop])
    assert files_by_title(pilot, shop) == {"Relative": ("frontend/app.js", "unchanged")}
