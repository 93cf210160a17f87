"""The hook: leave a note in the spool, wake the server, and never get in the agent's way."""

import os
import sys
import time

from pilot_site.client import fastjson, server

WAIT_SECONDS = 0.15
HANDOFF_SECONDS = 2.0  # only at a start, and only if the last session here may have been cut short unseen
POLL_SECONDS = 0.03
MAX_PAYLOAD_BYTES = 32 << 20
MAX_FIELD_CHARS = 4096
MAX_PROMPT_CHARS = 4000
MAX_NOTES = 10_000
FIELDS = {
    "session": "session_id",
    "event": "hook_event_name",
    "cwd": "cwd",
    "transcript": "transcript_path",
    "subagent": "agent_id",
    "subagent_transcript": "agent_transcript_path",
}


def main(data: str = "", agent: str = "") -> None:
    try:
        raw = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES)
        if not os.environ.get("PILOT_MEMORY_SYNTHESIS"):
            os.write(1, handle(data, agent, fastjson.load_object(raw)))
    finally:
        os._exit(0)  # whatever happened: exit 2 would drop the user's prompt, and a traceback would reach the model


def handle(data: str, agent: str, payload: dict[str, object]) -> bytes:
    note = {"agent": agent} | {name: text(payload, key, MAX_FIELD_CHARS) for name, key in FIELDS.items()}
    if not (note["session"] and note["event"] and note["cwd"]):
        return b""
    if note["event"] in ("SessionStart", "UserPromptSubmit"):
        from pilot_site.client import agent_process

        note["process"] = agent_process.describe()
    try:  # noqa: SIM105 (importing contextlib costs milliseconds)
        leave_note(data, note)
    except OSError:
        pass  # a full disk need not cost the hint too

    question = {"agent": agent, "session": note["session"], "cwd": note["cwd"]}
    prompt = text(payload, "prompt", MAX_PROMPT_CHARS) if note["event"] == "UserPromptSubmit" else ""
    context = ""
    try:
        # A resumed or forked session has the opening note in its context already.
        if note["event"] == "SessionStart" and payload.get("source") not in ("resume", "fork"):
            context = opening(data, question)
        elif prompt:
            context = ask(data, question | {"prompt": prompt}, WAIT_SECONDS)
        else:
            server.send(data, "POST", "/wake", b"", WAIT_SECONDS).close()
    except OSError:
        server.start_soon(data)
    if not context:
        return b""
    output = fastjson.dump_strings({"hookEventName": note["event"], "additionalContext": context})
    return b'{"hookSpecificOutput":' + output + b"}\n"


def ask(data: str, question: dict[str, str], timeout: float) -> str:
    status, reply = server.call(data, "POST", "/context", fastjson.dump_strings(question), timeout)
    return str(fastjson.load_object(reply)["text"]) if status == 200 else ""


def opening(data: str, question: dict[str, str]) -> str:
    deadline = time.monotonic() + HANDOFF_SECONDS
    try:
        return ask(data, question, WAIT_SECONDS)
    except OSError:
        from pilot_site.client import saved

    place = saved.Place(question["cwd"])
    is_worth_a_wait = saved.is_out_of_date(data, place, question["session"])
    try:
        server.start_soon(data)
    except OSError:
        is_worth_a_wait = False
    while is_worth_a_wait and (left := deadline - time.monotonic()) > 0:
        try:
            return ask(data, question, left)
        except OSError:
            time.sleep(POLL_SECONDS)
    parts = [saved.opening(data, place), saved.handoff(data, place, question["session"])]
    return " ".join(filter(None, parts))


def text(payload: dict[str, object], key: str, limit: int) -> str:
    value = payload.get(key)
    return value[:limit] if isinstance(value, str) else ""


def leave_note(data: str, note: dict[str, str]) -> None:
    spool = os.path.join(data, "spool")
    if not server.is_locked(data) and len(os.listdir(spool)) >= MAX_NOTES:
        return
    # A repeat replaces the note before it, so the spool grows with sessions and not with turns.
    name = "-".join(note[key][:50] for key in ("agent", "session", "subagent", "event"))
    name = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in name)
    draft = os.path.join(spool, f"{os.getpid()}.tmp")
    file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        os.write(file, fastjson.dump_strings(note))
    finally:
        os.close(file)
    os.replace(draft, os.path.join(spool, name + ".json"))


def saved_opening(data: str, cwd: str) -> str:
    """The note for this checkout as the server last saved it."""
    from pilot_site.client import saved

    return saved.opening(data, saved.Place(cwd))
