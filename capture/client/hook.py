"""The hook: leave a note in the spool, wake the server, and never get in the agent's way.

It runs many times in a session, so a module that only some events need is imported where it is used.
"""

import os
import sys
import time

from capture.client import excluded_folders, fastjson, server
from memories.system import processes

WAIT_SECONDS = 0.15
START_HINT_SECONDS = 0.4  # the server may have the end of the last session to read
HANDOFF_SECONDS = 2.0  # only at a start, and only if the last session here may have been cut short unseen
POLL_SECONDS = 0.03
MAX_PAYLOAD_BYTES = 32 << 20
MAX_FIELD_CHARS = 4096
MAX_PROMPT_CHARS = 4000
MAX_OUTPUT_CHARS = 60_000  # as head and tail; both agents cut it shorter than this
MAX_NOTES = 10_000
OVERFLOW_NOTE = "all-those-past-the-limit.json"  # an empty note, which `status` then names as lost
NAME_PART_CHARS = 50
HTTP_OK = 200
STDOUT = 1
UNNAMED_SUBAGENT = "?"
SHELL_EVENTS = ("PostToolUse", "PostToolUseFailure")
# A note's fields, and their names in the agent's payload.
FIELDS = {
    "session": "session_id",
    "event": "hook_event_name",
    "cwd": "cwd",
    "transcript": "transcript_path",
    "subagent": "agent_id",
    "subagent_transcript": "agent_transcript_path",
}

Payload = dict[str, object]  # what the agent sends
Note = dict[str, str]  # what goes in the spool
Question = dict[str, str]  # the body of a request to /context


def main(data: str = "", agent: str = "") -> None:
    try:
        _run(data, agent)
    finally:
        os._exit(0)  # whatever happened: exit 2 would drop the user's prompt, and a traceback would reach the model


def _run(data: str, agent: str) -> None:
    raw = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES)
    if processes.is_windows():
        print(processes.USE_WSL, file=sys.stderr, flush=True)
        return
    if os.environ.get("PILOT_MEMORY_SYNTHESIS"):  # the agent is running as Pilot's own provider
        return
    if not os.path.isabs(data):  # Pilot's files would land in the user's project
        return
    payload = fastjson.load_object(raw)
    os.write(STDOUT, handle_payload(data, agent, payload))


def handle_payload(data: str, agent: str, payload: Payload) -> bytes:
    """What to print for the agent, which is usually nothing."""
    note = {"agent": agent}
    for name, key in FIELDS.items():
        note[name] = _string_field(payload, key, MAX_FIELD_CHARS)
    if not (note["session"] and note["event"] and note["cwd"]):
        return b""
    if excluded_folders.is_excluded(data, note["cwd"]):
        return b""

    try:
        context = _context(data, note, payload)
    except OSError:
        server.start_in_background(data)
        return b""
    if not context:
        return b""
    output = fastjson.dump_strings({"hookEventName": note["event"], "additionalContext": context})
    return b'{"hookSpecificOutput":' + output + b"}\n"


def _context(data: str, note: Note, payload: Payload) -> str:
    question = {
        "agent": note["agent"],
        "session": note["session"],
        "cwd": note["cwd"],
        "signs": "true",  # this hook signs for the hints that arrive
    }
    if note["event"] in SHELL_EVENTS:
        question["subagent"] = note["subagent"]
        return _ask_about_command(data, question, payload)
    if note["event"] == "SubagentStart":
        question["subagent"] = note["subagent"] or UNNAMED_SUBAGENT
        return _ask_for_start_hint(data, question)
    return _handle_session_event(data, question, note, payload)


def _handle_session_event(data: str, question: Question, note: Note, payload: Payload) -> str:
    from capture.client import agent_environment, server
    from memories.system import processes

    event = note["event"]
    if event in ("SessionStart", "UserPromptSubmit"):
        note["process"] = processes.agent_identity()
    wanted = agent_environment.load_account_variables(data, note["agent"])
    present = agent_environment.read_environment(note["agent"], wanted)
    if wanted:
        noted = wanted.note(present)
        note["surroundings"] = fastjson.dump_strings(noted).decode()
    try:  # noqa: SIM105 (importing contextlib costs milliseconds)
        leave_note(data, note)
    except OSError:
        pass  # a full disk need not cost the hint too

    prompt = _string_field(payload, "prompt", MAX_PROMPT_CHARS)
    if event == "UserPromptSubmit" and prompt:
        return _ask_for_hint(data, question | {"prompt": prompt}, WAIT_SECONDS)

    context = ""
    # A resumed or forked session has the opening note in its context already.
    if event == "SessionStart" and payload.get("source") not in ("resume", "fork"):
        context = _ask_for_start_hint(data, question)
    try:  # noqa: SIM105
        server.send_credentials(data, present, note["agent"], note["session"], note["cwd"])
    except OSError:
        pass
    return context


def _ask_about_command(data: str, question: Question, payload: Payload) -> str:
    """Leaves no note: the output goes to the server or nowhere."""
    from capture.client import known_errors

    tool_input = payload.get("tool_input")
    if payload.get("tool_name") != "Bash" or not isinstance(tool_input, dict):
        return ""
    output = _command_output(payload)
    if not known_errors.may_have_known_error(data, output):
        return ""
    command = _string_field(tool_input, "command", MAX_PROMPT_CHARS)
    return _ask_for_hint(data, question | {"command": command, "output": output}, WAIT_SECONDS)


def _command_output(payload: Payload) -> str:
    response = payload.get("tool_response")
    streams = [response]
    if isinstance(response, dict):
        streams = [response.get("stdout"), response.get("stderr")]
    streams.append(payload.get("error"))

    parts = []
    for stream in streams:
        if stream and isinstance(stream, str):
            parts.append(_head_and_tail(stream))
    return "\n".join(parts)


def _head_and_tail(output: str) -> str:
    if len(output) <= MAX_OUTPUT_CHARS:
        return output
    half = MAX_OUTPUT_CHARS // 2
    return f"{output[:half]}\n{output[-half:]}"


def _ask_for_hint(data: str, question: Question, timeout: float) -> str:
    body = fastjson.dump_strings(question)
    try:
        status, reply = server.call_api(data, "POST", "/context", body, timeout)
    except TimeoutError:
        server.replace_soon_if_hung(data)
        raise
    if status != HTTP_OK:
        return ""
    answer = fastjson.load_object(reply)
    if answer.get("receipt"):
        _log_hint_arrived(data, str(answer["receipt"]))
    return str(answer["text"])


def _log_hint_arrived(data: str, receipt: str) -> None:
    """A hint counts as given only once it has arrived. The receipt has ids, and no text."""
    path = os.path.join(data, "receipts.jsonl")
    try:  # noqa: SIM105
        _write_privately(path, f"{receipt}\n".encode(), os.O_APPEND)
    except OSError:
        pass  # at worst, the hint is given again


def _ask_for_start_hint(data: str, question: Question) -> str:
    """The note for a session or subagent that is starting: from the server, or else as the server last saved it."""
    deadline = time.monotonic() + HANDOFF_SECONDS
    try:
        return _ask_for_hint(data, question, START_HINT_SECONDS)
    except OSError:
        return _start_hint_with_server_down(data, question, deadline)


def _start_hint_with_server_down(data: str, question: Question, deadline: float) -> str:
    from capture.client import saved_hints

    place = saved_hints.GitLocation(question["cwd"])
    if "subagent" in question:
        _try_to_start(data)
        return saved_hints.saved_start_hint(data, place, prefix="subagent ")

    session = question["session"]
    is_out_of_date = saved_hints.is_handoff_out_of_date(
        data, place, session
    )  # before a server takes the notes that tell
    is_starting = _try_to_start(data)
    if is_out_of_date and is_starting:
        answer = _ask_until(data, question, deadline)
        if answer is not None:
            return answer
    parts = [saved_hints.saved_start_hint(data, place), saved_hints.saved_handoff(data, place, session)]
    return "\n".join(filter(None, parts))


def _try_to_start(data: str) -> bool:
    try:
        server.start_in_background(data)
    except OSError:
        return False
    return True


def _ask_until(data: str, question: Question, deadline: float) -> str | None:
    """None if the server has not answered by the deadline."""
    while True:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            return None
        try:
            return _ask_for_hint(data, question, seconds_left)
        except OSError:
            time.sleep(POLL_SECONDS)


def _string_field(payload: Payload, key: str, limit: int) -> str:
    value = payload.get(key)
    if not isinstance(value, str):
        return ""
    return value[:limit]


def leave_note(data: str, note: Note) -> None:
    spool = os.path.join(data, "spool")
    if not os.path.isdir(spool):
        _make_folder(spool)
    if not server.is_data_folder_locked(data) and len(os.listdir(spool)) >= MAX_NOTES:
        _write_privately(os.path.join(spool, OVERFLOW_NOTE), b"", os.O_APPEND)
        return
    path = os.path.join(spool, _file_name(note))
    draft = os.path.join(spool, f"{os.getpid()}.tmp")
    try:
        _write_privately(draft, fastjson.dump_strings(note), os.O_TRUNC)
    except OSError:
        # An empty file fits on a full disk, and from its name the server finds the session.
        _write_privately(path, b"", os.O_APPEND)
        raise
    os.replace(draft, path)


def _make_folder(path: str) -> None:
    """Not its parents: a data folder that the user has removed stays removed."""
    try:  # noqa: SIM105
        os.mkdir(path, 0o700)
    except FileExistsError:
        pass  # another hook was quicker


def _file_name(note: Note) -> str:
    """A repeat replaces the note before it, so the spool grows with sessions and not with turns."""
    parts = [note[key][:NAME_PART_CHARS] for key in ("agent", "session", "subagent", "event")]
    name = ""
    for letter in "-".join(parts):
        if letter.isascii() and letter.isalnum():
            name += letter
        else:
            name += "-"
    return f"{name}.json"


def _write_privately(path: str, content: bytes, flag: int) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o600)
    try:
        os.write(file, content)
    finally:
        os.close(file)


def saved_opening(data: str, cwd: str) -> str:
    """The note for this checkout as the server last saved it."""
    from capture.client import saved_hints

    return saved_hints.saved_start_hint(data, saved_hints.GitLocation(cwd))
