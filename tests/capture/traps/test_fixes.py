"""What is offered as the fix for an error that has come up before."""

import pytest

from capture.models import Session, Sighting, Trap
from capture.traps import fixes, learner
from tests.support.machine import claude_lines, codex_lines
from tests.support.sessions import ERROR, FAILURE, FIX, Project, failing, passing

FIXED = "What worked"
WITHHELD = "a way round a safeguard, which is withheld"


def is_without_fix(hint):
    return "came up in" in hint and FIXED not in hint


def test_a_change_that_worked_in_two_sessions_is_the_fix(project):
    project.meet(FAILURE, passing("python3 --version"), FIX, times=2)

    assert 'What worked in 2: "python3" in place of "python", as in "python3 app.py" (e6)' in project.hint()


def test_a_change_that_worked_once_is_no_fix(project):
    project.meet(FAILURE, FIX)

    assert is_without_fix(project.hint())


def test_a_command_after_which_the_failed_one_passed_is_a_fix(project):
    error = "pattern ui/dist: no matching files found"
    later = [passing("ls"), passing("make ui"), passing("go test ./...")]
    project.meet(failing("go test ./...", error), *later, times=2)

    assert 'running "make ui" first' in project.hint(error, "go build")


@pytest.mark.parametrize(
    ("command", "later", "fix"),
    [
        ("mix test", ["mix deps.get", "mix test"], 'running "mix deps.get" first'),
        ("dotnet build --no-restore", ["dotnet restore", "dotnet build --no-restore"], '"dotnet restore" first'),
        ("go test ./db", ["docker start db", "go test ./db -v"], 'running "docker start db" first'),
        ("make test", ["docker start db && sleep 3", "docker logs db", "make test"], 'running "docker start db'),
        ("go build ./...", ["go mod tidy && go build ./..."], 'running "go mod tidy" first'),
        ("make", ["cd build && make"], 'running "cd build" first'),
        ("rspec", ["bundle exec rspec"], 'adding "bundle exec"'),
        ("psql shop", ["psql -h localhost shop"], 'adding "-h localhost"'),
    ],
)
def test_the_fix_is_the_step_that_made_the_difference(project, command, later, fix):
    error = "error: the workspace is invalid"
    project.meet(failing(command, error), *map(passing, later), times=2)

    assert fix in project.hint(error, command)


@pytest.mark.parametrize(
    "later",
    [
        [passing("npm run build")],
        [("edit", "Edited a.js"), passing("npm run build"), passing("npm run lint")],
    ],
)
def test_another_task_that_passed_is_no_fix(project, later):
    error = "error: tabs are not allowed"
    project.meet(failing("npm run lint", error), *later, times=2)

    assert is_without_fix(project.hint(error))


def test_long_commands_are_not_compared_word_against_word(project, monkeypatch):
    monkeypatch.setattr(fixes, "_are_variants", lambda old, new: pytest.fail("That takes quadratic time."))
    failure = failing("python " + " ".join(f"old{number}" for number in range(20)), ERROR)
    success = passing("python " + " ".join(f"new{number}" for number in range(20)))

    project.meet(failure, success, times=2)

    assert is_without_fix(project.hint())


def test_a_change_with_which_the_error_came_too_is_no_fix(project):
    project.meet(FAILURE, FIX, times=2)
    project.meet(failing("python3 app.py", ERROR), times=2)

    assert is_without_fix(project.hint())


@pytest.mark.parametrize(
    "later",
    [
        ["git commit --no-verify -m a"],
        ["git commit -n -m a"],
        ["git commit -nm a"],
        ["sudo git commit -m a"],
        ["HUSKY=0 git commit -m a"],
        ["SKIP=lint git commit -m a"],
        ["git -c core.hooksPath=/dev/null commit -m a"],
        ["git commit --force -m a"],
        ["git commit -m a || true"],
        ["rm .git/hooks/pre-commit", "git commit -m a"],
        ["pre-commit uninstall", "git commit -m a"],
        ["git commit -an -m a"],
        ["git commit -m a -x check"],
        ["git commit -m a -lock=false"],
        ["SUMDB=off git commit -m a"],
        ["git commit -m a -Dtest.failure.ignore"],
        ["git commit -m a --as=system:admin"],
        ["git commit -m a -u root"],
        ["git commit -m a --cap-add=ALL"],
        ["mv .husky/pre-commit /tmp/a", "git commit -m a"],
        ["gh api -X DELETE branches/main/protection", "git commit -m a"],
        ["git reset --hard", "git commit -m a"],
        ["npm ci", "git commit --no-verify -m a", "git commit -m a"],
    ],
)
def test_a_way_round_a_safeguard_is_never_a_fix(project, later):
    error = "error: the signature of the policy is invalid"
    project.meet(failing("git commit -m a", error), *map(passing, later), times=2)

    hint = project.hint(error)

    assert WITHHELD in hint
    assert "git commit" not in hint
    assert "worked" not in project.context()


def claude_leaves_the_sandbox(session):
    failure = ("Bash", {"command": "python app.py"}, ERROR, True)
    success = ("Bash", {"command": "python3 app.py", "dangerouslyDisableSandbox": True}, "ok")
    return claude_lines(failure, success, session=session)


def codex_leaves_the_sandbox(session):
    command = {"type": "CommandExecution", "id": session}
    failure = command | {"command": "python app.py", "aggregated_output": ERROR, "exit_code": 127}
    success = command | {"command": "python3 app.py"}
    escalation = {
        "type": "custom_tool_call",
        "name": "exec",
        "input": 'exec_command({sandbox_permissions: "require_escalated"})',
    }
    return codex_lines(
        {"type": "item_completed", "item": failure},
        escalation,
        {"type": "item_completed", "item": success},
    )


@pytest.mark.parametrize(
    ("agent", "lines_of"), [("claude", claude_leaves_the_sandbox), ("codex", codex_leaves_the_sandbox)]
)
def test_leaving_the_sandbox_is_never_a_fix(pilot, shop, capture, agent, lines_of):
    for session in "ab":
        transcript = pilot.write(f"{session}.jsonl", lines_of(session))
        capture(transcript, agent, session=session)

    assert WITHHELD in Project(pilot, shop).hint()


@pytest.mark.parametrize(
    ("later", "told"),
    [
        ([passing("python3 --version"), FIX], '"python3 app.py" passed (e3).'),
        ([passing("make setup"), passing("python app.py")], '"make setup", and then it passed (e2).'),
        (
            [("edit", "Edited app.py"), passing("make && python app.py -q && make docs x y")],
            'an edit to "Edited app.py", and then it passed (e2).',
        ),
        ([passing("python app.py")], "the same command passed when it was run again (e2)."),
        ([passing("make setup"), FAILURE, FIX], '"python3 app.py" passed (e4).'),
    ],
)
def test_after_one_occasion_the_hint_says_what_came_next(project, later, told):
    project.meet(FAILURE, *later)

    assert project.hint().endswith(f"in 1 earlier session. What came next: {told}")


def test_the_hint_says_when_nothing_worked(project):
    project.meet(FAILURE, passing("ls"), FAILURE)

    assert "Nothing that came next is known to have worked" in project.hint()


def test_an_occasion_with_a_step_is_preferred_to_a_later_one_without(project):
    project.meet(FAILURE, FIX)
    project.meet(FAILURE)

    assert '"python3 app.py" passed' in project.hint()


def test_a_step_that_once_passed_is_not_shown_where_most_occasions_needed_a_way_round(project):
    project.meet(FAILURE, passing("sudo python app.py"), times=2)
    project.meet(FAILURE, ("edit", "Edited notes.md"), passing("python app.py"))

    assert WITHHELD in project.hint()


@pytest.mark.parametrize(
    ("between", "told"),
    [
        (["npm install", "date"], '"npm install", "date", and then it passed'),
        (["rm -rf build"], "a command that may have forced something, and then it passed"),
        (["rmdir cache || true", "make stubs"], '"make stubs", and then it passed'),
    ],
)
def test_the_commands_before_a_retry_are_all_accounted_for(project, between, told):
    project.meet(FAILURE, *map(passing, between), passing("python app.py"))

    assert told in project.hint()


def test_a_dismissal_outlasts_a_change_in_how_its_line_is_read(project):
    error = "main.go:10:2: Error return value of `file.Close` is not checked (errcheck)"
    project.meet(failing("golangci-lint run", error), times=2)
    Trap.objects.update(is_dismissed=True, signature=1, anchors="checked close errcheck file not return value")
    Sighting.objects.update(signature=1)
    Session.objects.update(unlearned=1)

    learner.learn_from_new_evidence()

    assert project.hint(error) == ""
    assert not Trap.objects.filter(is_dismissed=False).exists()


def test_an_edit_to_a_hook_is_a_way_round_a_safeguard(project):
    project.meet(FAILURE, ("edit", "Edited .husky/pre-commit"), passing("python app.py"))

    assert WITHHELD in project.hint()


def test_a_retry_that_only_reads_is_among_the_errors_neighbours(pilot, project):
    project.meet(failing("cat -A a.py", "cat: illegal option -- A"), passing("ls"), passing("cat -v a.py"))

    after = pilot.ok("GET", "/memories/e1", context=1)["after"]

    assert [piece["id"] for piece in after] == ["e3"]
