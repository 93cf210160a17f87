"""Every way of calling a tool reaches the history."""

import json

import pytest

from benchmarks import tool_calls
from capture.models import Evidence
from tests.capture.agents.steps import said, script
from tests.support.machine import claude_lines, codex_lines

STATUS = "Exit code: {}\nWall time: 1.0 seconds\nOutput:\n"
PATCH = json.dumps("*** Begin Patch\n*** Update File: ci.yml\n+command: 'deploy'\n*** End Patch")


def kept():
    return list(Evidence.objects.order_by("pk").values_list("kind", "text", "failed"))


@pytest.fixture
def run_script(codex):
    def run(code, printed, status="Script completed"):
        codex(*script(code, printed, status=status))

    return run


@pytest.mark.parametrize(
    "code",
    [
        'text(await tools.shell_command({command: "make café"}))',
        'text(await tools.shell_command({"workdir": "C:\\\\shop", "command": "make caf\\u00e9"}))',
        "text(await tools['shell_command']({ command: `make café` }))",
    ],
)
def test_a_scripts_shell_command_is_kept(run_script, code):
    run_script(code, STATUS.format(0) + "Built")
    assert kept() == [("command", "$ make café\nBuilt", False)]


def test_a_scripts_failed_shell_command_is_a_failure(run_script):
    run_script(
        'await tools.shell_command({command: "make"})', f"Script error:\n{STATUS.format(2)}No rule", "Script failed"
    )
    assert kept() == [("command", "$ make\nExit code 2\nNo rule", True)]


def test_commands_that_a_script_computes_are_kept_as_its_code(run_script):
    code = 'for (const command of ["make a", "make b"]) text(await tools.shell_command({command}))'
    run_script(code, f"{STATUS.format(0)}A\n{STATUS.format(1)}B")
    assert kept() == [("command", f"$ {code}\nExit code 1\nA\nB", True)]


@pytest.mark.parametrize(
    "code",
    [
        'await tools.shell_command({command: "ls"}); await tools.shell_command({command: deploy})',
        'await tools.shell_command({command: "cat " + name + " && ./deploy"})',
        'const {shell_command} = tools; await shell_command({command: "./deploy"})',
    ],
)
def test_no_command_of_a_script_hides_behind_another(run_script, code):
    run_script(code, STATUS.format(0) + "Done")
    assert Evidence.objects.filter(kind="command", text__contains="deploy", text__endswith="Done").exists()


def test_a_windows_session_has_its_files_spelled_from_its_folder(pilot, shop):
    edit = ("Edit", {"file_path": "C:\\dev\\shop\\src\\a.py", "old_string": "a", "new_string": "b"}, "ok")
    path = pilot.write("s1.jsonl", claude_lines(edit, cwd="C:\\dev\\shop"))
    pilot.cli("import_transcripts", path, "--project", shop, "--history-only")
    assert Evidence.objects.values_list("files", "text").get() == (["src/a.py"], "Edited src\\a.py\n- a\n+ b")


def test_a_script_that_patches_and_then_fails_a_command_gives_both(run_script):
    code = f'await tools.apply_patch({PATCH}); await tools.shell_command({{command: "make"}})'
    run_script(code, f"Script error:\n{STATUS.format(1)}No", "Script failed")
    assert kept() == [
        ("edit", "Edited ci.yml\n+ command: 'deploy'", False),
        ("command", "$ make\nExit code 1\nNo", True),
    ]


def test_a_patch_keeps_its_windows_path(run_script):
    patch = json.dumps("*** Begin Patch\n*** Add File: src\\new.py\n+x\n*** End Patch")
    run_script(f"await tools.apply_patch({patch})", "{}")
    assert kept() == [("edit", "Edited src\\new.py\n+ x", False)]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("shell", {"command": ["powershell.exe", "-NoProfile", "-Command", "make 'a b'"]}, "$ make 'a b'\nDone"),
        ("shell_command", {"command": "Get-Content notes.txt"}, "$ Get-Content notes.txt"),
        ("a_tool_of_next_year", {"x": 1}, 'a_tool_of_next_year {"x": 1}\nDone'),
    ],
)
def test_a_function_call_is_kept(pilot, capture, name, arguments, expected):
    call = {"type": "function_call", "name": name, "call_id": "c1", "arguments": json.dumps(arguments)}
    output = {"type": "function_call_output", "call_id": "c1", "output": STATUS.format(0) + "Done"}
    capture(pilot.write("t1.jsonl", codex_lines(call, output)), "codex")
    assert Evidence.objects.get().text == expected


def test_code_mode_without_items_keeps_a_command(codex):
    codex(*script('text((await tools.exec_command({cmd: "make \\"ui\\""})).output)', "built"))
    assert said("command", failed=False) == ['$ make "ui"\nbuilt']


def test_code_mode_without_items_keeps_an_exit_code(codex):
    codex(*script("text(await tools.exec_command({cmd: 'go test'}))", '{"exit_code": 1, "output": "no ui"}'))
    assert said("command", failed=True) == ["$ go test\nExit code 1\nno ui"]


def test_code_mode_follows_a_command_that_outlasts_its_script(codex):
    codex(
        *script("text(await tools.exec_command({cmd: 'make'}))", '{"session_id": 7, "output": ""}'),
        *script("text(await tools.write_stdin({session_id: 7}))", "", "c2", "Script running with cell ID 9"),
        {"type": "function_call", "name": "wait", "call_id": "c3", "arguments": '{"cell_id": "9"}'},
        script("", '{"exit_code": 2, "output": "no rule"}', "c3")[1],
    )
    assert said("command") == ["$ make\nExit code 2\nno rule"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat -A a.py | head", "cat: illegal option -- A"),
        ("git log nope | head", "fatal: ambiguous argument 'nope'"),
        ("rg x | head", "bash: rg: command not found"),
    ],
)
def test_a_pipe_does_not_hide_the_error_of_a_command_that_only_reads(claude, command, output):
    claude(("Bash", {"command": command}, output))
    assert said("command", failed=True) == [f"$ {command}\n{output}"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat build.log | tail", "error: it broke yesterday"),
        ("grep -n Error a.py | head", "12: raise Error('cannot: no')"),
    ],
)
def test_an_error_in_a_file_that_is_read_is_no_failure(claude, command, output):
    claude(("Bash", {"command": command}, output))
    assert not said("command", failed=True)


def preview_of(path):
    return f"<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview:\nstart\n</persisted-output>"


@pytest.mark.parametrize(("lines", "end"), [(3000, "\n"), (200_000, "\n"), (200_000, "\r")])
@pytest.mark.parametrize("transcript", ["s1.jsonl", "s1/subagents/agent-a.jsonl"])
def test_the_end_of_an_output_in_a_file_of_its_own_is_kept(pilot, capture, transcript, lines, end):
    pilot.write("s1/tool-results/b1.txt", f"compiling a{end}" * lines + "Bundle weighs 977 MB\n")
    preview = preview_of("/moved/since/s1/tool-results/b1.txt")
    capture(pilot.write(transcript, claude_lines(("Bash", {"command": "make"}, preview))))
    assert Evidence.objects.get().text.endswith("Bundle weighs 977 MB")


def test_an_output_cannot_have_another_file_read(pilot, capture):
    preview = preview_of(pilot.write("diary.txt", "zebra"))
    capture(pilot.write("s1.jsonl", claude_lines(("Bash", {"command": "make"}, preview))))
    assert "zebra" not in Evidence.objects.get().text


def test_every_public_tool_call_is_kept_or_explained(public):
    fates = tool_calls.count(public.glob("transcripts/*/*.jsonl"))
    assert {fate for _, _, fate in fates} & {tool_calls.KEPT, tool_calls.UNEXPLAINED} == {tool_calls.KEPT}


@pytest.mark.slow
def test_every_tool_call_of_the_public_sessions_is_kept_or_explained(public):
    assert [key for key in tool_calls.count_all(public) if tool_calls.UNEXPLAINED in key] == []
