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

from capture.client import agent_process, excluded_folders, server
from memories.system import processes
from pilot_site import __version__
from pilot_site.mcp import api_client, tools
from pilot_site.mcp.api_client import ApiClient, Json, ToolError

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
MAX_CALLS = 32  # beyond that, the bridge reads nothing more until one has ended

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNSUPPORTED_VERSION = -32022
NOT_AN_OBJECT = "The message is not a JSON object."

_stdout_lock = threading.Lock()


class ToolCall:
    def __init__(self, request_id: object, writes: bool) -> None:
        self.request_id = request_id
        self.writes = writes
        self.is_cancelled = False
        self.ended = threading.Event()  # set once it is answered or cancelled


class PendingCalls:
    """The tool calls that are not answered yet. Each has a thread, so that the bridge can go on reading.

    Only the thread that reads the client's messages may call these methods.
    """

    def __init__(self) -> None:
        self._calls: list[ToolCall] = []
        self._threads_left = threading.Semaphore(MAX_CALLS)

    def start(self, call: ToolCall, respond: Callable[[], None]) -> None:
        """Run `respond` in a thread. Reads overlap, but a write keeps its place, so a later search finds its result."""
        self._threads_left.acquire()
        self._calls = [earlier for earlier in self._calls if not earlier.ended.is_set()]
        ahead = [earlier for earlier in self._calls if earlier.writes or call.writes]
        self._calls.append(call)
        threading.Thread(target=self._run, args=(call, respond, ahead), daemon=True).start()

    def _run(self, call: ToolCall, respond: Callable[[], None], ahead: list[ToolCall]) -> None:
        try:
            for earlier in ahead:
                earlier.ended.wait()
            if not call.is_cancelled:
                respond()
        finally:
            call.ended.set()
            self._threads_left.release()

    def cancel(self, request_id: object) -> None:
        for call in self._calls:
            if call.request_id == request_id:
                call.is_cancelled = True
                call.ended.set()

    def wait(self) -> None:
        """Wait until every call is answered or cancelled."""
        for call in self._calls:
            call.ended.wait()


def main(data: str, agent: str = "agent", named_folder: str = "") -> None:
    """Answer the messages on stdin, one to a line, until it closes."""
    if processes.is_windows():
        sys.exit(processes.USE_WSL)
    # An editor may start its servers anywhere, such as in its own folder, which all its projects would then share.
    may_create_project = agent != api_client.ANY_CLIENT or bool(named_folder)
    api = ApiClient(data, agent, named_folder or os.getcwd(), may_create_project=may_create_project)
    pending = PendingCalls()
    while line := sys.stdin.buffer.readline(MAX_MESSAGE_BYTES):
        if len(line) == MAX_MESSAGE_BYTES:
            while line and not line.endswith(b"\n"):  # skip the rest of it
                line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES)
            _write(_response(None, _error(INVALID_REQUEST, f"A message may be at most {MAX_MESSAGE_BYTES} bytes.")))
        elif line.strip():
            _handle_message(api, line, pending)
    pending.wait()


def _handle_message(api: ApiClient, line: bytes, pending: PendingCalls) -> None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        _write(_response(None, _error(PARSE_ERROR, "The message is not JSON.")))
        return
    if message and isinstance(message, list):
        pending.wait()  # so that a batch finds what was saved before it
        _answer_batch(api, message)
        return
    if not isinstance(message, dict):
        _write(_response(None, _error(INVALID_REQUEST, NOT_AN_OBJECT)))
        return
    if "method" not in message:  # a response, though the bridge asks nothing
        return

    method = message["method"]
    params = _as_object(message.get("params"))
    if "id" not in message:
        if method == "notifications/cancelled" and "requestId" in params:
            pending.cancel(params["requestId"])
    elif method == "tools/call":
        _start_call(api, message["id"], params, pending)
    else:
        _write(_response(message["id"], answer_request(api, method, params)))
        if method in HANDSHAKE_METHODS:
            _announce_agent(api)


def _answer_batch(api: ApiClient, messages: list[object]) -> None:
    """Run a batch's requests in order, and write their responses as one array. Revision 2025-03-26 has batches."""
    responses = []
    for message in messages:
        if not isinstance(message, dict):
            responses.append(_response(None, _error(INVALID_REQUEST, NOT_AN_OBJECT)))
        elif "method" in message and "id" in message:
            outcome = _answer_or_error(api, message["method"], _as_object(message.get("params")))
            responses.append(_response(message["id"], outcome))
    if responses:
        _write(responses)


def _start_call(api: ApiClient, request_id: object, params: Json, pending: PendingCalls) -> None:
    tool = tools.TOOLS.get(str(params.get("name")))
    call = ToolCall(request_id, writes=tool is not None and tool.writes)

    def respond() -> None:
        outcome = _answer_or_error(api, "tools/call", params, call)
        if not call.is_cancelled:
            _write(_response(request_id, outcome))

    pending.start(call, respond)


def _announce_agent(api: ApiClient) -> None:
    """Keep the server from leaving, and give it the account variables with which it distils this session later."""
    if excluded_folders.is_excluded(api.data, api.cwd):
        return
    if api.agent != api_client.ANY_CLIENT:  # an editor runs for days, and has no hooks that need a quick answer
        with suppress(OSError):
            processes.hold_shared_lock(os.path.join(api.data, server.AGENTS_LOCK_FILE))
    with suppress(OSError):
        environment = agent_process.find_agent(api.data, api.agent).environment()
        server.send_credentials(api.data, environment, api.agent, cwd=api.cwd)


def _answer_or_error(api: ApiClient, method: object, params: Json, call: ToolCall | None = None) -> Json:
    try:
        return answer_request(api, method, params, call)
    except Exception as error:  # or the client would wait for ever
        return _error(INTERNAL_ERROR, f"Pilot's bridge failed: {error!r}")


def answer_request(api: ApiClient, method: object, params: Json, call: ToolCall | None = None) -> Json:
    """Return the outcome of a request: an object with either `result` or `error`."""
    if method == "initialize":
        # A client that offers an unknown version is told the newest, and decides whether to go on.
        offered = params.get("protocolVersion")
        agreed = offered if offered in PROTOCOLS else PROTOCOLS[0]
        return {"result": {"protocolVersion": agreed, "serverInfo": SERVER_INFO, **INTRODUCTION}}
    version = _as_object(params.get("_meta")).get(VERSION_KEY)
    if version is not None and version not in ALL_PROTOCOLS:
        outcome = _error(UNSUPPORTED_VERSION, "Unsupported protocol version")
        outcome["error"]["data"] = {"supported": list(ALL_PROTOCOLS), "requested": str(version)}
        return outcome

    result: Json
    match method:
        case "server/discover":
            result = {"supportedVersions": list(ALL_PROTOCOLS), **INTRODUCTION}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [tool.description for tool in tools.TOOLS.values()]}
        case "tools/call":
            tool = tools.TOOLS.get(str(params.get("name")))
            if not tool:
                return _error(INVALID_PARAMS, f"There is no tool {params.get('name')!r}.")
            result = _call_tool(api, tool, params, call)
        case _:
            return _error(METHOD_NOT_FOUND, f"There is no method {method!r}.")

    # Only for stateless clients, since older ones refuse a result with fields that they do not know.
    if version in STATELESS_PROTOCOLS or method == "server/discover":
        result |= {"resultType": "complete", "_meta": {SERVER_INFO_KEY: SERVER_INFO}}
        if method in ("server/discover", "tools/list"):
            result |= NOT_CACHED
    return {"result": result}


def _call_tool(api: ApiClient, tool: tools.Tool, params: Json, call: ToolCall | None) -> Json:
    arguments = params.get("arguments") or {}
    notice = ""
    failed = False
    try:
        api = api_client.locate_caller(api, _as_object(params.get("_meta")))  # may wait for the server to start
        notice = api_client.unknown_project_notice(api)
        api_client.refuse_misfiled_save(api, tool.description["name"], arguments)
        if call and call.is_cancelled:
            raise ToolError("The call was cancelled.")
        reply = tool.call(api, arguments)
    except (ToolError, OSError) as error:
        reply = str(error)
        failed = True
    text = "\n".join(filter(None, [reply, notice]))
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def _response(message_id: object, outcome: Json) -> Json:
    return {"jsonrpc": "2.0", "id": message_id, **outcome}


def _write(message: Json | list[Json]) -> None:
    line = json.dumps(message)
    with _stdout_lock:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()
