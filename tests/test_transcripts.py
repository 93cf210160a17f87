import json
import shutil

import pytest
import zstandard
from django.core.management import CommandError
from hypothesis import given, settings
from hypothesis import strategies as st

from capture import importing, spend
from capture.models import Evidence
from capture.transcripts import READERS
from tests.machine import SAMPLES, claude_lines

FINAL = "It now uses integer arithmetic on cents"


def texts(**conditions):
    return list(Evidence.objects.filter(**conditions).order_by("pk").values_list("text", flat=True))


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_request_holds_what_was_said_and_nothing_injected(pilot, capture, agent):
    pilot.provider(agent)
    capture(SAMPLES / agent / "transcripts/1-bugfix-interactive.jsonl", agent)
    [request] = [entry["text"] for entry in pilot.requests()]
    for wanted in (
        "test_discount fails with 929",
        "Do not use round()",
        FINAL,
        "command FAILED",
        "edit FAILED",
        "| OK",
    ):
        assert request.count(wanted) == 1, wanted
    for unwanted in (
        "Finding 12",
        "MEMORY.md",
        "never use floats.",
        "vendor text",
        "Reproduce first",
        "/home/dev/shop",
    ):
        assert unwanted not in request


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_subagents_compaction_and_resumes_are_captured_once(pilot, shop, agent):
    pilot.cli("import_transcripts", *(SAMPLES / agent / "transcripts").glob("2-*.jsonl"), "--project", shop)
    assert texts(kind="prompt") == [
        "Use a subagent to find out why test_discount fails.",
        "Yes, fix it. Never use floats for money here.",
    ]
    assert len(texts(text="total() truncates a float: int(929.99) is 929.")) == len(texts(failed=True)) == 1
    assert not texts(text__contains="No fix yet")


def test_hook_then_import_then_fork_adds_nothing(pilot, shop, capture):
    original = SAMPLES / "claude/transcripts/1-bugfix-interactive.jsonl"
    capture(original)
    before = texts()
    pilot.cli("import_transcripts", original, "--project", shop)
    fork = pilot.home / "fork.jsonl"
    fork.write_text(original.read_text().replace("43d1cd8e", "ffffffff") + claude_lines(("user", "Now the tax.")))
    capture(fork, session="fork")
    assert texts() == [*before, "Now the tax."]


def test_an_archived_and_compressed_rollout_is_followed(pilot, capture):
    lines = (SAMPLES / "codex/transcripts/1-bugfix-interactive.jsonl").read_bytes().splitlines(keepends=True)
    path = pilot.home / ".codex/sessions/2026/01/01/rollout-a.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"".join(lines[:20]))
    capture(path, "codex")
    path.unlink()
    (archive := pilot.home / ".codex/archived_sessions").mkdir()
    (archive / "rollout-a.jsonl.zst").write_bytes(zstandard.compress(b"".join(lines)))
    pilot.cli("flush")
    assert len(texts(kind="prompt")) == 2 and len(texts(text__contains=FINAL)) == 1


def test_damage_costs_only_what_cannot_be_read(pilot, capture):
    one, two, three, four = (
        claude_lines(*(("user", word) for word in ("One", "Two", "Three", "Four"))).encode().splitlines(True)
    )
    path = pilot.home / "s1.jsonl"
    huge = b'{"x": "' + b"x" * (50 << 20) + b'"}\n'
    path.write_bytes(one + b'{"type": "novel"}\n\xff\n' + huge + two.replace(b"Two", b"Tw\xffo") + three[:40])
    capture(path)
    assert texts() == ["One", "Tw\ufffdo"] and pilot.status()["unreadable_transcript_lines"] == 2
    with open(path, "ab") as file:
        file.write(three[40:])
    capture(path)
    path.write_bytes(one + four)
    capture(path)
    path.unlink()
    capture(path)
    assert texts() == ["One", "Tw\ufffdo", "Three", "Four"] and not pilot.status()["unrecognised_transcripts"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_status_tells_of_a_format_that_is_not_recognised(pilot, capture, agent):
    (path := pilot.home / "s1.jsonl").write_text('{"type": "turn.v9", "said": "hello"}\n')
    capture(path, agent)
    assert pilot.status()["unrecognised_transcripts"] == [str(path)] and "format may have changed" in pilot.cli(
        "status"
    )
    with pytest.raises(CommandError, match="no transcript"):
        pilot.cli("import_transcripts", path)


def test_an_import_reads_again_what_an_older_reader_did_not_recognise(pilot, shop, capture, monkeypatch):
    (path := pilot.home / "s1.jsonl").write_text(claude_lines(("user", "Why?"), cwd=shop))
    with monkeypatch.context() as older:
        older.setattr(READERS["claude"], "events", lambda self, entry: iter(()))
        capture(path)
    pilot.cli("import_transcripts", path)
    assert texts() == ["Why?"]


def test_a_result_written_before_its_call_is_kept(pilot, capture):
    call, result = claude_lines(("Bash", {"command": "make"}, "no rule", True)).splitlines(keepends=True)
    for lines in (result, result + call):
        (path := pilot.home / "s1.jsonl").write_text(lines)
        capture(path)
    assert texts(failed=True) == ["$ make\nno rule"]


def test_noise_is_collapsed_and_the_cure_is_kept(pilot, capture):
    pilot.provider("claude")
    noise = "".join(f"\x1b[32mCompiling part {n}\x1b[0m\n 5%\r 50%\r100% [====]\n" for n in range(500))
    failing = ("Bash", {"command": "make"}, f"{noise}error: no rule for ui\n{'word ' * 2000}", True)
    (path := pilot.home / "s1.jsonl").write_text(
        claude_lines(failing, failing, failing, ("Bash", {"command": "make"}, "built"))
    )
    capture(path)
    [request] = [entry["text"] for entry in pilot.requests()]
    assert "FAILED, 3 times" in request and "error: no rule for ui" in request and "| built" in request
    assert "\x1b" not in request and len(request) < 2500


def test_routine_traffic_and_memory_maintenance_make_no_call(pilot, capture):
    pilot.provider("claude")
    steps = [
        ("user", "ok, continue"),
        ("agent", "Let me check the status."),
        ("Bash", {"command": "git status && ls | head"}, "clean"),
        ("Read", {"file_path": "/work/shop/cart.py"}, "code"),
        ("mcp__pilot__search", {"query": "x"}, "#1 Recalled"),
        ("Bash", {"command": "pilot-memory show 1"}, "#1 Recalled"),
        ("Write", {"file_path": "/home/a/.claude/projects/-x/memory/notes.md", "content": "Recalled"}, "ok"),
        ("agent", "Done."),
    ]
    (path := pilot.home / "s1.jsonl").write_text(claude_lines(*steps))
    capture(path)
    assert not pilot.requests() and not pilot.status()["pending_evidence"] and not texts(text__contains="Recalled")


def test_secrets_reach_neither_the_data_folder_nor_a_provider(pilot, capture):
    pilot.provider("claude")
    steps = [
        ("user", "Use ghp_" + "SECRET1" * 6 + " <private>my SECRET2</private> to deploy"),
        ("Bash", {"command": "PGPASSWORD=SECRET3 psql"}, "url: postgres://app:SECRET4@db/x"),
        ("Edit", {"file_path": "/work/shop/.env", "old_string": "", "new_string": "ODD=SECRET5"}, "ok"),
    ]
    unanswered = claude_lines(("Bash", {"command": "curl -H 'Authorization: Bearer SECRET6'"}, ""), start=9).split(
        "\n"
    )[0]
    (path := pilot.home / "s1.jsonl").write_text(claude_lines(*steps) + unanswered + "\n")
    capture(path)
    assert "to deploy" in pilot.requests()[0]["text"] and "SECRET" not in pilot.requests()[0]["text"]
    assert not pilot.files_holding("SECRET")


def test_a_dry_run_prints_what_is_later_sent_and_stores_nothing(pilot, shop):
    pilot.provider("claude")
    steps = [("user", f"Step {n}: " + "reason " * 700) for n in range(25)]
    (path := pilot.home / "s1.jsonl").write_text(claude_lines(*steps, cwd=shop))
    printed = pilot.cli("import_transcripts", path, "--dry-run")
    assert not pilot.requests() and not pilot.sql("SELECT 1 FROM memories_project")
    assert "tokens in 3 calls" in pilot.cli("import_transcripts", path)
    pilot.cli("flush")
    assert [entry["text"] in printed for entry in pilot.requests()] == [True] * 3
    assert "Step 0" in pilot.requests()[2]["text"]  # the goal
    pilot.cli("import_transcripts", path)
    pilot.cli("flush")
    assert len(pilot.requests()) == 3


def test_an_import_is_distilled_behind_live_work(pilot, shop, monkeypatch):
    monkeypatch.setattr(importing, "WINDOW_BYTES", 10)
    (folder := pilot.home / ".claude/projects/x").mkdir(parents=True)
    for name, cwd in [("a", shop), ("b", shop / "removed-worktree"), ("c", pilot.repository("unrelated"))]:
        (folder / f"{name}.jsonl").write_text(claude_lines(("user", f"LESSON past_{name}"), session=name, cwd=cwd))
    assert "goes on by itself" in pilot.cli("import_transcripts", "--project", shop)
    assert len(texts()) == pilot.status()["transcripts_to_import"] == 2
    pilot.tell(shop, "LESSON live")
    pilot.provider("claude", tokens=spend.IMPORT_TOKENS)
    pilot.cli("flush")
    assert pilot.sql("SELECT title FROM memories_memory") == [("live",)]
    monkeypatch.setattr(spend, "IMPORT_TOKENS", 10**9)
    pilot.cli("flush")
    assert sorted(pilot.titles(shop)) == ["live", "past_a", "past_b"]


def said_in(path):
    """Typed prompts and final answers, found without the readers."""
    for entry in map(json.loads, path.read_text().splitlines()):
        payload, message = entry.get("payload", {}), entry.get("message", {})
        content = message.get("content")
        if payload.get("type") == "user_message":
            yield payload["message"]
        elif payload.get("item", {}).get("type") == "UserMessage" and "child" not in path.name:
            yield payload["item"]["content"][0]["text"]
        elif payload.get("last_agent_message"):
            yield payload["last_agent_message"]
        elif entry.get("attachment", {}).get("type") == "queued_command":
            yield entry["attachment"]["prompt"]
        elif message.get("stop_reason") == "end_turn":
            yield from (block["text"] for block in content if block["type"] == "text")
        elif entry["type"] == "user" and not any(map(entry.get, ("isMeta", "isSidechain", "isCompactSummary"))):
            for typed in [content] if isinstance(content, str) else [b["text"] for b in content if b["type"] == "text"]:
                if not typed.startswith(("<", "[Request")):
                    yield typed


def check_said_once(pilot, folder):
    for number, path in enumerate(sorted(folder.rglob("*.jsonl"))):
        (project := pilot.folder / f"project-{number}").mkdir()
        pilot.cli("import_transcripts", shutil.copy(path, project), "--project", project)
        cwd = next(
            e.get("cwd") or e["payload"]["cwd"]
            for e in map(json.loads, path.read_text().splitlines())
            if "cwd" in e or "payload" in e
        )
        stored = [text.replace(f"{cwd}/", "") for text in texts(session__checkout__path=str(project))]
        said = [text.strip().replace(f"{cwd}/", "") for text in said_in(path)]
        assert stored and all(stored.count(text) == said.count(text) for text in said), path
    assert not pilot.status()["unrecognised_transcripts"] and not pilot.status()["unreadable_transcript_lines"]


def test_each_prompt_and_final_answer_of_the_samples_is_there_once(pilot):
    check_said_once(pilot, SAMPLES)


@pytest.mark.slow
def test_each_prompt_and_final_answer_of_public_transcripts_is_there_once(pilot, public):
    check_said_once(pilot, public / "transcripts")


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


def mutated(value, data):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if not keys or data.draw(st.integers(0, 5)) == 0:
        return data.draw(junk)
    key = data.draw(st.sampled_from(keys))
    value[key] = mutated(value[key], data)
    return value


@pytest.mark.parametrize("agent", ["claude", "codex"])
@settings(max_examples=40)
@given(data=st.data())
def test_no_shape_of_line_breaks_a_reader(agent, data):
    reader = READERS[agent]({})
    for line in (SAMPLES / agent / "transcripts/1-bugfix-interactive.jsonl").read_text().splitlines():
        entry = json.loads(line)
        key = "payload" if agent == "codex" else "message"
        if key in entry:
            entry[key] = mutated(entry[key], data)
        assert all(event.text.encode() for event in reader.read(entry))
    assert json.loads(json.dumps(reader.state)) == reader.state


def test_mentioning_a_tag_or_an_instruction_file_loses_nothing(pilot, capture):
    said = "Why do `<private>` and <system-reminder> break? Never use floats."
    steps = [
        ("user", said),
        ("Bash", {"command": "cat AGENTS.md && pytest"}, "1 failed", True),
        ("user", "Keep <private>this"),
    ]
    (path := pilot.home / "s1.jsonl").write_text(claude_lines(*steps))
    capture(path)
    assert texts() == [said, "$ cat AGENTS.md && pytest\n1 failed", "Keep [private]"]
