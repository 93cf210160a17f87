import json
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from memories.models import Memory, Project
from memories.sharing import lines, outgoing, watching
from tests.machine import archive_line, eventually

THEIRS = ".pilot/memories/other@example.com/2026-08-10.jsonl"
KEYS = "schemaVersion uid project type title subtitle facts narrative concepts filesRead filesModified createdAt author"


def written(folder):
    paths = sorted(folder.glob(".pilot/memories/dev@example.com/*.jsonl"))
    return [json.loads(line).get("title", "retraction") for path in paths for line in path.read_text().splitlines()]


def export():
    """What the server's task does."""
    outgoing.export(Project.objects.get(sharing=True))


@pytest.fixture
def shared(pilot, shop):
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)
    return shop


@pytest.mark.slow
def test_two_people_share_and_a_correction_travels_back(pilot, shop, other):
    remote, theirs = pilot.folder / "remote.git", other.folder / "shop"
    pilot.git(pilot.folder, "clone", "--bare", shop, remote)
    pilot.git(shop, "remote", "add", "origin", remote)
    other.git(other.folder, "clone", remote, theirs)
    mine = pilot.save(shop, "Queue on Redis", f"See {shop}/cart.py and {pilot.home}/x", files=["cart.py", "/etc/hosts"])
    second = pilot.save(shop, "Queue is slow")
    pilot.save(shop, "Queue on my laptop", personal=True)
    assert "shares 2 existing memories" in pilot.cli("share", "on", "--project", shop)
    record = json.loads(next(shop.glob(".pilot/memories/*/*")).read_text().splitlines()[0])
    assert list(record)[:13] == KEYS.split()
    assert (record["narrative"], record["filesModified"]) == ("See cart.py and ~/x", ["cart.py"])
    pilot.commit(shop)
    pilot.git(shop, "push", "-u", "origin", "main")

    other.run("start")
    other.git(theirs, "pull")
    rows = {row["title"]: row for row in other.http("GET", "/search", cwd=theirs, query="queue")[1]["results"]}
    assert rows.keys() == {"Queue on Redis", "Queue is slow"}
    redis = rows["Queue on Redis"]
    assert (redis["author"], redis["origin"], redis["freshness"]) == ("dev@example.com", "shared", "unchanged")
    assert redis["uid"] == mine["uid"] and redis["source_file"].startswith(".pilot/memories/dev@example.com/")
    notes = [other.http("POST", "/context", {"cwd": theirs, "agent": "a", "session": s})[1]["text"] for s in "12"]
    assert ["share on" in note for note in notes] == [True, False]
    correction = {"type": "decision", "title": "Queue on SQLite", "narrative": "", "supersedes": [redis["id"]]}
    other.http("POST", "/memories", correction, cwd=theirs)
    assert other.git(theirs, "status", "--porcelain") == ""
    other.http("PUT", "/sharing", {"enabled": True}, cwd=theirs)
    assert "your commits" in other.http("POST", "/context", {"cwd": theirs, "agent": "a", "session": "3"})[1]["text"]
    other.http("DELETE", f"/memories/{rows['Queue is slow']['id']}")
    eventually(lambda: "retracts" in next(theirs.glob(".pilot/memories/other*/*")).read_text())
    other.commit(theirs)
    other.git(theirs, "push")

    pilot.git(shop, "pull")
    assert sorted(pilot.titles(shop, "queue")) == ["Queue on SQLite", "Queue on my laptop"]
    assert pilot.ok("GET", f"/memories/{second['id']}")["retraction"]["author"] == "other@example.com"


def test_the_switch_says_what_is_missing(pilot, shop):
    with pytest.raises(CommandError, match="needs Git"):
        pilot.cli("share", "on")
    pilot.git(shop, "config", "user.email", "")
    with pytest.raises(CommandError, match=r"user\.email"):
        pilot.cli("share", "on", "--project", shop)
    pilot.git(shop, "config", "--unset", "user.email")
    pilot.commit(shop, {".gitignore": ".pilot/\n"})
    pilot.save(shop, "Cents")
    assert "Git ignores" in pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop, {".gitignore": "", ".pilot/memory.json": '{"shareMemories": false}'})
    assert "does not share" in pilot.cli("share", "on", "--project", shop) and not written(shop)


def test_with_the_switch_off_nothing_is_written(pilot, shop):
    pilot.commit(shop, {".pilot/memory.json": '{"shareMemories": true}', THEIRS: archive_line("a")})
    pilot.provider("claude")
    pilot.tell(shop, "LESSON cents")
    pilot.cli("flush")
    pilot.cli("share", "now", "--project", shop)
    assert len(pilot.titles(shop)) == 2 and pilot.git(shop, "status", "--porcelain", "--ignored") == ""
    assert pilot.ok("GET", "/sharing", cwd=shop).items() >= {"enabled": False, "waiting": 0, "shareable": 1}.items()


def test_a_line_waits_for_a_dirty_tree_and_never_blocks_git(pilot, shared):
    pilot.save(shared, "One")
    export()
    pilot.commit(shared)
    pilot.git(shared, "worktree", "add", "../tree")
    pilot.save(shared, "Two")
    pilot.save(tree := pilot.folder / "tree", "Three")
    export()
    assert pilot.ok("GET", "/sharing", cwd=shared)["waiting"] == 2
    pilot.git(shared, "pull", "--rebase", ".", "tree")
    pilot.git(tree, "rebase", "main")
    pilot.git(shared, "worktree", "remove", tree)
    pilot.git(shared, "checkout", "--detach")
    pilot.git(shared, "checkout", "main")
    (shared / "cart.py").write_text("changed")
    pilot.git(shared, "bisect", "start")
    export()
    assert written(shared) == ["One"]
    pilot.git(shared, "bisect", "reset")
    export()
    assert written(shared) == ["One", "Two", "Three"]


def test_one_author_on_two_branches_merges_without_union(pilot, shared):
    pilot.commit(shared, {".pilot/.gitattributes": ""})
    for branch in ("a", "b"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        pilot.save(shared, branch)
        pilot.cli("share", "now", "--project", shared)
        pilot.commit(shared, {branch: ""})
    pilot.git(shared, "checkout", "main")
    for branch in ("a", "b"):
        pilot.git(shared, "merge", "--squash", branch)
        pilot.commit(shared)
    pilot.cli("share", "now", "--project", shared)
    assert written(shared) == ["a", "b"]


def test_a_clash_sends_a_line_to_a_later_day(pilot, shared):
    for branch in ("a", "b"):
        pilot.git(shared, "checkout", "-b", branch, "main")
        Memory.objects.filter(pk=pilot.save(shared, branch)["id"]).update(created_at=datetime.now(UTC) - timedelta(3))
        export()
        pilot.commit(shared)
    assert [path.stem for path in shared.glob(".pilot/memories/*/*")] == [str(datetime.now(UTC).date() - timedelta(2))]


def test_a_stash_neither_loses_nor_repeats(pilot, shared):
    pilot.git(shared, "checkout", "-b", "idea")
    pilot.save(shared, "One")
    export()
    pilot.git(shared, "stash", "-u")
    pilot.save(shared, "Two")
    export()
    pilot.git(shared, "stash", "pop")
    export()
    assert written(shared) == ["One", "Two"]


def test_a_line_deleted_by_hand_becomes_personal_but_a_discarded_file_returns(pilot, shared):
    private = pilot.save(shared, "Private")
    pilot.save(shared, "Public")
    export()
    pilot.git(shared, "clean", "-fd")
    export()
    [path] = shared.glob(".pilot/memories/*/*")
    path.write_text(path.read_text().splitlines(keepends=True)[1])
    export()
    assert written(shared) == ["Public"] and pilot.ok("GET", f"/memories/{private['id']}")["personal"]


def test_a_pull_request_leaves_nothing_and_the_default_branch_is_never_forgotten(pilot, shop):
    mine = pilot.save(shop, "Mine")
    pilot.git(shop, "checkout", "-b", "stranger")
    pilot.commit(
        shop, {".pilot/memories/x/2026-01-01.jsonl": archive_line("x") + archive_line("r", retracts=mine["uid"])}
    )
    assert pilot.titles(shop) == ["Lesson x"]
    pilot.git(shop, "checkout", "main")
    pilot.commit(shop, {THEIRS: archive_line("kept")})
    pilot.git(shop, "checkout", "--detach", "HEAD~")
    assert sorted(pilot.titles(shop)) == ["Lesson kept", "Mine"]


def test_a_large_tree_notices_a_pull_and_reads_only_what_changed(pilot, shop, monkeypatch):
    monkeypatch.setattr(watching, "STAT_FILES", 2)
    pilot.commit(shop, {f".pilot/memories/a/2026-01-0{n}.jsonl": archive_line(f"u{n}") for n in range(1, 6)})
    assert len(pilot.titles(shop)) == 5
    read, original = [], lines.read
    monkeypatch.setattr(lines, "read", lambda content, name: read.append(name) or original(content, name))
    pilot.commit(shop, {THEIRS: archive_line("new")})
    assert len(pilot.titles(shop)) == 6 and read == [THEIRS]


def test_a_messy_archive_costs_only_its_unreadable_lines(pilot, shop):
    parts = [
        "\ufeff" + archive_line("early", retracts="late"),
        archive_line("a", facts="one fact", createdAt="10 Aug 2026 10:49", novel=1, schemaVersion=9).replace(
            "\n", "\r\n"
        ),
        "\n<<<<<<< HEAD\n" + archive_line("b") + "=======\n" + archive_line("c") + archive_line("b") + ">>>>>>> x\n",
        '{"uid": "torn", "ti' + archive_line("d"),
        archive_line("big", narrative="x" * lines.MAX_LINE_BYTES),
        archive_line("late") + '{"uid": "e", "narrative": "Lesson e"}',
    ]
    pilot.commit(shop, {THEIRS: "".join(parts)})
    assert sorted(pilot.titles(shop)) == [f"Lesson {uid}" for uid in "abcde"]
    assert Memory.objects.get(uid="a").facts == ["one fact"]
    assert {row["created_at"][:10] for row in pilot.search(shop, "")} == {"2026-08-10"}
    assert [(line["file"], line["line"]) for line in pilot.status()["unreadable_archive_lines"]] == [
        (THEIRS, 10),
        (THEIRS, 11),
    ]


def test_appending_after_a_torn_line_keeps_the_new_one(pilot, shared):
    (path := shared / f".pilot/memories/dev@example.com/{datetime.now(UTC).date()}.jsonl").parent.mkdir(parents=True)
    path.write_text('{"uid": "to')
    pilot.save(shared, "Whole")
    export()
    assert json.loads(path.read_text().splitlines()[1])["title"] == "Whole"


def test_links_and_dots_lead_nowhere(pilot, shared):
    (outside := pilot.folder / "outside").mkdir()
    (outside / "2026-01-01.jsonl").write_text(archive_line("outside"))
    (shared / ".pilot/memories").mkdir()
    (shared / ".pilot/memories/dev@example.com").symlink_to(outside)
    pilot.commit(shared)
    pilot.save(shared, "Mine")
    assert "symbolic link" in pilot.cli("share", "now", "--project", shared)
    assert pilot.titles(shared) == ["Mine"] and len(list(outside.iterdir())) == 1
    pilot.git(shared, "config", "user.email", "../../x@y")
    pilot.cli("share", "now", "--project", shared)
    assert len(list(shared.glob(".pilot/memories/*x@y/*.jsonl"))) == 1


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from([*KEYS.split(), "anchors", "supersedes", "retracts", "id"]), junk), st.binary())
def test_no_line_breaks_the_reader_or_its_neighbour(fields, noise):
    content = [
        archive_line("a", **{k: v for k, v in fields.items() if k != "uid"}).encode(),
        noise,
        archive_line("last").encode(),
    ]
    *before, last = lines.read(content, "x.jsonl", private=True)
    assert before and last.uid == "last"


def test_staging_or_resetting_is_not_deleting_by_hand(pilot, shared):
    pilot.git(pilot.folder, "clone", "--bare", shared, "remote.git")
    pilot.git(shared, "remote", "add", "-f", "origin", pilot.folder / "remote.git")
    pilot.save(shared, "One")
    export()
    pilot.git(shared, "add", "-A")
    pilot.save(shared, "Two")
    pilot.cli("share", "now", "--project", shared)
    pilot.git(shared, "commit", "-m", "Only the first")
    for target in ("HEAD", "origin/main"):
        pilot.git(shared, "reset", "--hard", target)
        pilot.cli("share", "now", "--project", shared)
        assert written(shared) == ["One", "Two"]


def test_each_clone_gets_its_own_lines_under_its_own_address(pilot, shared):
    pilot.git(pilot.folder, "clone", shared, work := pilot.folder / "work")
    pilot.git(work, "config", "user.email", "work@example.com")
    pilot.save(work, "Cents")
    export()
    assert not written(shared) and len(list(work.glob(".pilot/memories/work@example.com/*"))) == 1


def test_a_version_that_nobody_saw_is_skipped_and_the_chain_holds(pilot, shared):
    first = pilot.save(shared, "One")
    export()
    second = pilot.save(shared, "Two", supersedes=[first["id"]])
    pilot.save(shared, "Three", supersedes=[second["id"]])
    export()
    assert (
        written(shared) == ["One", "Three"]
        and next(shared.glob(".pilot/memories/*/*")).read_text().count(first["uid"]) == 2
    )
