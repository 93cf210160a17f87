"""An MCP server on stdio that passes tool calls to the API. Each agent session runs one, so it stays small."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from pilot_site import __version__
from pilot_site.client import kept_out, lending, surroundings, tools, whereabouts

PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MAX_MESSAGE_BYTES = 8 << 20


def main(data: str, agent: str = "agent") -> None:
    api = tools.Api(data, agent, os.getcwd())
    while line := sys.stdin.buffer.readline(MAX_MESSAGE_BYTES):
        if len(line) == MAX_MESSAGE_BYTES:
            while line and not line.endswith(b"\n"):
                line = sys.stdin.buffer.readline(MAX_MESSAGE_BYTES)
            write(None, error(-32600, f"A message may be at most {MAX_MESSAGE_BYTES} bytes."))
        elif line.strip():
            receive(api, line)


def receive(api: tools.Api, line: bytes) -> None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        write(None, error(-32700, "The message is not JSON."))
        return
    if not isinstance(message, dict):
        write(None, error(-32600, "The message is not a JSON object."))
    elif "id" in message and "method" in message:
        params = message.get("params")
        write(message["id"], answer(api, message["method"], params if isinstance(params, dict) else {}))
        if message["method"] == "initialize" and not kept_out.covers(api.data, api.cwd):
            with suppress(OSError):
                present = surroundings.gather(api.agent, surroundings.interest(api.data, api.agent))
                lending.lend(api.data, present, api.agent, cwd=api.cwd)


def answer(api: tools.Api, method: object, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            offered = params.get("protocolVersion")
            result: dict[str, Any] = {
                "protocolVersion": offered if offered in PROTOCOLS else PROTOCOLS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "pilot", "version": __version__},
                "instructions": tools.INSTRUCTIONS,
            }
            return {"result": result}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [tool.description for tool in tools.TOOLS.values()]}}
        case "tools/call":
            if not (tool := tools.TOOLS.get(str(params.get("name")))):
                return error(-32602, f"There is no tool {params.get('name')!r}.")
            text, failed = call(api, tool, params)
            return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    return error(-32601, f"There is no method {method!r}.")


def call(api: tools.Api, tool: tools.Tool, params: dict[str, Any]) -> tuple[str, bool]:
    """The reply, and whether it tells of a failure."""
    wanted = surroundings.interest(api.data, api.agent)
    caller = api._replace(session=session_of(params, wanted.session_variable if wanted else ""))
    arguments, notice = params.get("arguments") or {}, ""
    try:
        place = whereabouts.find(caller, params.get("_meta"))
        notice = place.notice()
        place.refuse_to_misfile(tool.description["name"], arguments)
        text, failed = tool.call(place.api, arguments), False
    except (tools.ToolError, OSError) as problem:
        text, failed = str(problem), True
    return "\n".join(filter(None, [text, notice])), failed


def session_of(params: dict[str, Any], variable: str = "") -> str:
    """An agent names the session in each call, or in the environment that it starts the bridge with."""
    meta = params.get("_meta")
    named = (meta.get("sessionId") or meta.get("threadId")) if isinstance(meta, dict) else None
    return named if isinstance(named, str) else os.environ.get(variable, "")


def error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


def write(message_id: object, outcome: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", "id": message_id, **outcome}).encode() + b"\n")
    sys.stdout.buffer.flush()
