"""Codex's rollouts. Current ones have `item_completed` events; up to 0.135 they have messages and function calls."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from capture import events
from capture.events import Call, Event
from capture.transcripts.reader import Header, Reader, content_text, mapping, text, thread_of
from capture.transcripts.stream import Entry

EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]{1,1000})")
SHELL_TOOLS = ("exec_command", "shell", "shell_command", "container.exec")
BOOKKEEPING = ("session_meta", "turn_context", "world_state", "task_started", "thread_settings_applied", "token_count")


class CodexReader(Reader):
    @staticmethod
    def header(entry: Entry, path: Path) -> Header | None:
        meta = mapping(entry.get("payload"))
        if entry.get("type") != "session_meta" or not (thread := text(meta.get("id"))):
            return None
        return Header("codex", text(meta.get("session_id")) or thread, thread_of(path), text(meta.get("cwd")))

    @staticmethod
    def history(home: Path) -> Iterator[Path]:
        return chain(*((home / folder).rglob("rollout-*.jsonl*") for folder in ("sessions", "archived_sessions")))

    @staticmethod
    def locate(path: Path) -> Path:
        name = path.name.removesuffix(".zst")
        archives = [folder.with_name("archived_sessions") for folder in path.parents if folder.name == "sessions"]
        places = [folder / f"{name}{suffix}" for folder in (path.parent, *archives) for suffix in ("", ".zst")]
        return next((place for place in places if place.exists()), path)

    @staticmethod
    def children(path: Path) -> list[Path]:
        return []  # only a hook names them

    def events(self, entry: Entry) -> Iterator[Event]:
        payload, ordinal = mapping(entry.get("payload")), entry.get("ordinal")
        kind = text(payload.get("type")) or text(entry.get("type"))
        if kind == "session_meta" and "thread" not in self.state:
            self._begin(payload)
        if isinstance(ordinal, int) and ordinal < self.state.get("copied_until", 0):
            return  # a subagent's copy of its parent
        if kind not in BOOKKEEPING and payload.get("role") not in ("user", "developer"):
            self.state["strange"] = True
        match kind:
            case "task_started" | "turn_context":
                if text(payload.get("turn_id")) not in ("", self.state.get("turn")):
                    self.note(turn=payload["turn_id"])
                    self.state["messages"] = 0
            case "item_completed":
                yield from self._item(mapping(payload.get("item")))
            case "user_message" | "agent_message" if entry.get("type") == "event_msg" and not self.state.get("items"):
                # These have no ids, and a fork copies them with new times. Their place in the turn stays the same.
                self.state["messages"] = self.state.get("messages", 0) + 1
                key = f"{self.state.get('turn') or self.state.get('thread')} {self.state['messages']}"
                yield from self._said(key, kind == "user_message", text(payload.get("message")))
            case "function_call" | "custom_tool_call" | "local_shell_call":
                self.open_call(payload.get("call_id"), self._call(payload))
            case "function_call_output" | "custom_tool_call_output":
                yield from self._output(text(payload.get("call_id")), payload.get("output"))

    def _begin(self, meta: Entry) -> None:
        git, start = mapping(meta.get("git")), meta.get("subagent_history_start_ordinal")
        self.note(thread=text(meta.get("id")) or "?", cwd=meta.get("cwd"))
        self.note(branch=git.get("branch"), commit=git.get("commit_hash"))
        self.state["copied_until"] = start if isinstance(start, int) else 0
        self.state["subagent"] = meta.get("thread_source") == "subagent" or "subagent" in mapping(meta.get("source"))

    def _said(self, key: str, by_user: bool, words: str) -> Iterator[Event]:
        self.state["recognised"] = True
        if not (by_user and self.state.get("subagent")):  # a subagent's task is not the user's
            yield from events.said(key, "prompt" if by_user else "reply", words)

    def _item(self, item: Entry) -> Iterator[Event]:
        key, call, output = text(item.get("id")), None, ""
        failed = item.get("status") in ("failed", "declined")
        match item.get("type"):
            case "UserMessage" | "AgentMessage":
                self.state["items"] = True
                yield from self._said(key, item["type"] == "UserMessage", content_text(item.get("content")))
            case "Plan":
                yield from self._said(key, False, f"Proposed plan:\n{text(item.get('text'))}")
            case "CommandExecution":
                call, output = events.shell(_command(item.get("command"))), text(item.get("aggregated_output"))
                if code := item.get("exit_code"):
                    failed, output = True, f"Exit code {code}\n{output}"
            case "FileChange":
                changes = {path: mapping(change) for path, change in mapping(item.get("changes")).items()}
                diffs = [text(change.get("unified_diff") or change.get("content")) for change in changes.values()]
                call = events.edit(list(changes), "\n".join(map(events.changed_lines, diffs)))
            case "McpToolCall":
                name = f"mcp__{item.get('server')}__{item.get('tool')}"
                call = events.other_tool(name, json.dumps(item.get("arguments"), ensure_ascii=False))
                output = content_text(mapping(item.get("result")).get("content"))
                output = output or text(mapping(item.get("error")).get("message"))
        if call:
            self.close_call(key)  # outside code mode, the same call also has an output line
            self.state["scripted"] = True
            yield events.outcome(key, call, output, failed)

    def _call(self, payload: Entry) -> Call | None:
        name, script = text(payload.get("name")), text(payload.get("input"))
        arguments = mapping(payload.get("action")) or _json_object(payload.get("arguments"))
        if name == "exec":  # code mode: what the script does comes as items, unless it fails
            self.state["scripted"] = False
            if paths := PATCHED_FILE.findall(script):
                call = events.edit(paths, "")
            else:
                call = events.shell(script) if "mcp__pilot__" not in script else None
            return call._replace(kind=f"script {call.kind}") if call else None
        if name == "apply_patch":
            patch = script or text(arguments.get("input"))
            return events.edit(PATCHED_FILE.findall(patch), events.changed_lines(patch))
        if self.state.get("items"):
            return None
        if name in SHELL_TOOLS or payload.get("type") == "local_shell_call":
            return events.shell(_command(arguments.get("cmd") or arguments.get("command")))
        if name == "write_stdin":
            return self.close_call(f"process {arguments.get('session_id')}")
        name = text(payload.get("namespace")) + name
        return events.other_tool(name, text(payload.get("arguments"))) if "__" in name else None

    def _output(self, key: str, output: object) -> Iterator[Event]:
        if not (call := self.close_call(key)):
            return
        whole = content_text(output)
        if wrapped := _json_object(whole) if whole.startswith('{"output"') else {}:
            whole = f"Exit code: {mapping(wrapped.get('metadata')).get('exit_code', 0)}\nOutput:\n{wrapped['output']}"
        status, separator, body = whole.partition("\nOutput:\n")
        body = body if separator else whole
        if call.kind.startswith("script "):
            if whole.startswith("Script failed") and not self.state.get("scripted"):
                yield events.outcome(key, call._replace(kind=call.kind.removeprefix("script ")), body, failed=True)
            return
        if running := STILL_RUNNING.search(status):
            self.open_call(f"process {running[1]}", call)
            if not body.strip():
                return
        code = EXIT_CODE.search(status)
        failed = code[1] != "0" if code else not separator and bool(re.search(r"failed|rejected|aborted", whole[:200]))
        yield events.outcome(key, call, f"Exit code {code[1]}\n{body}" if code and failed else body, failed)


def _command(value: object) -> str:
    if not isinstance(value, list):
        return text(value)
    argv = [str(part) for part in value]
    return argv[2] if len(argv) == 3 and argv[1] in ("-c", "-lc") else shlex.join(argv)


def _json_object(value: object) -> Entry:
    with suppress(ValueError, RecursionError):
        return mapping(json.loads(text(value)))
    return {}
