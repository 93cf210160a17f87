import difflib
import hashlib
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from django.core.management import CommandError
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from knowledge import frontmatter
from pilot_site import retention
from tests.machine import archive_line, eventually

HANDMADE = (
    "\ufeff---\r\n# Why this exists\r\ntype: Metric\r\ntitle: no\r\ntags: a, b\r\nstatus: draft  # for now\r\n\r\n"
    "# Checked\r\nverified: {  by: 'human:a',  at: 2026-01-01 }\r\nstale_after: 2020-01-01\r\nodd: [1.10]\r\n---\r\n"
    "\r\nSee [one](/b/one.md), [two](../two.md), [out](../../x.md) and `[code](c.md)`.\r\n"
)


def write(shop, name, text):
    (path := shop / ".pilot/knowledge" / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def put(pilot, shop, name, **fields):
    return pilot.api("PUT", f"/knowledge/{name}", {"cwd": shop} | fields)


def get(pilot, shop, name, **query):
    return pilot.ok("GET", f"/knowledge/{name}", cwd=shop, **query)


def changed_lines(before, after):
    return [line for line in difflib.ndiff(before.splitlines(True), after.splitlines(True)) if line[0] in "+-"]


def test_where_a_concept_goes_and_the_same_id_in_both(pilot, shop):
    assert put(pilot, shop, "money", type="Decision", body="Mine").json()["scope"] == "personal"
    assert not (shop / ".pilot").exists()
    pilot.cli("share", "on", "--project", shop)
    assert put(pilot, shop, "tax", type="Decision").json()["scope"] == "project"
    revision = get(pilot, shop, "money")["revision"]
    assert put(pilot, shop, "money", title="Money", expected_revision=revision).json()["scope"] == "personal"
    assert put(pilot, shop, "money", type="Decision", body="Ours", scope="project").json()["also_in"] == "personal"
    assert {row["origin"] for row in pilot.search(shop, "money")} == {"project", "personal"}
    assert get(pilot, shop, "money", scope="personal")["body"] == "Mine\n"


def test_a_handmade_file_is_read_and_revised_with_care(pilot, shop):
    path = write(shop, "a/metric.md", HANDMADE)
    write(shop, "b/one.md", "---\ntype: Note\ntimestamp: 2025-05-28T22:53:05+00:00\nverified: [{by: ci}]\n---\n")
    concept, one = get(pilot, shop, "a/metric"), get(pilot, shop, "b/one")
    assert (concept["title"], concept["tags"], concept["trust"], concept["stale"]) == (
        "no",
        ["a", "b"],
        "human-reviewed",
        True,
    )
    assert concept["links"] == ["b/one", "two"] and concept["frontmatter"]["odd"] == ["1.10"]
    assert (one["backlinks"], one["trust"], one["generated"]["at"][:10]) == (
        ["a/metric"],
        "machine-confirmed",
        "2025-05-28",
    )

    saved = put(
        pilot, shop, "a/metric", status="deprecated", body=concept["body"], expected_revision=concept["revision"]
    )
    assert path.read_bytes().decode() == HANDMADE.replace("draft", "deprecated")
    assert "deprecated, stale" in pilot.cli("knowledge", "search", "metric", "--project", shop)
    for stale in ({}, {"expected_revision": concept["revision"]}):
        refused = put(pilot, shop, "a/metric", title="Late", **stale)
        assert refused.status_code == 409 and saved.json()["revision"] in refused.json()["detail"]


def test_a_save_redacts_cites_and_keeps_the_reserved_files(pilot, shop):
    index, log = (
        write(shop, "index.md", "# Mine\n\nBy hand.\n"),
        write(shop, "log.md", "# Log\n\n## 2020-01-01\n* By hand\n"),
    )
    memory = pilot.save(shop, "Cents")
    fields = {"type": "Decision", "title": "A [b]: 1.10", "body": "API_KEY=abcd1234efgh", "memories": [memory["id"]]}
    saved = put(pilot, shop, "d/money", scope="project", agent="human:me", **fields).json()
    assert saved["body"] == "API_KEY=[REDACTED]\n" and saved["sources"][0]["resource"].endswith(memory["uid"])
    assert not saved["generated"]["by"].startswith("human:") and saved["title"] == "A [b]: 1.10"
    pilot.cli("knowledge", "deprecate", "d/money", "--project", shop)
    assert index.read_text().startswith("# Mine\n\nBy hand.\n") and index.read_text().count("(d/money.md)") == 1
    assert [word in log.read_text() for word in ("Creation", "Deprecation", "* By hand")] == [True] * 3
    assert "0 errors, 0 pieces" in pilot.cli("knowledge", "validate", "--project", shop)


def test_a_deep_passage_is_found_in_the_asking_checkout_only(pilot, shop):
    pilot.git(shop, "worktree", "add", "../tree")
    path = write(
        shop, "long.md", "---\ntype: Note\n---\n" + "".join(f"Filler {n}.\n\n" for n in range(3000)) + "The zebra rule."
    )
    [row] = pilot.search(shop, "zebra")
    assert "zebra rule" in row["snippet"] and not pilot.search(pilot.folder / "tree", "zebra")
    path.unlink()
    assert not pilot.search(shop, "zebra")


@pytest.mark.slow
def test_many_changed_files_are_read_in_the_background(pilot, shop):
    for number in range(60):
        write(shop, f"c{number}.md", "---\ntype: Note\n---\nzebra")
    pilot.run("start")
    assert "still being read" in pilot.http("GET", "/search", cwd=shop, query="zebra")[1]["notices"][0]
    eventually(lambda: pilot.http("GET", "/search", cwd=shop, query="zebra")[1]["results"])


def test_broken_files_are_reported_and_hide_nothing(pilot, shop):
    write(shop, "alias.md", "---\ntype: Note\na: &a [1]\nb: *a\n---\n")
    write(shop, "colon.md", "---\ntype: Note\ntitle: a: b\n---\n")
    write(shop, "huge.md", "x" * (3 << 20))
    write(shop, "plain.md", "No frontmatter")
    write(shop, "good.md", "---\ntype: Note\nstale_after: 2026-02-30\n---\nzebra [x](gone.md)")
    assert pilot.titles(shop, "zebra") == ["good"]
    done = pilot.run("knowledge", "validate", "--json", cwd=shop, check=False)
    report = {
        level: [(Path(f["file"]).stem, f["line"]) for f in json.loads(done.stdout)[level]]
        for level in ("errors", "advice")
    }
    assert report == {
        "errors": [("huge", 1), ("alias", 4), ("colon", 3), ("plain", 1)],
        "advice": [("good", 3), ("good", 5)],
    }
    assert done.returncode == 1


def test_nothing_reaches_outside_the_bundle(pilot, shop):
    (outside := pilot.folder / "outside").mkdir()
    (outside / "x.md").write_text("---\ntype: Note\n---\nzebra")
    write(shop, "a.md", "").with_name("link").symlink_to(outside)
    for name in ("../x", "%2Fetc/x", "link/x", "link/new", "index", "a/.git/x", "a%00b"):
        assert put(pilot, shop, name, type="Note", scope="project").status_code == 422
        assert pilot.api("GET", f"/knowledge/{name}", cwd=shop).status_code == 422
    with zipfile.ZipFile(archive := pilot.home / "bad.zip", "w") as bad:
        bad.writestr("../escaped.md", "---\ntype: Note\n---\n")
    with pytest.raises(CommandError, match="outside"):
        pilot.cli("knowledge", "import", archive, "--project", shop)
    with tarfile.open(archive := pilot.home / "links.tar", "w") as tarball:
        tarball.add(shop / ".pilot/knowledge", ".")
    assert "link: It is a link" in pilot.cli("knowledge", "import", archive, "--project", shop).replace(":1", "")
    assert not pilot.search(shop, "zebra") and os.listdir(outside) == ["x.md"]


@pytest.mark.parametrize("name", ["out", "out.zip", "out.tar.gz"])
def test_export_and_import_keep_bytes_and_what_differs(pilot, shop, name):
    write(shop, "a/metric.md", HANDMADE)
    write(shop, "same.md", "---\ntype: Note\n---\n")
    pilot.cli("knowledge", "export", pilot.home / name, "--project", shop)
    second = pilot.repository("second")
    mine = write(second, "same.md", "---\ntype: Mine\n---\n")
    report = pilot.json("knowledge", "import", pilot.home / name, "--project", second, "--scope", "project")
    assert report["kept"] == ["same.md"] and "Mine" in mine.read_text()
    assert (second / ".pilot/knowledge/a/metric.md").read_bytes() == HANDMADE.encode()


@pytest.mark.parametrize(("bundle", "query"), [("acme_retail", "gross margin"), ("ga4", "purchasers")])
def test_public_bundles(pilot, shop, public, bundle, query):
    source, out = public / "okf" / bundle, pilot.home / "out"
    assert "0 errors" in pilot.cli("knowledge", "validate", source)
    pilot.cli("knowledge", "import", source, "--project", shop, "--scope", "project")
    assert query.split()[-1] in pilot.search(shop, query)[0]["id"]
    pilot.cli("knowledge", "export", out, "--project", shop)
    for path in source.rglob("*.md"):
        name = path.relative_to(source)
        assert (out / name).read_bytes() == path.read_bytes()
        if name.name not in ("index.md", "log.md"):
            put(pilot, shop, name, title="New", expected_revision=get(pilot, shop, name)["revision"])
            changes = changed_lines(path.read_text(), (shop / ".pilot/knowledge" / name).read_text())
            assert len(changes) == 2 and all(line[2:].startswith("title:") for line in changes)


def test_routine_work_opens_no_concept(pilot, shop):
    write(shop, "a.md", "---\ntype: Note\n---\nzebra")
    assert pilot.search(shop, "zebra")
    write(shop, "b.md", "---\ntype: Note\n---\nzebra")
    touched = []
    sys.addaudithook(
        lambda event, args: (
            event in ("open", "os.scandir") and ".pilot/knowledge" in str(args[0]) and touched.append(args)
        )
    )
    pilot.provider(
        "claude",
        findings=[
            {"type": "bugfix", "title": "zebra", "narrative": "", "evidence": [1], "files": [".pilot/knowledge/a.md"]}
        ],
    )
    pilot.tell(shop, "The zebra in .pilot/knowledge/a.md")
    for command in (["flush"], ["status"], ["reindex"], ["backup"]):
        pilot.cli(*command)
    for command in (["share", "on"], ["export_memories", "x.jsonl"], ["import_memories", "x.jsonl"]):
        pilot.cli(*command, "--project", shop)
    retention.prune()
    pilot.ok("POST", "/context", {"cwd": shop, "agent": "a", "session": "s", "prompt": "what about zebra stripes here"})
    assert all(pilot.browser().get(page).status_code == 200 for page in ("/", "/?q=zebra", "/status/"))
    assert not touched
    assert len(pilot.search(shop, "zebra", scope="knowledge")) == 2 and touched


def copy_of(uid, extra="", front=""):
    body = f"# Lesson {uid}\n\nThe story of {uid}.\n{extra}\n```json\n{archive_line(uid)}```\n"
    return f"---\ntype: bugfix\ntitle: Lesson {uid}\n{front}---\n\n{body}"


@pytest.fixture
def copies(shop):
    body = "Any wording that the converter liked.\n"
    checked = f"---\ntype: Memory\nsha256: {hashlib.sha256(body.encode()).hexdigest()}\nrecord: %s---\n{body}"
    flat = "".join(f"{key}: {json.dumps(value)}\n" for key, value in json.loads(archive_line("c")).items())
    texts = {"a": copy_of("a"), "b": checked % archive_line("b"), "c": f"---\n{flat}---\nThe story of c.\n"}
    texts |= {"added": copy_of("d", "My note.\n"), "verified": copy_of("e", front="verified: {by: 'human:a'}\n")}
    texts |= {"reworded": checked % archive_line("f") + "More.\n", "own": "---\ntype: Note\n---\nschemaVersion"}
    for name, text in texts.items():
        write(shop, f"{name}.md", text)


@pytest.mark.parametrize(("facts", "removed"), [("- A\n- B", 1), ("- B\n- A", 0), ("- **A**\n- B", 0), ("- A", 0)])
def test_a_copy_must_say_exactly_what_its_record_says(pilot, shop, facts, removed):
    write(shop, "a.md", copy_of("a", f"\n## Facts\n{facts}\n").replace('"facts": []', '"facts": ["A", "B"]'))
    assert len(pilot.json("knowledge", "recover", "--project", shop)["removed"]) == removed


def check_recovered(shop):
    assert sorted(path.stem for path in shop.glob(".pilot/knowledge/*")) == ["added", "own", "reworded", "verified"]
    lines = (shop / ".pilot/memories/other@example.com/2026-08-10.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["uid"] for line in lines) == list("abcdef")


def test_recovery_removes_only_unchanged_copies(pilot, shop, copies):
    assert len(pilot.json("knowledge", "recover", "--dry-run", "--project", shop)["removed"]) == 3
    assert not (shop / ".pilot/memories").exists()
    for _ in range(2):
        pilot.cli("knowledge", "sync", "--project", shop)
        check_recovered(shop)
    assert len(pilot.titles(shop, scope="memories")) == 6


@pytest.mark.parametrize("step", range(0, 36, 2))
@pytest.mark.slow
def test_recovery_can_be_killed_at_any_step(pilot, shop, copies, step):
    pilot.titles(shop, scope="memories")
    connection.close()
    if not (child := os.fork()):
        steps = iter(range(step))
        sys.addaudithook(lambda event, args: ".pilot/" in str(args[:1]) and next(steps, None) is None and os._exit(9))
        pilot.cli("knowledge", "recover", "--project", shop)
        os._exit(0)
    assert os.waitpid(child, 0)[1]
    pilot.cli("knowledge", "recover", "--project", shop)
    check_recovered(shop)


@given(
    st.lists(
        st.sampled_from([*"-:[]{}&*!|>'\"#?%\n\t\\ a1\x00\x85", "\n  ", "type: ", "---\n", "\\U9", "\\ud800"])
    ).map("".join)
)
def test_any_frontmatter_is_read_or_refused(text):
    try:
        document = frontmatter.parse(f"---\n{text}\n---\nbody")
    except frontmatter.Unreadable as error:
        assert error.line >= 1
    else:
        assert document.text == f"---\n{text}\n---\nbody" and json.dumps(document.data, ensure_ascii=False).encode()


words = st.text(st.characters(exclude_categories=["Cc", "Cs"]) | st.just("\n"), min_size=1)


@given(st.sampled_from(["title", "tags", "status", "verified", "new"]), words | st.lists(words, min_size=1))
def test_any_value_is_written_without_touching_other_lines(key, value):
    revised = frontmatter.with_values(frontmatter.parse(HANDMADE), {key: value})
    assert revised.data[key] == value
    assert [
        line for line in HANDMADE.split("\r\n") if line not in revised.text.split("\r\n") and not line.startswith(key)
    ] == []
