"""An MCP server on stdio that passes tool calls to the API. Each agent session runs one, so it stays small.

It speaks both kinds of MCP: the revisions that open with `initialize`, and the stateless ones since 2026-07-28, in
which every request names its own version.
"""

import json
import os
import sys
import threading
from contextlib import suppress

from capture.client import agent_environment, excluded_folders, server
from memories.system import processes
from pilot_site import __version__
from pilot_site.client import tools, whereabouts
from pilot_site.client.in_flight import PendingCalls, ToolCall
from pilot_site.client.tools import Json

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
    api = tools.Api(data, agent, os.getcwd())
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


def receive(api: tools.Api, line: bytes) -> None:
    """Handle one message, and return once it is answered."""
    in_flight = PendingCalls()
    _dispatch(api, line, in_flight)
    in_flight.finish()


def _dispatch(api: tools.Api, line: bytes, in_flight: PendingCalls) -> None:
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


def _answer_batch(api: tools.Api, messages: list[object]) -> None:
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


def _answer_or_error(api: tools.Api, method: object, params: Json, request: ToolCall | None = None) -> Json:
    try:
        return answer_request(api, method, params, request)
    except Exception as problem:  # or the client would wait for ever
        return error_outcome(INTERNAL_ERROR, f"Pilot's bridge failed: {problem!r}")


def _start_call(api: tools.Api, request_id: object, params: Json, in_flight: PendingCalls) -> None:
    tool = _tool_named_in(params)
    request = ToolCall(request_id, writes=tool is not None and tool.writes)

    def respond() -> None:
        outcome = _answer_or_error(api, "tools/call", params, request)
        if not request.is_cancelled:
            write_response(request_id, outcome)

    in_flight.start(request, respond)


def _send_credentials(api: tools.Api) -> None:
    if excluded_folders.is_excluded(api.data, api.cwd):
        return
    with suppress(OSError):
        wanted = agent_environment.load_account_variables(api.data, api.agent)
        present = agent_environment.read_environment(api.agent, wanted)
        server.send_credentials(api.data, present, api.agent, cwd=api.cwd)


def answer_request(api: tools.Api, method: object, params: Json, request: ToolCall | None = None) -> Json:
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


def _call_tool(api: tools.Api, tool: tools.Tool, params: Json, request: ToolCall | None) -> Json:
    meta = _as_object(params.get("_meta"))
    arguments = params.get("arguments") or {}
    caller = api._replace(session=_session_id(api, meta))
    notice = ""
    failed = False
    try:
        place = whereabouts.locate_caller(caller, meta)  # this is where a call waits for the server to start
        notice = place.notice()
        place.refuse_to_misfile(tool.description["name"], arguments)
        if request and request.is_cancelled:
            raise tools.ToolError("The call was cancelled.")
        reply = tool.call(place.api, arguments)
    except (tools.ToolError, OSError) as problem:
        reply = str(problem)
        failed = True
    text = "\n".join(filter(None, [reply, notice]))
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _session_id(api: tools.Api, meta: Json) -> str:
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
