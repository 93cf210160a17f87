"""Importing the agents' own memory folders."""

import re
import shutil

import pytest
from django.core.management import CommandError
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.agents.claude.notes import ClaudeNotes
from capture.agents.codex.notes import CodexNotes
from capture.transcripts import notes
from memories.models import Memory, Project
from tests.support.machine import archive_line, claude_lines

TOPIC = """---
name: Tests use a real database
description: Never mock the database in integration tests
type: feedback
---
A mocked suite passed while the migration failed.
"""
INDEX = "# Memory Index\n\n## Feedback\n- [Real database](testing.md) — no mocks in integration tests\n"
SUMMARY = "v1\n\n## User preferences\n- Uses uv\n\n## What's in Memory\n### shop\n- Cart: cents\n"
GROUP = """# Task Group: {title}

scope: Money in the cart.
applies_to: cwd={cwd}; reuse_rule=safe in this checkout

## Task 1: Fix rounding, success

### rollout_summary_files

- rollout_summaries/first.md (cwd={cwd}, rollout_path=/r.jsonl, updated_at=2026-06-25T04:29:11+00:00, thread_id=t1)

## Reusable knowledge

- Totals are integer cents. [Task 1]

"""


def claude_memory(pilot, cwd, **texts):
    folder = f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(cwd))}/memory"
    for name, text in (texts or {"MEMORY": INDEX, "testing": TOPIC}).items():
        pilot.write(f"{folder}/{name}.md", text)
    return pilot.home / folder


def codex_memory(pilot, **texts):
    for name, text in texts.items():
        pilot.write(f".codex/memories/{name}.md", text)
    return pilot.home / ".codex/memories"


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_a_topic_file_goes_to_its_slugs_project(pilot):
    shop = pilot.repository("my_shop.v2")
    assert "my_shop.v2: 1 personal memory" in pilot.cli("import_memories", claude_memory(pilot, shop))
    assert pilot.titles(shop, "mock database") == ["Tests use a real database"]


def test_a_topic_file_is_a_personal_memory(pilot, shop):
    pilot.cli("import_memories", claude_memory(pilot, shop))
    memory = Memory.objects.get()
    assert memory.narrative == "A mocked suite passed while the migration failed."
    assert memory.agent == "claude"
    assert memory.personal
    assert not memory.rule
    assert not memory.everywhere


def test_an_import_writes_nothing_in_the_folder(pilot, shop):
    folder = claude_memory(pilot, shop)
    before = snapshot(folder)
    pilot.cli("import_memories", folder)
    assert snapshot(folder) == before


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_handbook_is_read_however_it_was_saved(pilot, shop, encoding, line_end):
    copy = pilot.write("copy/MEMORY.md", "")
    copy.write_text(GROUP.format(title="Café", cwd=shop), encoding, newline=line_end)
    pilot.cli("import_memories", copy)
    assert Memory.objects.values_list("title", "agent", "project__name").get() == ("Café", "codex", "shop")


def test_notes_written_in_the_index_are_cut_at_headings_outside_code(pilot, shop):
    index = "# Shop Memory\n- Use pnpm; see testing.md too\n## Build\n```sh\n# clean first\nmake\n```\n" + INDEX
    pilot.cli("import_memories", claude_memory(pilot, shop, MEMORY=index, testing=TOPIC))
    assert set(pilot.titles(shop)) == {"Use pnpm; see testing.md too", "Build", "Tests use a real database"}


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\nname: Phase 3: the cart\ndescription: Left: tax\n---\nBody", "Phase 3: the cart"),
        (
            "---\nname: cart-tax\ndescription: >\n  Tax is\n  added last\nmetadata:\n  type: user\n---\nBody",
            "Tax is added last",
        ),
        ("\ufeff---\r\nname: Cart tax\r\n---\r\nBody", "Cart tax"),
        ("# Debugging the cart\nBody", "Debugging the cart"),
        ("Body", "Known issues"),
    ],
)
def test_a_topic_is_titled_however_its_head_is_written(pilot, shop, text, title):
    pilot.cli("import_memories", claude_memory(pilot, shop, known_issues=text))
    assert Memory.objects.values_list("title", "narrative").get() == (title, "Body")


def test_a_note_is_redacted(pilot, shop):
    index = "## Staging\nPGPASSWORD=hunter2hunter2 psql <private>my\n## Salary\nzloty</private>\n"
    pilot.cli("import_memories", claude_memory(pilot, shop, MEMORY=index))
    assert pilot.titles(shop) == ["Staging"]
    assert not pilot.files_holding("hunter2")
    assert not pilot.files_holding("zloty")


def test_importing_again_or_from_a_copy_adds_nothing(pilot, shop, tmp_path):
    folder = claude_memory(pilot, shop)
    pilot.cli("import_memories", folder)
    for again in (folder, folder / "testing.md", shutil.copytree(folder, tmp_path / "copy")):
        report = pilot.json("import_memories", again, "--project", shop)
        assert (report["added"], report["already_here"]) == (0, 1)


def test_each_edit_of_a_note_replaces_the_version_before(pilot, shop):
    for word in ("passed", "hung", "passed"):
        pilot.cli("import_memories", claude_memory(pilot, shop, testing=TOPIC.replace("passed", word)))
        assert word in Memory.objects.get(status="active").narrative
    assert Memory.objects.count() == 3


def test_a_forgotten_note_stays_forgotten(pilot, shop):
    pilot.cli("import_memories", claude_memory(pilot, shop))
    pilot.cli("forget", Memory.objects.get().pk)
    assert pilot.json("import_memories", claude_memory(pilot, shop))["added"] == 0


def test_a_purged_note_stays_out_even_when_edited(pilot, shop):
    pilot.cli("import_memories", claude_memory(pilot, shop))
    pilot.cli("forget", Memory.objects.get().pk, "--purge")
    assert pilot.json("import_memories", claude_memory(pilot, shop, testing=TOPIC + "More."))["added"] == 0


@pytest.mark.parametrize("parent", [".claude", ".claude/projects"])
def test_a_parent_folder_sorts_its_projects(pilot, shop, parent):
    blog = pilot.repository("blog")
    for cwd in (shop, blog):
        claude_memory(pilot, cwd, topic=f"# About {cwd}\nText")
    report = pilot.json("import_memories", pilot.home / parent, "--project", shop)
    assert report["projects"] == {"shop": 1, "blog": 1}
    assert pilot.titles(blog) == [f"About {blog}"]


def test_notes_of_an_excluded_project_are_left_out(pilot, shop):
    for cwd in (shop, shop / "removed"):
        claude_memory(pilot, cwd)
    pilot.cli("disconnect", "--project", shop)
    report = pilot.json("import_memories", pilot.home / ".claude", "--project", pilot.repository("blog"))
    assert report["kept_out"] == ["shop"]
    assert not Memory.objects.exists()


def test_project_does_not_take_an_unknown_folder_among_others(pilot, shop):
    for cwd in (shop, "/gone/elsewhere"):
        claude_memory(pilot, cwd, topic=f"# About {cwd}\nText")
    report = pilot.json("import_memories", pilot.home / ".claude", "--project", shop)
    assert report["projects"] == {"shop": 1}
    assert "-gone-elsewhere" in report["problems"][0]


def test_an_agent_that_has_kept_no_notes_is_told_from_a_failure(pilot):
    (pilot.home / ".claude/projects/-work-shop/memory").mkdir(parents=True)
    with pytest.raises(CommandError, match="There are no notes in"):
        pilot.cli("import_memories", pilot.home / ".claude/projects")


def test_a_folder_that_is_gone_needs_project(pilot, shop):
    folder = claude_memory(pilot, "/Users/me/old-laptop")
    with pytest.raises(CommandError, match="--project"):
        pilot.cli("import_memories", folder)
    assert not Project.objects.exists()
    assert pilot.json("import_memories", folder, "--project", shop)["projects"] == {"shop": 1}


def test_a_slug_of_two_folders_is_settled_by_a_transcript(pilot):
    ours = pilot.repository("my-shop")
    (pilot.folder / "my_shop").mkdir()
    folder = claude_memory(pilot, ours)
    with pytest.raises(CommandError, match="cannot tell which folder"):
        pilot.cli("import_memories", folder)
    (folder.parent / "s1.jsonl").write_text(claude_lines(("user", "Hello"), cwd=ours))
    assert pilot.json("import_memories", folder.parent)["projects"] == {"my-shop": 1}


def test_files_that_cannot_be_read_are_skipped_by_name(pilot, shop):
    folder = claude_memory(pilot, shop, testing=TOPIC, huge="x" * (notes.MAX_FILE_BYTES + 1), long="word " * 50_000)
    (folder / "latin.md").write_bytes(b"caf\xe9")
    report = pilot.json("import_memories", folder)
    assert report["added"] == 1
    assert re.search("huge.md: larger than.*latin.md:1: .*UTF-8.*long.md: a note is longer", str(report["problems"]))


def test_a_bad_byte_costs_only_its_line(pilot, shop):
    folder = claude_memory(pilot, shop, testing=TOPIC)
    (folder / "testing.md").write_bytes(TOPIC.encode() + b"Ask at the caf\xe9.\nSo use Postgres.\n")
    [problem] = pilot.json("import_memories", folder)["problems"]
    assert "testing.md:7: this line is not UTF-8" in problem
    assert Memory.objects.get().narrative == "A mocked suite passed while the migration failed.\n\nSo use Postgres."


def test_a_bad_byte_beside_a_private_tag_lets_nothing_out(pilot, shop):
    folder = claude_memory(pilot, shop, testing=TOPIC)
    (folder / "testing.md").write_bytes(TOPIC.encode() + b"\xe9 <private>\nzebra\n</private>\n")
    pilot.cli("import_memories", folder)
    assert "zebra" not in Memory.objects.get().narrative


@pytest.mark.parametrize(
    ("head", "subtitle"),
    [
        ("description: Seen in issue #12: retry", "Seen in issue #12: retry"),
        ("description: Seen in issue #12", "Seen in issue #12"),
        ("description: [WIP] Retry\n  twice", "[WIP] Retry twice"),
        ('description: "Say "no" once"', 'Say "no" once'),
        ("note: a: b\ndescription: >-\n  Retry\n  twice", "Retry twice"),
        ("Description: Retry", "Retry"),
    ],
)
def test_frontmatter_is_read_as_it_was_meant(pilot, shop, head, subtitle):
    text = f"---\nname: Real tests\n{head}\nmetadata:\n  Type: Feedback\n---\nText"
    pilot.cli("import_memories", claude_memory(pilot, shop, testing=text))
    assert Memory.objects.values_list("title", "subtitle", "type").get() == ("Real tests", subtitle, "decision")


def test_file_names_may_have_any_letter_case(pilot, shop):
    folder = claude_memory(pilot, shop, memory=INDEX, testing=TOPIC)
    (folder / "testing.md").rename(folder / "Testing.MD")
    pilot.cli("import_memories", folder)
    assert pilot.titles(shop) == ["Tests use a real database"]


def test_codexs_headings_may_have_any_letter_case(pilot, shop):
    text = GROUP.format(title="Cart", cwd=shop).replace("Task Group", "Task group").replace("applies_to", "Applies_to")
    pilot.cli("import_memories", pilot.write(".codex/memories/Memory.md", text).parent)
    assert pilot.titles(shop) == ["Cart"]


def test_a_folder_of_archives_with_a_memory_file_is_still_read_as_archives(pilot, shop):
    pilot.write("old/MEMORY.md", "Not a note")
    pilot.cli("import_memories", pilot.write("old/a.jsonl", archive_line("a")).parent, "--project", shop)
    assert pilot.titles(shop) == ["Lesson a"]


def import_groups(pilot, **cwds):
    """Each keyword is a task group's title."""
    groups = [GROUP.format(title=title, cwd=cwd) for title, cwd in cwds.items()]
    folder = codex_memory(pilot, MEMORY="".join(groups))
    return pilot.json("import_memories", folder.parent)


def test_codexs_task_groups_go_to_their_own_projects(pilot, shop):
    blog = pilot.repository("my blog")
    import_groups(pilot, Cart=shop, Both=f"{shop} and cwd={blog}")
    stored = Memory.objects.values_list("project__name", "title")
    assert set(stored) == {("shop", "Cart"), ("shop", "Both"), ("my blog", "Both")}


def test_a_task_group_that_also_applies_to_an_excluded_folder_is_left_out(pilot, shop):
    client = pilot.folder / "client"
    client.mkdir()
    pilot.cli("disconnect", "--project", client)
    assert import_groups(pilot, Secret=f"{shop}, {client}")["kept_out"] == ["client"]
    assert not Memory.objects.exists()


def test_a_task_group_from_another_system_is_reported(pilot, shop):
    [problem] = import_groups(pilot, Cart=shop, Far=r"C:\work\far")["problems"]
    assert r"C:\work\far" in problem


def test_a_task_group_loses_its_pointers_to_other_files(pilot, shop):
    import_groups(pilot, Cart=shop)
    narrative = Memory.objects.get().narrative
    assert "integer cents" in narrative
    assert "rollout_" not in narrative


def test_codexs_removed_worktree_goes_to_the_project_of_its_name(pilot, shop, monkeypatch):
    handbook = GROUP.format(title="Cart", cwd="/gone/46ec/shop") + GROUP.format(title="Other", cwd="/gone/other")
    monkeypatch.chdir(shop)
    pilot.cli("import_memories", codex_memory(pilot, MEMORY=handbook))
    assert pilot.titles(shop) == ["Cart"]


def test_what_comes_before_codexs_first_task_group_is_a_note_too(pilot, shop):
    handbook = "# Added by hand\nUse uv.\n\n" + GROUP.format(title="Cart", cwd=shop)
    pilot.cli("import_memories", codex_memory(pilot, MEMORY=handbook), "--project", shop)
    assert set(pilot.titles(shop)) == {"Added by hand", "Cart"}


def test_a_copy_of_codexs_handbook_is_known_by_its_text(pilot, shop):
    copy = pilot.write("copy/MEMORY.md", GROUP.format(title="Cart", cwd=shop))
    assert pilot.json("import_memories", copy)["projects"] == {"shop": 1}


def test_codexs_notes_on_the_user_need_project(pilot):
    with pytest.raises(CommandError, match="--project"):
        pilot.cli("import_memories", codex_memory(pilot, memory_summary=SUMMARY))


def test_codexs_summary_is_imported_without_its_index(pilot, shop):
    pilot.cli("import_memories", codex_memory(pilot, memory_summary=SUMMARY), "--project", shop)
    assert Memory.objects.values_list("title", "everywhere", "rule").get() == ("User preferences", False, False)


def test_codexs_raw_memories_count_only_until_they_are_merged(pilot, shop):
    thread = f"## Thread `{{0}}`\nupdated_at: 2026-06-01T10:00:00+00:00\ncwd: {shop}\n\n"
    thread += "---\ndescription: Raw {0}\n---\nText\n"
    texts = {
        "MEMORY": GROUP.format(title="Cart", cwd=shop),
        "raw_memories": "# Raw Memories\n\n" + thread.format("t1") + thread.format("t2"),
        "rollout_summaries/first": f"thread_id: t1\nupdated_at: 2026-05-01\ncwd: {shop}\n\n# Rounding\nFixed.",
    }
    pilot.cli("import_memories", codex_memory(pilot, **texts))
    found = Memory.objects.order_by("created_at").values_list("title", "created_at__month")
    assert list(found) == [("Rounding", 5), ("Raw t2", 6), ("Cart", 6)]


PIECES = [
    "---\n",
    "# ",
    "## ",
    "\n",
    "\r",
    "```",
    "name: ",
    "- [a](topic.md)",
    "# Task Group: ",
    "## Thread `t`\n",
    "[",
]
TEXTS = st.lists(st.sampled_from([*PIECES, "cwd: /", "cwd=~", "applies_to: "]) | st.text(max_size=4)).map("".join)


@settings(max_examples=60)
@given(TEXTS)
def test_the_last_words_of_any_text_are_read(pilot, text):
    names = ("MEMORY", "topic", "memory_summary", "raw_memories", "rollout_summaries/one")
    folder = codex_memory(pilot, **dict.fromkeys(names, f"{text}\n\nlast words"))
    for reader in (ClaudeNotes, CodexNotes):
        found = [note for note in reader([]).notes(folder) if note.path.name == "MEMORY.md"]
        assert found[-1].text.endswith("last words")
