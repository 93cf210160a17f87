"""From a transcript to evidence, and on to a provider's request."""

import json

import pytest
import zstandard
from django.core.management import CommandError

from capture.providers import spend
from capture.registry import READERS
from capture.synthesis import backlog
from capture.transcripts import stream
from tests.capture.agents.steps import sample, texts
from tests.support.machine import SAMPLES, claude_lines

FINAL = "It now uses integer arithmetic on cents"
SAID = ("test_discount fails with 929", "Do not use round()", FINAL, "command FAILED", "edit FAILED", "| OK")
INJECTED = ("Finding 12", "MEMORY.md", "never use floats.", "vendor text", "Reproduce first", "/home/dev/shop")
NOVEL_FORMAT = '{"type": "turn.v9", "said": "hello"}\n'


def prompts(*words):
    """A transcript's lines, one for each prompt."""
    steps = [("user", word) for word in words]
    return claude_lines(*steps).splitlines(keepends=True)


def only_request(pilot):
    [request] = pilot.requests()
    return request["text"]


@pytest.fixture
def written(pilot, capture):
    """Captures a session whose transcript is by now these lines."""

    def run(*lines, agent="claude"):
        path = pilot.write("s1.jsonl", "".join(lines))
        capture(path, agent)
        return path

    return run


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_request_holds_only_what_was_said(pilot, capture, agent):
    pilot.provider(agent)
    capture(sample(agent), agent, surroundings="{}")
    request = only_request(pilot)
    for wanted in SAID:
        assert request.count(wanted) == 1, wanted
    for unwanted in INJECTED:
        assert unwanted not in request


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_what_a_long_sessions_files_repeat_is_captured_once(pilot, shop, agent):
    """It has a subagent, a compaction and a resume."""
    paths = (SAMPLES / agent / "transcripts").glob("2-*.jsonl")
    pilot.cli("import_transcripts", *paths, "--project", shop)
    assert texts(kind="prompt") == [
        "Use a subagent to find out why test_discount fails.",
        "Yes, fix it. Never use floats for money here.",
    ]
    assert len(texts(text="total() truncates a float: int(929.99) is 929.")) == 1
    assert len(texts(failed=True)) == 1
    assert not texts(text__contains="No fix yet")


def test_importing_what_a_hook_has_captured_adds_nothing(pilot, shop, capture):
    capture(sample("claude"))
    before = texts()
    pilot.cli("import_transcripts", sample("claude"), "--project", shop)
    assert texts() == before


def test_a_fork_adds_only_what_is_new_in_it(pilot, capture):
    capture(sample("claude"))
    before = texts()
    copied = sample("claude").read_text().replace("43d1cd8e", "ffffffff")
    fork = pilot.write("fork.jsonl", copied + claude_lines(("user", "Now the tax.")))
    capture(fork, session="fork")
    assert texts() == [*before, "Now the tax."]


def test_a_rollout_is_followed_into_the_compressed_archive(pilot, capture):
    lines = sample("codex").read_text().splitlines(keepends=True)
    path = pilot.write(".codex/sessions/2026/01/01/rollout-a.jsonl", "".join(lines[:20]))
    capture(path, "codex")

    path.unlink()
    archived = pilot.write(".codex/archived_sessions/rollout-a.jsonl.zst", "")
    archived.write_bytes(zstandard.compress(sample("codex").read_bytes()))
    pilot.cli("flush")
    assert len(texts(kind="prompt")) == 2
    assert len(texts(text__contains=FINAL)) == 1


def test_lines_that_cannot_be_read_cost_only_themselves(pilot, written):
    one, two = prompts("One", "Two")
    too_long = json.dumps({"x": "x" * stream.MAX_LINE_BYTES}) + "\n"
    written(one, '{"type": "novel"}\n', "not JSON\n", too_long, two)
    assert texts() == ["One", "Two"]
    assert pilot.status()["unreadable_transcript_lines"] == 2


def test_a_half_written_line_is_read_when_it_is_whole(written):
    one, two = prompts("One", "Two")
    written(one, two[:40])
    written(one, two)
    assert texts() == ["One", "Two"]


def test_a_transcript_that_has_become_shorter_is_read_again(written):
    one, two, three, four = prompts("One", "Two", "Three", "Four")
    written(one, two, three)
    written(one, four)
    assert texts() == ["One", "Two", "Three", "Four"]


def test_a_deleted_transcript_is_no_fault(pilot, written, capture):
    path = written(*prompts("One"))
    path.unlink()
    capture(path)
    assert texts() == ["One"]
    assert not pilot.status()["unrecognised_transcripts"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_status_tells_of_a_format_that_is_not_recognised(pilot, written, agent):
    path = written(NOVEL_FORMAT, agent=agent)
    assert pilot.status()["unrecognised_transcripts"] == [str(path)]
    assert "format may have changed" in pilot.cli("status")


def test_an_import_refuses_a_format_that_is_not_recognised(pilot):
    path = pilot.write("s1.jsonl", NOVEL_FORMAT)
    with pytest.raises(CommandError, match="no transcript"):
        pilot.cli("import_transcripts", path)


def test_an_import_reads_again_what_an_older_reader_did_not_recognise(pilot, shop, written, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(READERS["claude"], "events", lambda self, entry: iter(()))
        path = written(claude_lines(("user", "Why?"), cwd=shop))
    pilot.cli("import_transcripts", path)
    assert texts() == ["Why?"]


def test_a_result_written_before_its_call_is_kept(written):
    lines = claude_lines(("Bash", {"command": "make"}, "no rule", True))
    call, result = lines.splitlines(keepends=True)
    written(result)
    written(result, call)
    assert texts(failed=True) == ["$ make\nno rule"]


def test_a_noisy_failure_is_sent_briefly_with_its_fix(pilot, written):
    pilot.provider("claude")
    noise = ""
    for number in range(500):
        noise += f"\x1b[32mCompiling part {number}\x1b[0m\n 5%\r 50%\r100% [====]\n"
    output = noise + "error: no rule for ui\n" + "word " * 2000
    failure = ("Bash", {"command": "make"}, output, True)
    fix = ("Bash", {"command": "make"}, "built")
    written(claude_lines(failure, failure, failure, fix))

    request = only_request(pilot)
    assert "FAILED, 3 times" in request
    assert "error: no rule for ui" in request
    assert "| built" in request
    assert "\x1b" not in request
    assert len(request) < 2500


def test_routine_traffic_makes_no_call(pilot, written):
    pilot.provider("claude")
    steps = [
        ("user", "ok, continue"),
        ("agent", "Let me check the status."),
        ("Bash", {"command": "git status && ls | head"}, "clean"),
        ("Read", {"file_path": "/work/shop/cart.py"}, "code"),
        ("agent", "Done."),
    ]
    written(claude_lines(*steps))
    assert not pilot.requests()
    assert not pilot.status()["pending_evidence"]


def test_work_on_memory_itself_is_not_evidence(written):
    steps = [
        ("mcp__pilot__search", {"query": "x"}, "#1 Recalled"),
        ("Bash", {"command": "pilot-memory show 1"}, "#1 Recalled"),
        ("Write", {"file_path": "/home/a/.claude/projects/-x/memory/notes.md", "content": "Recalled"}, "ok"),
        ("agent", "Done."),
    ]
    written(claude_lines(*steps))
    assert texts() == ["Done."]


def test_a_command_that_also_reads_an_instruction_file_is_kept(written):
    written(claude_lines(("Bash", {"command": "cat AGENTS.md && pytest"}, "1 failed", True)))
    assert texts() == ["$ cat AGENTS.md && pytest\n1 failed"]


def test_a_prompt_that_only_mentions_tags_is_kept_whole(written):
    said = "Why do `<private>` and <system-reminder> break? Never use floats."
    written(*prompts(said))
    assert texts() == [said]


def test_a_private_tag_that_is_not_closed_hides_the_rest(written):
    written(*prompts("Keep <private>this"))
    assert texts() == ["Keep [private]"]


def test_secrets_reach_neither_the_data_folder_nor_a_provider(pilot, written):
    pilot.provider("claude")
    steps = [
        ("user", "Use ghp_" + "SECRET1" * 6 + " <private>my SECRET2</private> to deploy"),
        ("Bash", {"command": "PGPASSWORD=SECRET3 psql"}, "url: postgres://app:SECRET4@db/x"),
        ("Edit", {"file_path": "/work/shop/.env", "old_string": "", "new_string": "ODD=SECRET5"}, "ok"),
        ("Bash", {"command": "curl -H 'Authorization: Bearer SECRET6'"}, ""),
    ]
    *lines, _unwritten_result = claude_lines(*steps).splitlines(keepends=True)
    written(*lines)
    request = only_request(pilot)
    assert "to deploy" in request
    assert "SECRET" not in request
    assert not pilot.files_holding("SECRET")


@pytest.fixture
def three_batches(pilot, shop):
    pilot.provider("claude")
    steps = [("user", f"Step {number}: " + "reason " * 700) for number in range(25)]
    return pilot.write("s1.jsonl", claude_lines(*steps, cwd=shop))


def test_a_dry_run_stores_nothing(pilot, three_batches):
    pilot.cli("import_transcripts", three_batches, "--dry-run")
    assert not pilot.requests()
    assert not pilot.sql("SELECT 1 FROM memories_project")


def test_a_dry_run_prints_what_is_later_sent(pilot, three_batches):
    printed = pilot.cli("import_transcripts", three_batches, "--dry-run")
    assert "tokens in 3 calls" in pilot.cli("import_transcripts", three_batches)
    pilot.cli("flush")
    first, second, third = pilot.requests()
    for request in (first, second, third):
        assert request["text"] in printed
    assert "Step 0" in third["text"]  # the goal


def test_a_second_import_sends_nothing_again(pilot, shop):
    pilot.provider("claude")
    path = pilot.write("s1.jsonl", claude_lines(("user", "LESSON cents"), cwd=shop))
    for _ in range(2):
        pilot.cli("import_transcripts", path)
        pilot.cli("flush")
    assert len(pilot.requests()) == 1


@pytest.fixture
def queued_import(pilot, shop, monkeypatch):
    """Starts an import of three past sessions, of which two are the shop's, and returns what it printed."""
    monkeypatch.setattr(backlog, "WINDOW_BYTES", 10)
    folders = {"a": shop, "b": shop / "removed-worktree", "c": pilot.repository("unrelated")}
    for name, cwd in folders.items():
        lines = claude_lines(("user", f"LESSON past_{name}"), session=name, cwd=cwd)
        pilot.write(f".claude/projects/x/{name}.jsonl", lines)
    return pilot.cli("import_transcripts", "--project", shop)


def test_an_import_stores_the_history_at_once_and_queues_its_synthesis(pilot, queued_import):
    assert "goes on by itself" in queued_import
    assert len(texts()) == 2
    assert pilot.status()["transcripts_to_import"] == 2


def test_an_import_is_distilled_behind_live_work(pilot, shop, queued_import, monkeypatch):
    pilot.tell(shop, "LESSON live")
    pilot.provider("claude", tokens=spend.IMPORT_TOKENS)
    pilot.cli("flush")
    assert pilot.sql("SELECT title FROM memories_memory") == [("live",)]

    monkeypatch.setattr(spend, "IMPORT_TOKENS", 10**9)
    pilot.cli("flush")
    assert sorted(pilot.titles(shop)) == ["live", "past_a", "past_b"]
