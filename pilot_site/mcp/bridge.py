"""An MCP server on stdio that passes tool calls to the API. Each agent session runs one, so it stays small.

It speaks both kinds of MCP: the revisions that open with `initialize`, and the stateless ones since 2026-07-28, in
which every request names its own version.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from capture.client import agent_environment, excluded_folders, server
from memories.system import processes
from pilot_site import __version__
from pilot_site.mcp import api_client, tools
from pilot_site.mcp.api_client import Json

# JOINED: The tool calls that the bridge has yet to answer. Each has a thread, so that the bridge can go on reading.

MAX_CALLS = 32  # beyond that, the bridge reads nothing more until one has ended


class ToolCall:
    def __init__(self, request_id: object, writes: bool) -> None:
        self.request_id = request_id
        self.writes = writes
        self.is_cancelled = False
        self.settled = threading.Event()  # it has been answered or cancelled


class PendingCalls:
    """Only the thread that reads the client's messages may call these methods."""

    def __init__(self) -> None:
        self._calls: list[ToolCall] = []
        self._threads_left = threading.Semaphore(MAX_CALLS)

    def start(self, call: ToolCall, work: Callable[[], None]) -> None:
        """Reads run side by side. A write keeps its place in the order, so a search finds what was saved before it."""
        self._threads_left.acquire()
        self._calls = [earlier for earlier in self._calls if not earlier.settled.is_set()]
        ahead = [earlier for earlier in self._calls if earlier.writes or call.writes]
        self._calls.append(call)
        threading.Thread(target=self._run, args=(call, work, ahead), daemon=True).start()

    def _run(self, call: ToolCall, work: Callable[[], None], ahead: list[ToolCall]) -> None:
        try:
            for earlier in ahead:
                earlier.settled.wait()
            if not call.is_cancelled:
                work()
        finally:
            call.settled.set()
            self._threads_left.release()

    def cancel(self, request_id: object) -> None:
        for call in self._calls:
            if call.request_id == request_id:
                call.is_cancelled = True
                call.settled.set()

    def finish(self) -> None:
        """Wait for the calls that the client still wants."""
        for call in self._calls:
            call.settled.wait()


PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # those with `initialize`, the newest first
STATELESS_PROTOCOLS = ("2026-07-28",)
ALL_PROTOCOLS = (*STATELESS_PROTOCOLS, *PROTOCOLS)
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SERVER_INFO = {"name": "pilot", "version": __version__}
INTRODUCTION = {"capabilities": {"tools": {}}, "instructions": tools.INSTRUCTIONS}
NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}  # an upgrade may change the tools
HANDSHAKE_METHODS = ("initialize", "server/discover")
MAX_MESSAGE_BYTES = 8 << 20

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNSUPPORTED_VERSION = -32022

_stdout_lock = threading.Lock()


def main(data: str, agent: str = "agent") -> None:
    if processes.is_windows():
        sys.exit(processes.USE_WSL)
    api = api_client.ApiClient(data, agent, os.getcwd())
    in_flight = PendingCalls()
    while True:
        line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES)
        if not line:
            break
        if len(line) == MAX_MESSAGE_BYTES:
            _skip_rest_of(line)
            write_response(None, error_outcome(INVALID_REQUEST, f"A message may be at most {MAX_MESSAGE_BYTES} bytes."))
        elif line.strip():
            _dispatch(api, line, in_flight)
    in_flight.finish()


def _skip_rest_of(line: bytes) -> None:
    while line and not line.endswith(b"\n"):
        line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES)


def receive(api: api_client.ApiClient, line: bytes) -> None:
    """Handle one message, and return once it is answered."""
    in_flight = PendingCalls()
    _dispatch(api, line, in_flight)
    in_flight.finish()


def _dispatch(api: api_client.ApiClient, line: bytes, in_flight: PendingCalls) -> None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        write_response(None, error_outcome(PARSE_ERROR, "The message is not JSON."))
        return
    if message and isinstance(message, list):
        in_flight.finish()  # so that a batch finds what was saved before it
        _answer_batch(api, message)
        return
    if not isinstance(message, dict):
        write_response(None, error_outcome(INVALID_REQUEST, "The message is not a JSON object."))
        return
    if "method" not in message:  # a response, though the bridge asks nothing
        return

    method = message["method"]
    params = _as_object(message.get("params"))
    if "id" not in message:
        if method == "notifications/cancelled" and "requestId" in params:
            in_flight.cancel(params["requestId"])
    elif method == "tools/call":
        _start_call(api, message["id"], params, in_flight)
    else:
        write_response(message["id"], answer_request(api, method, params))
        if method in HANDSHAKE_METHODS:
            _send_credentials(api)


def _answer_batch(api: api_client.ApiClient, messages: list[object]) -> None:
    """Revision 2025-03-26 has these. Its requests run in order, and their answers go out as one array."""
    responses = []
    for message in messages:
        if not isinstance(message, dict):
            responses.append(_response(None, error_outcome(INVALID_REQUEST, "The message is not a JSON object.")))
        elif "method" in message and "id" in message:
            outcome = _answer_or_error(api, message["method"], _as_object(message.get("params")))
            responses.append(_response(message["id"], outcome))
    if responses:
        _write_line(responses)


def _answer_or_error(api: api_client.ApiClient, method: object, params: Json, request: ToolCall | None = None) -> Json:
    try:
        return answer_request(api, method, params, request)
    except Exception as problem:  # or the client would wait for ever
        return error_outcome(INTERNAL_ERROR, f"Pilot's bridge failed: {problem!r}")


def _start_call(api: api_client.ApiClient, request_id: object, params: Json, in_flight: PendingCalls) -> None:
    tool = _tool_named_in(params)
    request = ToolCall(request_id, writes=tool is not None and tool.writes)

    def respond() -> None:
        outcome = _answer_or_error(api, "tools/call", params, request)
        if not request.is_cancelled:
            write_response(request_id, outcome)

    in_flight.start(request, respond)


def _send_credentials(api: api_client.ApiClient) -> None:
    if excluded_folders.is_excluded(api.data, api.cwd):
        return
    with suppress(OSError):
        wanted = agent_environment.load_account_variables(api.data, api.agent)
        present = agent_environment.read_environment(api.agent, wanted)
        server.send_credentials(api.data, present, api.agent, cwd=api.cwd)


def answer_request(api: api_client.ApiClient, method: object, params: Json, request: ToolCall | None = None) -> Json:
    """A request's `result` or `error_outcome`."""
    if method == "initialize":
        return {"result": _handshake(params.get("protocolVersion"))}
    version = _as_object(params.get("_meta")).get(VERSION_KEY)
    if version is not None and version not in ALL_PROTOCOLS:
        return _unsupported(version)

    result: Json
    match method:
        case "server/discover":
            result = {"supportedVersions": list(ALL_PROTOCOLS), **INTRODUCTION}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [tool.description for tool in tools.TOOLS.values()]}
        case "tools/call":
            tool = _tool_named_in(params)
            if not tool:
                return error_outcome(INVALID_PARAMS, f"There is no tool {params.get('name')!r}.")
            result = _call_tool(api, tool, params, request)
        case _:
            return error_outcome(METHOD_NOT_FOUND, f"There is no method {method!r}.")

    if version in STATELESS_PROTOCOLS or method == "server/discover":
        result |= _stateless_fields(method)
    return {"result": result}


def _handshake(offered: object) -> Json:
    """A client that offers an unknown version is told the newest, and decides whether to go on."""
    version: object = PROTOCOLS[0]
    if offered in PROTOCOLS:
        version = offered
    return {"protocolVersion": version, "serverInfo": SERVER_INFO, **INTRODUCTION}


def _unsupported(version: object) -> Json:
    outcome = error_outcome(UNSUPPORTED_VERSION, "Unsupported protocol version")
    outcome["error"]["data"] = {"supported": list(ALL_PROTOCOLS), "requested": str(version)}
    return outcome


def _stateless_fields(method: object) -> Json:
    """Older clients refuse a result with fields that they do not know."""
    fields: Json = {"resultType": "complete", "_meta": {SERVER_INFO_KEY: SERVER_INFO}}
    if method in ("server/discover", "tools/list"):
        fields |= NOT_CACHED
    return fields


def _tool_named_in(params: Json) -> tools.Tool | None:
    return tools.TOOLS.get(str(params.get("name")))


def _call_tool(api: api_client.ApiClient, tool: tools.Tool, params: Json, request: ToolCall | None) -> Json:
    meta = _as_object(params.get("_meta"))
    arguments = params.get("arguments") or {}
    caller = api._replace(session=_session_id(api, meta))
    notice = ""
    failed = False
    try:
        place = api_client.locate_caller(caller, meta)  # this is where a call waits for the server to start
        notice = place.notice()
        place.refuse_to_misfile(tool.description["name"], arguments)
        if request and request.is_cancelled:
            raise api_client.ToolError("The call was cancelled.")
        reply = tool.call(place.api, arguments)
    except (api_client.ToolError, OSError) as problem:
        reply = str(problem)
        failed = True
    text = "\n".join(filter(None, [reply, notice]))
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _session_id(api: api_client.ApiClient, meta: Json) -> str:
    """An agent names the session in each call, or in the environment that it starts the bridge with."""
    named = meta.get("sessionId") or meta.get("threadId")
    if isinstance(named, str):
        return named
    wanted = agent_environment.load_account_variables(api.data, api.agent)
    if not wanted:
        return ""
    return os.environ.get(wanted.session_variable, "")


def _as_object(value: object) -> Json:
    if isinstance(value, dict):
        return value
    return {}


def error_outcome(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def write_response(message_id: object, outcome: Json) -> None:
    _write_line(_response(message_id, outcome))


def _response(message_id: object, outcome: Json) -> Json:
    return {"jsonrpc": "2.0", "id": message_id, **outcome}


def _write_line(message: Json | list[Json]) -> None:
    line = json.dumps(message)
    with _stdout_lock:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()
