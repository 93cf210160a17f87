"""Which lines of an output are learned as errors, and when another output counts as having the same one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.client import known_errors
from capture.events import error_lines
from capture.models import Trap
from tests.support.machine import claude_lines
from tests.support.sessions import ERROR, failing, passing

PIECES = ["error", ": ", "/a/b", "\n", "not found", "語", "7", "'", '{"a":"', '"}', " x", "É"]


def hook_would_ask(pilot, output):
    return known_errors.may_have_known_error(str(pilot.data), output)


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("zsh:1: command not found: vitest", "/bin/bash: line 3: vitest: command not found"),
        (
            "Error: listen EADDRINUSE: address already in use :::3000",
            "Error: listen EADDRINUSE: address already in use :::81",
        ),
        (
            "error: could not lock /tmp/a1b2c3/db: timed out after 30s",
            "error: could not lock /var/x/db: timed out after 5s",
        ),
        ("error[E0463]: can't find crate for `core`", "\x1b[1;31merror[E0463]\x1b[0m: can't find crate for `core`"),
        ("go: cannot find main module; see 'go help modules'", "go: cannot find main module; see 'go help modules'"),
        (
            "You must use Bundler 2 or greater with this lockfile.",
            "You must use Bundler 3 or greater with this lockfile.",
        ),
        (
            "[ERROR] Unsupported class file major version 65",
            "noise\n" * 500 + "[ERROR] Unsupported class file major version 66",
        ),
        ("E   ModuleNotFoundError: No module named 'yaml'\n1 failed", "ModuleNotFoundError: No module named 'yaml'"),
        ("error: the lease is not valid", '{"level": "x", "msg": "retrying\\nerror: the lease is not valid"}'),
        ("エラー: 設定ファイルが見つかりません", "エラー: 設定ファイルが見つかりません"),
        ("╷\n│ Error: Inconsistent lock file\n│ \n│ Run init.\n╵", "│ Error: Inconsistent lock file"),
        ("Migrations are pending.\n0 examples, 0 failures", "Migrations are pending.\n0 examples, 0 failures"),
        ("Error: Bind for 0.0.0.0:5432 failed: port is taken", "Error: Bind for 0.0.0.0:81 failed: port is taken"),
        ("--- FAIL: TestA\n a_test.go:2: dial: connection refused", "b_test.go:44: dial: connection refused"),
        ("DATABASE_URL must be set: NotPresent\n1 failed", "DATABASE_URL must be set: NotPresent\n1 failed"),
        ("error: assets not found. Restore. [/a/A.csproj]", "error: assets not found. Restore. [/b/B.csproj]"),
        ('Error: pod "api-7d9f8b6c5-x2kqp" is waiting', 'Error: pod "api-5c6d7f9b8-mwzrt" is waiting'),
        (
            "a/b.go:1:2: Error return value of `w.Write` is not checked (errcheck)",
            "c.go:30:4: Error return value of `file.Close` is not checked (errcheck)",
        ),
        ("a.go:1:2: func `add` is unused (unused)", "b.go:3:4: func `drop` is unused (unused)"),
        ("a.py:1:8: F401 `os` imported but unused", "b.py:2:8: F401 `sys` imported but unused"),
        ("error: the worker alpha has lost its lease", "error: the worker beta has lost its lease"),
        (
            "a.go:9:1: line is too long (lll)",
            "lint\tRun it\t2026-05-01T10:00:00.1234567Z ##[error]b.go:2:1: line is too long (lll)",
        ),
        ('{"status":"403"}gh: access to the branch denied', "gh: access to the branch denied"),
        (
            "--- FAIL: TestA\n a_test.go:2: commit: cannot auto-sign commit: disable signing or register a plugin",
            "b_test.go:7: commit: cannot auto-sign commit: disable signing or register a plugin",
        ),
        ("error: login denied for token=abcd1234efgh", "error: login denied for token=zyxw9876vuts"),
    ],
)
def test_an_error_is_recognised_when_its_details_change(pilot, project, first, again):
    project.meet(failing("make", first))

    assert hook_would_ask(pilot, again)
    assert project.hint(again, "make | tail")


@pytest.mark.parametrize(
    ("first", "other"),
    [
        ("No module named 'yaml'", "No module named 'numpy'"),
        ("ls: docs/a.md: No such file or directory", "ls: docs/b.md: No such file or directory"),
        ("a.ts(1,2): error TS2322: Type is not assignable", "a.ts(1,2): error TS2345: Type is not assignable"),
        ("a.go:1:2: not enough arguments in call to add", "a.go:1:2: not enough arguments in call to drop"),
        ("error: DATABASE_URL must be set before the start", "error: API_TOKEN must be set before the start"),
        ("a.go:1:2: undefined: add\na.go:9:2: too many errors", "b.go:1:2: too many errors"),
        ("lint\tfail\t1m2s\tunit checks", "lint\tfail\t1m2s\tunit checks"),
        ("error: bad key\nmake: *** [all] Error 1", "error: bad value\nmake: *** [all] Error 1"),
        ("[ERROR] Bad release\n[ERROR] Re-run with -X for debug logging.", "[ERROR] Re-run with -X for debug logging."),
        ("[ERROR] Bad release\n[ERROR] [Help 1] http://example.com/a", "[ERROR] [Help 1] http://example.com/b"),
        ("Execution failed for task ':a'.\n> error: bad release", "Execution failed for task ':a'.\n> No network"),
        ("! [rejected] main (fetch first)\nerror: failed to push some refs", "error: failed to push some refs"),
        ('error: script "lint" exited with code 1', 'error: script "lint" exited with code 1'),
    ],
)
def test_another_error_is_not_taken_for_it(project, first, other):
    project.meet(failing("make", first))

    assert not project.hint(other, "make")


@pytest.mark.parametrize(
    "output",
    [
        "FAIL: test_discount (test_cart.CartTest)\nAssertionError: 929 != 930\nRan 1 test\nFAILED (failures=1)",
        "E   KeyError: 'price'\nFAILED tests/test_cart.py::test_total - KeyError: 'price'\n1 failed, 3 passed in 0.1s",
        "--- FAIL: TestTotal (0.00s)\n    cart_test.go:9: unexpected total 929\nFAIL\nFAIL\tshop/cart\t0.01s",
        "● totals › rounds\nTypeError: Cannot read properties of undefined\nTests: 1 failed, 2 total",
        "panicked at src/lib.rs:3\ntest result: FAILED. 0 passed; 1 failed\nerror: test failed, to rerun pass `--lib`",
        "Failure/Error: expect(total).to eq(930)\n3 examples, 1 failure",
        "FAILED tests/test_cart.py::test_total - assert 929 == 930",
        "[ERROR] Tests run: 4, Failures: 1\n[ERROR] To see the full stack trace, re-run with the -e switch.",
        "--- FAIL: TestA\n  Error Trace:\t/a/a_test.go:21\n  Error:\tNot equal:\n  Test:\tTestA\nFAIL",
    ],
)
def test_an_ordinary_failing_test_is_not_a_trap(project, output):
    project.meet(failing("run-tests", output), times=2)

    assert not Trap.objects.exists()
    assert not project.hint(output, "run-tests")


@pytest.mark.parametrize("error", ["error: application", "error: id not in list"])
def test_the_hook_does_not_ask_about_an_errors_words_on_different_lines(pilot, project, error):
    project.meet(failing("make", error))

    assert hook_would_ask(pilot, error)
    assert not hook_would_ask(pilot, error.replace(" ", "\n"))


def test_an_error_behind_a_pipe_is_learned(project):
    project.meet(passing("python app.py 2>&1 | tail", ERROR))

    assert project.hint()


def test_a_line_that_passing_commands_print_too_is_not_an_error(project):
    noise = "error: the cache is unavailable"
    error = "error: the key is invalid"
    project.meet(failing("build", f"{noise}\n{error}"), passing("build", noise))

    assert not project.hint(noise)
    assert project.hint(error)


@pytest.mark.parametrize(
    "command", ["cat build.log", "zcat log.gz | head", "git show HEAD | head", "pilot-memory show e1"]
)
def test_an_error_that_was_only_read_gets_no_hint(project, command):
    error = "error: the key is invalid"
    project.meet(failing("make", error))
    log = "Yesterday's build\n" * 5 + error

    assert not project.hint(log, command)


def test_a_commit_message_is_not_output(pilot, capture):
    command = "git commit -m 'Fix it\n\nerror: the key is invalid' | tail"
    lines = claude_lines(("Bash", {"command": command}, "done"))

    capture(pilot.write("s1.jsonl", lines))

    assert not Trap.objects.exists()


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_whatever_is_learned_from_an_output_is_found_in_it_again(pieces):
    output = "".join(pieces)

    learned = {error.signature for error in error_lines.errors_to_learn(output, is_certain=True)}
    found = {error.signature for error in error_lines.candidate_errors(output)}

    assert learned <= found


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("ls docs/*.rst", "zsh: no matches found: docs/*.rst"),
        ("ls .cache/build", "ls: .cache/build: No such file or directory"),
        ("git remote -v && gh pr view", "origin git@example.com:shop.git (fetch)\nother words\nand more words"),
    ],
)
def test_the_answer_to_a_probe_is_no_trap(project, command, output):
    project.meet(failing(command, output), times=2)

    assert not project.hint(output, command)


def test_a_warning_that_the_shell_prints_for_every_command_is_no_trap(project):
    warning = "zshenv:3: command not found: pyenv"
    project.meet(*(passing(f"{program} | tail", warning) for program in ("make", "go vet", "npm ci")), times=2)

    assert not project.hint(warning, "make | tail")


def test_an_error_in_a_ci_log_is_learned_though_printing_it_passed(project):
    error = "a.go:9:1: line is too long (lll)"
    project.meet(passing("gh run view 1 --log-failed", f"lint\tRun\t2026-05-01T10:00:00.12Z {error}"))

    assert project.hint(error, "make lint")


def test_the_words_that_history_shows_to_vary_no_longer_count(project):
    for worker in ("alpha", "beta"):
        project.meet(failing("make", f"error: the worker {worker} has lost its old lease"))

    assert "in 2 earlier sessions" in project.hint("error: the worker gamma has lost its new lease", "make")
