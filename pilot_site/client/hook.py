"""The hook: leave a note in the spool, wake the server, and never get in the agent's way."""

import os
import sys
import time

from pilot_site.client import fastjson, kept_out, server

WAIT_SECONDS = 0.15
OPENING_SECONDS = 0.4  # the server may have the end of the last session to read
HANDOFF_SECONDS = 2.0  # only at a start, and only if the last session here may have been cut short unseen
POLL_SECONDS = 0.03
MAX_PAYLOAD_BYTES = 32 << 20
MAX_FIELD_CHARS = 4096
MAX_PROMPT_CHARS = 4000
MAX_OUTPUT_CHARS = 60_000  # as head and tail; both agents cut it shorter than this
MAX_NOTES = 10_000
SHELL_EVENTS = ("PostToolUse", "PostToolUseFailure")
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
    if not (note["session"] and note["event"] and note["cwd"]) or kept_out.covers(data, note["cwd"]):
        return b""
    question = {"agent": agent, "session": note["session"], "cwd": note["cwd"], "signs": "true"}
    try:
        if note["event"] in SHELL_EVENTS:
            context = after_command(data, question | {"subagent": note["subagent"]}, payload)
        elif note["event"] == "SubagentStart":
            context = opening(data, question | {"subagent": note["subagent"] or "?"})
        else:
            context = in_session(data, question, note, payload)
    except OSError:
        server.start_soon(data)
        return b""
    if not context:
        return b""
    output = fastjson.dump_strings({"hookEventName": note["event"], "additionalContext": context})
    return b'{"hookSpecificOutput":' + output + b"}\n"


def in_session(data: str, question: dict[str, str], note: dict[str, str], payload: dict[str, object]) -> str:
    from pilot_site.client import agent_process, lending, surroundings

    if note["event"] in ("SessionStart", "UserPromptSubmit"):
        note["process"] = agent_process.describe()
    wanted = surroundings.interest(data, note["agent"])
    present = surroundings.gather(note["agent"], wanted)
    if wanted:
        note["surroundings"] = fastjson.dump_strings(wanted.note(present)).decode()
    try:  # noqa: SIM105 (importing contextlib costs milliseconds)
        leave_note(data, note)
    except OSError:
        pass  # a full disk need not cost the hint too

    if note["event"] == "UserPromptSubmit" and (prompt := text(payload, "prompt", MAX_PROMPT_CHARS)):
        return ask(data, question | {"prompt": prompt}, WAIT_SECONDS)
    # A resumed or forked session has the opening note in its context already.
    is_new = note["event"] == "SessionStart" and payload.get("source") not in ("resume", "fork")
    context = opening(data, question) if is_new else ""
    try:  # noqa: SIM105
        lending.lend(data, present, note["agent"], note["session"], note["cwd"])
    except OSError:
        pass
    return context


def after_command(data: str, question: dict[str, str], payload: dict[str, object]) -> str:
    """Leaves no note: the output goes to the server or nowhere."""
    from pilot_site.client import known_errors

    given, response = payload.get("tool_input"), payload.get("tool_response")
    if payload.get("tool_name") != "Bash" or not isinstance(given, dict):
        return ""
    streams = [response.get("stdout"), response.get("stderr")] if isinstance(response, dict) else [response]
    output = "\n".join(ends(one) for one in [*streams, payload.get("error")] if one and isinstance(one, str))
    if not known_errors.might_be_in(data, output):
        return ""
    return ask(data, question | {"command": text(given, "command", MAX_PROMPT_CHARS), "output": output}, WAIT_SECONDS)


def ends(output: str) -> str:
    half = MAX_OUTPUT_CHARS // 2
    return output if len(output) <= MAX_OUTPUT_CHARS else f"{output[:half]}\n{output[-half:]}"


def ask(data: str, question: dict[str, str], timeout: float) -> str:
    status, reply = server.call(data, "POST", "/context", fastjson.dump_strings(question), timeout)
    if status != 200:
        return ""
    answer = fastjson.load_object(reply)
    if answer.get("receipt"):
        sign(data, str(answer["receipt"]))
    return str(answer["text"])


def sign(data: str, receipt: str) -> None:
    """A hint counts as given only once it has arrived. The receipt has ids, and no text."""
    try:
        file = os.open(os.path.join(data, "receipts.jsonl"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.write(file, f"{receipt}\n".encode())
        os.close(file)
    except OSError:
        pass  # at worst, it is given again


def opening(data: str, question: dict[str, str]) -> str:
    deadline = time.monotonic() + HANDOFF_SECONDS
    try:
        return ask(data, question, OPENING_SECONDS)
    except OSError:
        from pilot_site.client import saved

    place, is_subagent = saved.Place(question["cwd"]), "subagent" in question
    is_worth_a_wait = not is_subagent and saved.is_out_of_date(data, place, question["session"])
    try:
        server.start_soon(data)
    except OSError:
        is_worth_a_wait = False
    while is_worth_a_wait and (left := deadline - time.monotonic()) > 0:
        try:
            return ask(data, question, left)
        except OSError:
            time.sleep(POLL_SECONDS)
    if is_subagent:
        return saved.opening(data, place, prefix="subagent ")
    parts = [saved.opening(data, place), saved.handoff(data, place, question["session"])]
    return "\n".join(filter(None, parts))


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
