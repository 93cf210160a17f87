"""As scenarios.py, with the real OpenCode beside the other two."""

import json
import subprocess
import threading

from mock_model import MockModel
from scenarios import (
    HOME,
    NOTHING,
    PILOT,
    SHOP,
    SYNTHESIS,
    answer,
    bodies,
    codex,
    eventually,
    is_in_data_folder,
    memories,
    model,
    pilot,
    pilot_json,
    play,
    run,
    script,
)

NO_FINDINGS = {"when": SYNTHESIS, "text": '{"findings": []}', "repeat": True}
LINT = 'test "$1" = --fix || { echo "error: the imports are not sorted" >&2; exit 1; }'


def opencode(prompt, *steps, options=(), folder=SHOP, endpoint=model):
    endpoint.steps += steps
    command = ["opencode", "run", "--dir", folder, "--title", "Work", *options, prompt]
    return run(*command)


def bash(command, **more):
    return {"tool": "bash", "input": {"command": command, "description": "Run it"}} | more


def fix_reaches_codex():
    model.steps += [*NOTHING, NO_FINDINGS]
    (SHOP / "lint").write_text(LINT)
    opencode("Get the linter to pass", bash("sh lint"), bash("sh lint --fix"), {"text": "Done."})
    pilot("flush")

    codex("Commit", script("exec_command({cmd: 'sh lint'})"), {"text": "Done."})
    [told] = bodies("came up in 1 earlier session")
    assert "--fix" in told.partition("came up in")[2]


def local_endpoint():
    """The user's other model, Claude Code and Codex are all at the usual mock, which must hear nothing."""
    local = MockModel(port=8766)
    threading.Thread(target=local.serve_forever, daemon=True).start()
    options = {"baseURL": "http://127.0.0.1:8766/v1", "apiKey": "KEY-OF-THE-LOCAL-MODEL"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"qwen:8b": {}}}
    (SHOP / "opencode.json").write_text(json.dumps({"model": "local/qwen:8b", "provider": {"local": provider}}))
    (HOME / ".config/opencode/AGENTS.md").write_text("THE-USERS-INSTRUCTIONS")

    def requests():
        return [request for request in local.requests if SYNTHESIS in json.dumps(request["body"])]

    local.steps.append({"when": SYNTHESIS, "fail": "truncated", "text": "{", "repeat": True})
    opencode("Why is the cart slow?", {"text": "An index is missing."}, endpoint=local)
    eventually(lambda: "cut short" in pilot("status"))
    assert len(requests()) <= 2

    local.steps[:] = [answer("opencode", "The cart needs an index")]
    pilot("flush")
    [memory] = memories()
    assert memory["title"] == "The cart needs an index"
    request = requests()[-1]
    assert request["headers"]["authorization"] == "Bearer KEY-OF-THE-LOCAL-MODEL"
    assert request["body"]["model"] == "qwen:8b"
    assert not request["body"].get("tools")
    assert "THE-USERS-INSTRUCTIONS" not in json.dumps(request["body"])
    assert model.requests == []
    assert not is_in_data_folder("KEY-OF-THE-LOCAL-MODEL")
    assert run("opencode", "session", "list").count("ses_") == 1


def handoff_between_machines():
    """Claude Code stops at a limit. OpenCode has another data folder and another clone, and carries on."""
    clone = HOME / "laptop/shop"
    exchange = HOME / "exchange"
    exchange.mkdir()
    run("git", "add", "-A")
    run("git", "commit", "-m", "Begin")
    run("git", "remote", "add", "origin", "https://git.example.com/team/shop.git")
    run("git", "clone", SHOP, clone)
    run("git", "-C", clone, "remote", "set-url", "origin", "https://git.example.com/team/shop.git")

    def laptop(*arguments):
        return run("env", "-C", clone, f"PILOT_MEMORY_DATA_DIR={HOME / 'laptop/data'}", *PILOT, *arguments)

    pilot("disconnect", "opencode")
    laptop("connect", "opencode")
    laptop("sync", exchange)
    write = {"tool": "Write", "input": {"file_path": str(SHOP / "refunds.sql"), "content": "-- refunds"}}
    model.steps[:] = [*NOTHING, {"text": "Step 1 of 3: the table."} | write, {"fail": "credit", "repeat": True}]
    run("claude", "-p", "Implement partial refunds", "--allowedTools", "Write", check=False)
    eventually(lambda: bodies(SYNTHESIS))
    pilot("sync", exchange)

    model.steps[:] = [NO_FINDINGS]
    opening = {"tool": "pilot_get_observations", "input": {"ids": ["s1"]}}
    opencode("Good morning", {"text": "Morning."}, folder=clone)
    laptop("open", "--print")  # waits for the server; if that was too slow for the first prompt, the next is told
    opencode("Carry on", opening, {"text": "All done."}, folder=clone, options=["--continue"])
    assert "Implement partial refunds" in bodies("s1, was cut short")[0]
    opened = bodies("Why it stopped: Credit balance")[0]
    assert "| Step 1 of 3: the table." in opened
    assert "Files changed: refunds.sql" in opened


def hints():
    """Each kind of hint reaches the model, also in a subagent, after a compaction and on resume. None is stored."""
    model.steps += [NO_FINDINGS]
    (SHOP / "lint").write_text(LINT)
    (SHOP / "cart.py").write_text("cents = 1\n")

    def save(title, **fields):
        memory = {"type": "decision", "title": title, "narrative": f"{title}."} | fields
        return {"tool": "pilot_save_memory", "input": memory}

    opencode(
        "<private>Remember zanzibar</private>",
        save("Never push on Fridays", rule=True),
        save("Shipping is rounded up per parcel"),
        save("Totals are whole cents", files=["cart.py"]),
        save("The linter sorts for you", errors=["error: the imports are not sorted"]),
        {"text": "Saved zanzibar."},
    )
    pilot("flush")
    model.requests.clear()
    task = {"description": "Lint", "prompt": "Lint as a helper", "subagent_type": "general"}
    opencode(
        "Is shipping rounded up per parcel?",
        {"tool": "read", "input": {"filePath": "cart.py"}},
        {"tool": "task", "input": task},
        bash("sh lint"),
        {"text": "It fails."},
        bash("true", input_tokens=199_000),
        {"text": "THE-SUMMARY"},
        {"text": "Yes."},
    )
    first, after_read, helper, after_error, *_, after_compaction = (body for body in bodies() if SYNTHESIS not in body)
    assert "Never push on Fridays" in first
    assert "Shipping is rounded up per parcel" in first
    assert "Pilot recalled" not in first
    assert "Totals are whole cents" in after_read
    assert "Never push on Fridays" in helper
    assert "The linter sorts for you" in after_error
    assert "THE-SUMMARY" in after_compaction
    assert "Never push on Fridays" in after_compaction
    opencode("And for letters?", {"text": "No."}, options=["--continue"])
    assert "Never push on Fridays" in bodies("And for letters?")[0]
    database = (HOME / ".local/share/opencode").glob("opencode.db*")
    assert subprocess.run(["grep", "-q", "Pilot recalled 1 rule", *database]).returncode == 0

    pilot("flush")
    [session] = pilot_json("sessions")["results"]
    assert (session["goal"], session["state"]) == ("Is shipping rounded up per parcel?", "ended")
    evidence = pilot("show", session["id"])
    assert "sh lint" in evidence
    assert "Pilot history" not in "".join(bodies(SYNTHESIS))
    assert "THE-SUMMARY" not in evidence
    assert not is_in_data_folder("zanzibar")


if __name__ == "__main__":
    play(globals())
