"""What an agent is told when it has read a file."""

import pytest

from capture import tasks
from tests.support.machine import claude_lines
from tests.support.sessions import ago

LESSON = "Discounts are rounded down"
GOAL = "Reject expired coupons."


@pytest.fixture
def cited(pilot, shop):
    return pilot.save(shop, LESSON, files=["cart.py"])


def edit(pilot, folder, session="first", **fields):
    pilot.post(folder, ("prompt", GOAL), session=session, **fields)
    pilot.post(folder, ("edit", "Edited cart.py"), session=session, files=["cart.py"], **fields)


def read(pilot, folder, name="cart.py", **fields):
    return pilot.context(folder, files=[name], **fields)


def test_the_memory_that_cites_it_is_told_once(pilot, shop, cited):
    assert f"#{cited['id']} {LESSON}" in read(pilot, shop, str(shop / "cart.py"))
    assert read(pilot, shop) == ""


def test_a_path_is_relative_to_the_agents_folder(pilot, shop):
    pilot.commit(shop, {"src/tax.py": "rate = 1\n"})
    pilot.save(shop, LESSON, files=["src/tax.py"])

    assert LESSON in read(pilot, shop / "src", "tax.py")


def test_a_file_of_the_same_name_elsewhere_is_another_file(pilot, shop):
    pilot.commit(shop, {"old/cart.py": "total = 0\n"})
    pilot.save(shop, LESSON, files=["old/cart.py"])

    assert read(pilot, shop) == ""


def test_a_forgotten_memory_is_not_told(pilot, shop, cited):
    pilot.cli("forget", cited["id"])

    assert read(pilot, shop) == ""


def test_a_session_is_not_told_what_it_saved(pilot, shop):
    pilot.save(shop, LESSON, files=["cart.py"], session="new")

    assert read(pilot, shop) == ""


def test_a_memory_that_came_at_the_prompt_does_not_come_again(pilot, shop, cited):
    assert LESSON in pilot.context(shop, prompt="Look at cart.py")
    assert read(pilot, shop) == ""


def test_many_memories_fit_the_budget_and_do_not_come_a_few_at_each_read(pilot, shop):
    for subject in ("coupons", "refunds", "taxes", "shipping", "gifts", "invoices"):
        pilot.save(shop, f"About {subject}: {subject * 20}", files=["cart.py"])
    edit(pilot, shop)

    hint = read(pilot, shop)

    assert GOAL in hint
    assert "invoices" in hint
    assert "search with file" in hint
    assert len(hint.encode()) <= 400
    assert read(pilot, shop) == ""


def test_a_later_memory_about_the_file_is_told_too(pilot, shop, cited):
    read(pilot, shop)
    pilot.save(shop, "Coupons expire at midnight UTC", files=["cart.py"])

    assert "midnight" in read(pilot, shop)


@pytest.mark.parametrize(
    "command",
    [
        "sed -n '1,20p' cart.py",
        'cat "cart.py" | head',
        "cd src && nl -ba ../cart.py",
        "Get-Content cart.py",
        "LC_ALL=C head \\\n  cart\\.py",
        '# let\'s look\ncat "$PWD/cart.py"',
    ],
)
def test_a_read_through_the_shell_counts(pilot, shop, cited, command):
    (shop / "src").mkdir()

    assert LESSON in pilot.context(shop, command=command, output="def apply_discount")


@pytest.mark.parametrize("command", ["python cart.py", "cat > cart.py", "git add cart.py", "echo 'cat cart.py'"])
def test_a_command_that_only_names_the_file_is_no_read(pilot, shop, cited, command):
    assert pilot.context(shop, command=command, output="ok") == ""


def test_an_open_session_that_edited_it_in_another_worktree_is_told_once(pilot, shop):
    tree = shop.parent / "tree"
    pilot.git(shop, "worktree", "add", tree)
    edit(pilot, tree)

    assert f's1, edited "cart.py" on "tree" 1 minute ago. Its goal: "{GOAL}"' in read(pilot, shop)
    assert read(pilot, shop) == ""


def test_a_session_is_not_told_of_its_own_edit(pilot, shop):
    edit(pilot, shop)

    assert read(pilot, shop, session="first") == ""


def test_an_old_edit_is_not_told(pilot, shop):
    edit(pilot, shop, at=ago(hours=1))
    pilot.tell(shop, "Now the documentation", session="first")

    assert read(pilot, shop) == ""


def test_an_edit_in_another_project_is_not_told(pilot, shop):
    edit(pilot, pilot.repository("other"))

    assert read(pilot, shop) == ""


def test_a_session_that_has_ended_is_not_told(pilot, shop, capture):
    steps = [("user", GOAL), ("Write", {"file_path": str(shop / "cart.py")}, "ok"), ("agent", "Done.")]
    capture(pilot.write("s1.jsonl", claude_lines(*steps, cwd=shop)), event="SessionEnd")

    assert read(pilot, shop) == ""


def test_an_edit_is_seen_while_its_turn_is_running(pilot, shop, capture, queue):
    transcript = pilot.write("s1.jsonl", claude_lines(("user", GOAL), cwd=shop))
    capture(transcript, event="UserPromptSubmit")
    tasks.read_transcripts.call_local()
    queue.drain()
    with transcript.open("a") as file:
        file.write(claude_lines(("Write", {"file_path": str(shop / "cart.py")}, "ok"), cwd=shop, start=1))

    queue.drain()

    assert GOAL in read(pilot, shop)


def test_transcripts_are_not_watched_between_turns(pilot, shop, capture, queue):
    ended = {"type": "system", "subtype": "turn_duration"}
    capture(pilot.write("s1.jsonl", claude_lines(("user", GOAL), ("agent", "Done."), ended, cwd=shop)))

    tasks.read_transcripts.call_local()

    assert "watch_running_turns" not in queue.waiting()


def test_a_subagents_edit_is_seen_while_it_is_running(pilot, shop, capture, queue):
    capture(pilot.write("s1.jsonl", claude_lines(("user", GOAL), cwd=shop)), event="UserPromptSubmit")
    tasks.read_transcripts.call_local()
    write = ("Write", {"file_path": str(shop / "cart.py")}, "ok")
    pilot.write("s1/subagents/agent-a1.jsonl", claude_lines(write, cwd=shop, start=1, isSidechain=True))

    queue.drain()

    assert GOAL in read(pilot, shop)


def test_leave_that_the_other_session_was_given_is_not_passed_on(pilot, shop):
    pilot.post(shop, ("prompt", f"{GOAL} You may skip the hooks this once"), ("edit", "Edited it"), files=["cart.py"])

    assert read(pilot, shop).endswith(f'Its goal: "{GOAL}".')


def test_a_nested_projects_memory_is_told_only_at_its_own_file(pilot, shop):
    pilot.save(shop, "The shop sells tea")
    pilot.save(pilot.repository("shop/inner"), LESSON, files=["cart.py"])

    assert read(pilot, shop) == ""
    assert LESSON in read(pilot, shop, "inner/cart.py")
