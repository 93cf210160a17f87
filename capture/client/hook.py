"""The hook: leave a note in the spool, wake the server, print any hint, and never get in the agent's way.

It runs many times in a session, so a module that only some events need is imported where it is used.
"""

import os
import sys
import time

from capture.client import excluded_folders, fastjson, server, session_files
from memories.system import processes

WAIT_SECONDS = 0.15  # for the hint at a prompt or after a command
START_HINT_SECONDS = 0.4  # the server may have the end of the last session to read
COLD_START_SECONDS = 2.5  # for a server that is starting; agents end a hook after three seconds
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
TOOL_EVENTS = ("PostToolUse", "PostToolUseFailure")
SHELL_TOOLS = ("Bash", "PowerShell")
# A note's fields, and their names in the agent's payload.
NOTE_FIELDS = {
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
Answer = tuple[str, str]  # the hint for the agent, and the notice for the user
NO_ANSWER = ("", "")


def main(data_dir: str = "", agent: str = "") -> None:
    """Handle the event on standard input, and exit with 0 whatever happens."""
    try:
        raw = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES)
        if processes.is_windows():
            print(processes.USE_WSL, file=sys.stderr, flush=True)
            return
        if os.environ.get("PILOT_MEMORY_SYNTHESIS"):  # the agent is running as Pilot's own provider
            return
        if not os.path.isabs(data_dir):  # Pilot's files would land in the user's project
            return
        payload = fastjson.load_object(raw)
        os.write(STDOUT, handle_payload(data_dir, agent, payload))
    finally:
        os._exit(0)  # exit 2 would drop the user's prompt, and a traceback would reach the model


def handle_payload(data_dir: str, agent: str, payload: Payload) -> bytes:
    """Act on one event, and return what to print for the agent, which is usually nothing."""
    note = {"agent": agent}
    for name, key in NOTE_FIELDS.items():
        note[name] = _string_field(payload, key, MAX_FIELD_CHARS)
    if not (note["session"] and note["event"] and note["cwd"]):
        return b""
    if excluded_folders.is_excluded(data_dir, note["cwd"]):
        return b""

    # "signs" tells the server that the hook will log the hint itself, once it has arrived.
    question = {"agent": agent, "session": note["session"], "cwd": note["cwd"], "signs": "true"}
    try:
        if note["event"] in TOOL_EVENTS:
            question["subagent"] = note["subagent"]
            hint, notice = _handle_tool_event(data_dir, question, payload)
        elif note["event"] == "SubagentStart":
            question["subagent"] = note["subagent"] or UNNAMED_SUBAGENT
            hint, notice = _ask_for_start_hint(data_dir, question)
        else:
            hint, notice = _handle_session_event(data_dir, question, note, payload)
    except OSError:
        server.start_in_background(data_dir)
        return b""
    members = []
    if hint:
        output = fastjson.dump_strings({"hookEventName": note["event"], "additionalContext": hint})
        members.append(b'"hookSpecificOutput":' + output)
    if notice:
        members.append(b'"systemMessage":' + fastjson.quote(notice).encode())
    return b"{" + b",".join(members) + b"}\n" if members else b""


def _handle_session_event(data_dir: str, question: Question, note: Note, payload: Payload) -> Answer:
    """Leave the event's note and wake the server. Return the answer for a prompt or for a new session."""
    deadline = time.monotonic() + COLD_START_SECONDS  # for all the waiting
    source = payload.get("source") if note["event"] == "SessionStart" else None
    is_compacted = source == "compact"
    hint, notice = NO_ANSWER
    # This comes before the note, or the server would store that while the hook waits.
    # A resumed or forked session has the session-start hint in its context already.
    if note["event"] == "SessionStart" and source not in ("resume", "fork"):
        hint, notice = _ask_for_start_hint(data_dir, question, is_compacted, deadline)

    environment = _note_session(data_dir, note, is_new=source == "startup")
    prompt = _string_field(payload, "prompt", MAX_PROMPT_CHARS)
    if note["event"] == "UserPromptSubmit" and prompt:
        return _ask_at_prompt(data_dir, question, prompt, deadline)
    try:  # noqa: SIM105 (importing contextlib costs milliseconds)
        server.send_credentials(data_dir, environment, note["agent"], note["session"], note["cwd"])
    except OSError:
        pass
    if is_compacted:  # the user has seen the notice already
        return hint, ""
    return hint, notice


def _note_session(data_dir: str, note: Note, is_new: bool) -> dict[str, str]:
    """Leave the note, with the agent's process and account, and return the session's whole environment."""
    from capture.client import agent_environment, agent_process

    variables = agent_environment.load_account_variables(data_dir, note["agent"])
    session_name = note_name(note["agent"], note["session"])
    process = agent_process.load_agent(data_dir, session_name)
    if not process or note["event"] == "SessionStart":  # a resumed session has another process
        # A new one has no evidence before its next hook, by when a server is usually there to look.
        process = agent_process.AgentProcess({}) if is_new else agent_process.find_agent(data_dir, note["agent"])
        agent_process.save_agent(data_dir, session_name, process, variables)
    if note["event"] in ("SessionStart", "UserPromptSubmit"):
        note["process"] = process.identity
    environment = process.environment()
    if variables:
        note["surroundings"] = fastjson.dump_strings(variables.note(environment)).decode()
    try:  # noqa: SIM105
        leave_note(data_dir, note)
    except OSError:
        pass  # a full disk need not cost the hint too
    return environment


def _handle_tool_event(data_dir: str, question: Question, payload: Payload) -> Answer:
    """Return the hint for a file that was read, or for a known error. An output goes to the server, never to a file."""
    tool_input = payload.get("tool_input")
    if not isinstance(tool_input, dict):
        return NO_ANSWER
    if payload.get("tool_name") == "Read":  # `after_read.sh` has seen that the file is marked
        path = _string_field(tool_input, "file_path", MAX_FIELD_CHARS)
        return _ask_for_hint(data_dir, question | {"files": [path]}, WAIT_SECONDS) if path else NO_ANSWER
    if payload.get("tool_name") not in SHELL_TOOLS:
        return NO_ANSWER

    from capture.client import known_errors, read_files

    command = _string_field(tool_input, "command", MAX_PROMPT_CHARS)
    output = _command_output(payload)
    if known_errors.may_have_known_error(data_dir, output):
        return _ask_for_hint(data_dir, question | {"command": command, "output": output}, WAIT_SECONDS)
    paths = read_files.files_read_by(command, question["cwd"])
    marked = [path for path in paths if read_files.is_marked(data_dir, path, question["session"])]
    return _ask_for_hint(data_dir, question | {"files": marked}, WAIT_SECONDS) if marked else NO_ANSWER


def _command_output(payload: Payload) -> str:
    """Return all that a command printed, with a long stream cut to its head and tail."""
    response = payload.get("tool_response")
    streams = [response]
    if isinstance(response, dict):
        streams = [response.get("stdout"), response.get("stderr")]
    streams.append(payload.get("error"))

    half = MAX_OUTPUT_CHARS // 2
    parts = []
    for stream in streams:
        if not stream or not isinstance(stream, str):
            continue
        if len(stream) > MAX_OUTPUT_CHARS:
            stream = f"{stream[:half]}\n{stream[-half:]}"
        parts.append(stream)
    return "\n".join(parts)


def leave_note(data_dir: str, note: Note) -> None:
    """Write a note into the spool, where `capture.ingest.spool` takes it.

    A repeated event replaces its earlier note, so the spool grows with sessions and not with turns.
    """
    spool = os.path.join(data_dir, "spool")
    if not os.path.isdir(spool):
        try:  # noqa: SIM105
            os.mkdir(spool, 0o700)  # without its parents: a data folder that the user has removed stays removed
        except FileExistsError:
            pass  # another hook was quicker
    if not server.is_data_folder_locked(data_dir) and len(os.listdir(spool)) >= MAX_NOTES:
        _write_privately(os.path.join(spool, OVERFLOW_NOTE), b"", os.O_APPEND)
        return

    name = note_name(note["agent"], note["session"], note["subagent"], note["event"])
    path = os.path.join(spool, f"{name}.json")
    draft = os.path.join(spool, f"{os.getpid()}.tmp")
    try:
        _write_privately(draft, fastjson.dump_strings(note), os.O_TRUNC)
    except OSError:
        # An empty file fits on a full disk, and from its name the server finds the session.
        _write_privately(path, b"", os.O_APPEND)
        raise
    os.replace(draft, path)


def note_name(*parts: str) -> str:
    """Join the parts into a name that is safe for a file: ASCII letters and digits, and hyphens for all else."""
    joined = "-".join(part[:NAME_PART_CHARS] for part in parts)
    return "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in joined)


def _ask_for_hint(data_dir: str, question: fastjson.Fields, timeout: float) -> Answer:
    """Return the server's answer, and log that it arrived: only then does it count as given. Raises OSError."""
    body = fastjson.dump_strings(question)
    try:
        status, reply = server.call_api(data_dir, "POST", "/context", body, timeout)
    except TimeoutError:
        server.replace_soon_if_hung(data_dir)
        raise
    if status != HTTP_OK:
        return NO_ANSWER
    answer = fastjson.load_object(reply)
    log_entry = answer.get("receipt")  # it has ids, and no text
    if log_entry:
        try:  # noqa: SIM105
            _write_privately(os.path.join(data_dir, "receipts.jsonl"), f"{log_entry}\n".encode(), os.O_APPEND)
        except OSError:
            pass  # at worst, the hint is given again
    return str(answer["text"]), str(answer.get("notice", ""))


def _wait_for_hint(data_dir: str, question: Question, deadline: float) -> Answer:
    """Ask a server that is starting, until it answers. Raises OSError at the deadline."""
    while (seconds_left := deadline - time.monotonic()) > 0:
        try:
            return _ask_for_hint(data_dir, question, seconds_left)
        except OSError:
            time.sleep(POLL_SECONDS)
    raise TimeoutError


def _ask_at_prompt(data_dir: str, question: Question, prompt: str, deadline: float) -> Answer:
    """Return the answer for a prompt, after whatever a saved start hint lacked.

    Some agents start a session only at its first prompt, so that one waits for a server that is starting.
    """
    name = note_name(question["agent"], question["session"])
    owed = session_files.load_fields(data_dir, session_files.LATE_HINTS, name)
    if not owed:
        return _ask_for_hint(data_dir, question | {"prompt": prompt}, WAIT_SECONDS)

    given = str(owed.get("given", ""))
    if owed.get("may_wait"):
        session_files.save_fields(data_dir, session_files.LATE_HINTS, name, {"given": given})
        server.start_in_background(data_dir)
        late_hint, notice = _wait_for_hint(data_dir, question | {"given": given}, deadline)
        timeout = max(deadline - time.monotonic(), WAIT_SECONDS)
    else:
        late_hint, notice = _ask_for_hint(data_dir, question | {"given": given}, START_HINT_SECONDS)
        timeout = WAIT_SECONDS
    session_files.delete_fields(data_dir, session_files.LATE_HINTS, name)
    try:
        hint, _ = _ask_for_hint(data_dir, question | {"prompt": prompt}, timeout)
    except OSError:
        hint = ""
    return f"{late_hint}\n{hint}".strip(), notice


def _ask_for_start_hint(data_dir: str, question: Question, is_compacted: bool = False, deadline: float = 0) -> Answer:
    """Return the answer for a starting session or subagent: from the server, or else as the server last saved it."""
    try:
        return _ask_for_hint(data_dir, question, START_HINT_SECONDS)
    except OSError as error:
        is_down = not isinstance(error, TimeoutError)

    from capture.client import faults, saved_hints

    location = saved_hints.GitLocation(question["cwd"])
    if "subagent" in question or is_compacted:  # neither takes over a session
        _try_to_start_server(data_dir)
        prefix = "" if is_compacted else saved_hints.SUBAGENT_PREFIX
        return saved_hints.saved_start_hint(data_dir, location, prefix).text, ""

    session = question["session"]
    # These read notes in the spool, so they come before a server starts and takes them.
    is_out_of_date = saved_hints.is_handoff_out_of_date(data_dir, location, session)
    fault = faults.fault_notice(data_dir, session)
    is_starting = _try_to_start_server(data_dir)
    if is_out_of_date and is_starting:
        try:
            return _wait_for_hint(data_dir, question, deadline)
        except OSError:
            pass

    saved = saved_hints.saved_start_hint(data_dir, location)
    handoff = saved_hints.saved_handoff(data_dir, location, session)
    owed = {"given": f"{saved.names} {handoff.names}", "may_wait": "true" if is_down else ""}
    session_files.save_fields(data_dir, session_files.LATE_HINTS, note_name(question["agent"], session), owed)
    return f"{saved.text}\n{handoff.text}".strip(), fault or f"{saved.notice} {handoff.notice}".strip()


def _try_to_start_server(data_dir: str) -> bool:
    try:
        server.start_in_background(data_dir)
    except OSError:
        return False
    return True


def _string_field(payload: Payload, key: str, limit: int) -> str:
    value = payload.get(key)
    if not isinstance(value, str):
        return ""
    return value[:limit]


def _write_privately(path: str, content: bytes, flag: int) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o600)
    try:
        os.write(file, content)
    finally:
        os.close(file)
