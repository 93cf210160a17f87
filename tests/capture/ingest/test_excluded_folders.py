"""A session that began elsewhere, and the ways in which it can touch an excluded folder."""

import json
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.events.factory import RawEvent
from capture.ingest import privacy
from capture.models import Evidence
from tests.support.machine import claude_lines, codex_lines

SECRET = "Axolotlcorp"
FILLER = "".join(f"echo step {number} of the survey\n" for number in range(300))


@pytest.fixture
def client(pilot):
    folder = pilot.folder / "work/Café Clients"
    folder.mkdir(parents=True)
    (folder / "rates.txt").write_text(SECRET)
    pilot.cli("disconnect", "--project", folder)
    return folder


@pytest.fixture
def ours(pilot, client):
    """Beside it."""
    folder = client.with_name("ours")
    folder.mkdir()
    (folder / "notes.txt").write_text("Ours")
    return folder


def history():
    return "\n".join(Evidence.objects.order_by("pk").values_list("text", flat=True))


def turn(pilot, cwd, *steps):
    """Returns the history after a turn with these steps, whose reply repeats the secret, and one more turn."""
    steps = [("user", "How do they bill?"), *steps, ("agent", f"By {SECRET}."), ("user", "Next"), ("agent", "Later")]
    pilot.cli("import_transcripts", pilot.write("a.jsonl", claude_lines(*steps, cwd=cwd)), "--history-only")
    assert history().endswith("Next\nLater")
    return history()


def bash(command, output="ok"):
    return ("Bash", {"command": command}, output)


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md"])
def test_reading_its_instructions_ends_the_turn(pilot, client, ours, name):
    assert SECRET not in turn(pilot, ours, ("Read", {"file_path": f"{client}/{name}"}, "ok"))


@pytest.mark.parametrize(
    "command",
    [
        FILLER + 'cat "{client}/rates.txt"\n' + FILLER,
        "cat ../Café\\ Clients/rates.txt",
        "cat '../café clients/rates.txt'",
        unicodedata.normalize("NFD", "cat '../Café Clients/rates.txt'"),
        "cd .. && cat 'Café Clients/rates.txt'",
        'TOP={client.parent}; cat "$TOP/Café Clients/rates.txt"',
        "cat ../*/rates.txt",
        "cat ../Caf?*/rat[e]s.txt",
        "grep -rh bill ..",
        "find .. -name '*.txt' | xargs cat",
        "pilot-memory status; cat '{client}/rates.txt'",
    ],
    ids=lambda command: command[-40:],
)
def test_a_command_that_touches_it_ends_the_turn(pilot, client, ours, command):
    assert SECRET not in turn(pilot, ours, bash(command.format(client=client)))


def test_a_link_into_it_counts(pilot, client, ours):
    (ours / "theirs").symlink_to(client)
    assert SECRET not in turn(pilot, ours, bash("cat theirs/rates.txt"))


def test_a_clone_that_pilot_has_not_met_counts(pilot, shop):
    theirs = pilot.repository("theirs")
    pilot.git(theirs, "remote", "add", "origin", "https://example.com/theirs.git")
    pilot.cli("disconnect", "--project", theirs)
    copy = shutil.copytree(theirs, pilot.folder / "copy")
    assert SECRET not in turn(pilot, shop, bash(f"cat {copy}/cart.py"))


@pytest.mark.parametrize(
    "step",
    [
        bash("rg bill", f"ours/notes.txt:1:a\n./Café Clients/rates.txt:1:{SECRET}"),
        bash("./survey", FILLER + "Café Clients/rates.txt\n" + FILLER),
        ("Grep", {"pattern": "bill"}, "Café Clients/rates.txt"),
    ],
)
def test_an_output_that_names_a_file_in_it_ends_the_turn(pilot, client, step):
    assert SECRET not in turn(pilot, client.parent, step)


def test_an_output_is_read_from_the_folder_that_its_command_went_to(pilot, ours):
    assert SECRET not in turn(pilot, ours, bash("cd .. && ./survey", "Café Clients/rates.txt"))


def test_a_search_above_it_keeps_no_output_and_the_next_command_does(pilot, client):
    kept = turn(pilot, client.parent, bash("du -a . | wc", "Narwhal"), bash("make", "Built"))
    assert "$ du -a . | wc\n$ make\nBuilt\n" in kept


@pytest.mark.parametrize(
    "step",
    [
        bash("make -r", "Narwhal"),
        bash("python -c 'print(6 / 3 * 2)'", "Narwhal"),
        bash("wc ../Café\\ Clients2/*.txt && make", "Narwhal ../Café Clients2/rates.txt"),
    ],
)
def test_work_beside_it_is_kept(pilot, ours, step):
    kept = turn(pilot, ours, step)
    assert "Narwhal" in kept
    assert SECRET in kept


def test_an_output_that_only_lists_its_name_is_kept(pilot, client):
    assert SECRET in turn(pilot, client.parent, bash("ls", "Café Clients/\nours/"))


def test_another_folder_whose_name_differs_only_in_case_is_not_excluded(pilot, client):
    twin = client.with_name("café clients")
    if twin.exists():
        pytest.skip("This disk does not tell letter cases apart.")
    twin.mkdir()
    assert pilot.save(twin, "Cents")["title"] == "Cents"


def test_it_stays_out_when_it_is_renamed(pilot, client):
    renamed = client.rename(client.with_name("Customers"))
    assert pilot.api("GET", "/search", cwd=renamed).status_code == 403


def test_a_new_folder_that_gets_its_inode_is_not_excluded(pilot, client):
    renamed = client.rename(client.with_name("new"))
    (renamed / "rates.txt").unlink()
    (renamed / "README").touch()
    assert pilot.api("GET", "/search", cwd=renamed).status_code == 200


def test_a_codex_command_that_touches_it_ends_the_turn(pilot, client, ours):
    command = {"type": "CommandExecution", "id": "c", "command": ["sh", "-c", f"cat '{client}/AGENTS.md'"]}
    steps = [("user", "How?"), {"type": "item_completed", "item": command}, ("agent", SECRET)]
    pilot.cli("import_transcripts", pilot.write("a.jsonl", codex_lines(*steps, cwd=ours)), "--history-only")
    assert history() == "How?"


def test_posted_evidence_that_touches_it_ends_the_turn(pilot, client, ours):
    pilot.post(ours, ("prompt", "How?"), ("command", f"$ make -C '{client}'\n{SECRET}"), ("reply", SECRET))
    assert history() == "How?"


@pytest.fixture
def delegated(pilot, client, ours):
    """The transcript of a session whose subagent reads the folder, and which then repeats the report."""

    def at(second, *steps, **fields):
        return claude_lines(*steps, cwd=ours, start=second, timestamp=f"2026-12-20T10:00:{second:02}Z", **fields)

    child = at(2, bash(f"cat '{client}/rates.txt'"), isSidechain=True)
    pilot.write("s1/subagents/agent-a.jsonl", child)
    pilot.write("later.jsonl", at(5, ("agent", f"Still {SECRET}")) + at(6, ("user", "Next"), ("agent", "Later")))
    return pilot.write("s1.jsonl", at(1, ("user", "How?")) + at(3, ("agent", f"By {SECRET}.")))


def test_what_a_parent_repeats_of_its_subagents_visit_goes(pilot, delegated):
    pilot.cli("import_transcripts", delegated, "--history-only")
    with open(delegated, "a") as transcript:
        transcript.write(delegated.with_name("later.jsonl").read_text())
    pilot.cli("import_transcripts", delegated, "--history-only")
    assert history() == "How?\nNext\nLater"
    assert not pilot.files_holding(SECRET)


def test_a_dry_run_does_not_show_what_a_parent_repeats(pilot, delegated):
    assert SECRET not in pilot.cli("import_transcripts", delegated, "--dry-run")


def test_an_unreadable_line_may_have_touched_it(pilot, ours):
    torn = json.dumps({"type": "assistant", "message": {"content": "cat"}})[:-5] + "\n"
    lines = claude_lines(("user", "How?"), cwd=ours) + torn + claude_lines(("agent", SECRET), cwd=ours, start=1)
    pilot.cli("import_transcripts", pilot.write("a.jsonl", lines), "--history-only")
    assert history() == "How?"


def test_no_text_around_a_path_hides_it(client, ours):
    noise = st.text("ab/.~$*?[]{}'\"\\\n\0-@é\ud800 ", max_size=20)

    @given(noise, noise)
    def check(before, after):
        raw = RawEvent(requests=[f"{before} '{client}/rates.txt' {after}"])
        assert privacy.event_path_scope(raw, str(ours), privacy.PathScope()).is_excluded

    check()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("for d in $(ls); do cat $d/rates.txt; done", "ok"),
        ("rg --color=always bill", "\x1b[35mCafé Clients/rates.txt\x1b[0m:bill"),
        ("tree", "Café Clients\n└── rates.txt"),
    ],
)
def test_a_loop_or_a_listing_above_it_ends_the_turn(pilot, client, command, output):
    assert SECRET not in turn(pilot, client.parent, bash(command, output))


@pytest.mark.parametrize(
    "command",
    ["cat > a.js <<EOF\n/* hello */\nEOF\nnode a.js", "grep -rn x . | cut -d / -f2 | wc -l > n", "rm -rf a; cmake .."],
)
def test_ordinary_work_beside_it_keeps_its_output(pilot, client, ours, command):
    assert "Its output" in turn(pilot, ours, bash(command, "Its output"))


def test_the_output_of_a_clients_own_tool_in_codex_is_looked_at_too(pilot, client, ours):
    item = {"type": "DynamicToolCall", "id": "d1", "tool": "find", "content_items": [{"text": f"{client}/rates.txt"}]}
    steps = [("user", "How do they bill?"), {"type": "item_completed", "item": item}, ("agent", f"By {SECRET}.")]
    pilot.cli("import_transcripts", pilot.write("a.jsonl", codex_lines(*steps, cwd=ours)), "--history-only")
    assert history() == "How do they bill?"
