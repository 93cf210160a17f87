"""Codex's rollouts. Current ones have `item_completed` events; up to 0.135 they have messages and function calls."""

import json
import re
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from capture.agents.codex import messages, tools
from capture.agents.codex.tools import PATCHED_FILE, STILL_RUNNING, parse_json_object
from capture.events import factory
from capture.events.factory import Event, RawEvent, ToolCall
from capture.transcripts.reader import (
    IGNORED,
    Phase,
    Rewind,
    TranscriptHeader,
    TranscriptReader,
    as_dict,
    as_text,
    content_text,
    thread_name,
)
from capture.transcripts.stream import Entry
from memories.text.strings import redact_and_strip

ESCALATION = re.compile(r"require_escalated|with_escalated_permissions|with_additional_permissions")
BOOKKEEPING = ("session_meta", "turn_context", "world_state", "task_started", "thread_settings_applied", "token_count")
WORKERS = ("thread_spawn", "review")  # other subagents judge approvals, compact or keep Codex's own memory
PATCH_FAILURE = "apply_patch verification failed"
SCRIPT = "script "  # begins the kind of an open call that a script makes; stored cursors have it so


class CodexReader(TranscriptReader):
    MEMORY_FILES = r"codex[^/\s]{0,40}/memories\b"
    NO_PROMPT = re.compile(rb'"type": ?"(?:response_item|compacted|AgentMessage|Command|FileChange|McpToolCall)')

    @staticmethod
    def header(entry: Entry, path: Path) -> TranscriptHeader | None:
        meta = as_dict(entry.get("payload"))
        thread = as_text(meta.get("id"))
        if entry.get("type") != "session_meta" or not thread:
            return None
        git = as_dict(meta.get("git"))
        return TranscriptHeader(
            agent="codex",
            session=as_text(meta.get("session_id")) or thread,
            thread=thread_name(path),
            cwd=as_text(meta.get("cwd")),
            branch=as_text(git.get("branch")),
            commit=as_text(git.get("commit_hash")),
            remote=as_text(git.get("repository_url")),
            is_subagent=_is_subagent(meta),
        )

    @staticmethod
    def history(home: Path) -> Iterator[Path]:
        for folder in ("sessions", "archived_sessions"):
            yield from (home / folder).rglob("rollout-*.jsonl*")

    @staticmethod
    def locate(path: Path) -> Path:
        """A rollout may have been archived, compressed or both."""
        folders = [path.parent]
        for parent in path.parents:
            if parent.name == "sessions":
                folders.append(parent.with_name("archived_sessions"))
        name = path.name.removesuffix(".zst")
        for folder in folders:
            for place in (folder / name, folder / f"{name}.zst"):
                if place.exists():
                    return place
        return path

    def folder(self, entry: Entry) -> str:
        payload = as_dict(entry.get("payload"))
        item = as_dict(payload.get("item"))
        url = as_text(item.get("cwd") or payload.get("cwd"))
        return unquote(url.removeprefix("file://"))

    def raw(self, entry: Entry) -> RawEvent:
        raw = RawEvent(self.folder(entry))
        payload = as_dict(entry.get("payload"))
        item = as_dict(payload.get("item"))
        if payload.get("type") == "user_message" or item.get("type") == "UserMessage":
            message = as_text(payload.get("message")) or content_text(item.get("content"))
            raw.add_message(message, messages.typed_text(message))

        script = as_text(payload.get("input"))
        before, _, patch_and_rest = script.partition("*** Begin Patch")
        patch, _, after = patch_and_rest.partition("*** End Patch")
        raw.requests += [before, after, *PATCHED_FILE.findall(tools.unescape_js(patch))]
        raw.requests += as_dict(item.get("changes"))
        raw.add_arguments([parse_json_object(payload.get("arguments")), payload.get("action")])
        raw.add_arguments([item.get("command"), item.get("arguments"), item.get("path")])
        raw.outputs += [patch, content_text(payload.get("output")), as_text(item.get("aggregated_output"))]
        raw.outputs.append(content_text(as_dict(item.get("result")).get("content") or item.get("content_items")))
        return raw

    def events(self, entry: Entry) -> Iterator[Event]:
        payload = as_dict(entry.get("payload"))
        kind = as_text(payload.get("type")) or as_text(entry.get("type"))
        if kind == "session_meta" and "thread" not in self.state:
            self._begin(payload)
        ordinal = entry.get("ordinal")
        if isinstance(ordinal, int):
            self.position = ordinal  # a revert counts in these
            if ordinal < self.state.get("copied_until", 0):
                return  # a subagent's copy of its parent
        if kind not in BOOKKEEPING and payload.get("role") not in ("user", "developer"):
            self.state["strange"] = True
        self._follow_turn(kind, payload)
        match kind:
            case "item_completed":
                yield from self._item(as_dict(payload.get("item")))
            case "user_message" | "agent_message":
                if entry.get("type") == "event_msg" and not self.state.get("items"):
                    yield from self._older_message(kind, as_text(payload.get("message")))
            case "function_call" | "custom_tool_call" | "local_shell_call":
                self.open_call(payload.get("call_id"), self._call(payload))
            case "function_call_output" | "custom_tool_call_output":
                yield from self._output(as_text(payload.get("call_id")), payload.get("output"))
            case "web_search_call" if not self.state.get("items"):
                yield from tools.web_search_events(as_text(payload.get("id")), as_dict(payload.get("action")))
            case "verified_answer":
                key = as_text(payload.get("call_id"))
                self.close_call(key)  # its output says the same
                yield from factory.message_events(
                    key, "prompt", messages.answers_in_context(payload), written="answers"
                )
            case "thread_goal_updated":
                goal = as_dict(payload.get("goal"))
                yield from self._goal(as_text(goal.get("objective")))

    def _begin(self, meta: Entry) -> None:
        git = as_dict(meta.get("git"))
        self.note(
            thread=as_text(meta.get("id")) or "?",
            cwd=meta.get("cwd"),
            provider=meta.get("model_provider"),
            branch=git.get("branch"),
            commit=git.get("commit_hash"),
        )
        own_start = meta.get("subagent_history_start_ordinal")
        if not isinstance(own_start, int):
            own_start = 0
        self.state["copied_until"] = own_start
        self.state["subagent"] = _is_subagent(meta)
        if _is_housekeeper(meta):
            self.disown()
        kept = as_dict(meta.get("history_base")).get("end_ordinal_exclusive")
        if isinstance(kept, int) and not meta.get("forked_from_id"):  # the same thread, reverted
            self.rewind(Rewind(kept, None))

    def _follow_turn(self, kind: str, payload: Entry) -> None:
        match kind:
            case "thread_settings_applied":
                settings = as_dict(payload.get("thread_settings"))
                self.note(provider=settings.get("model_provider_id"))
            case "turn_context":
                self._note_turn(payload)
            case "task_started":
                self._note_turn(payload)
                self.state["awaits_prompt"] = True
                self.enter(Phase.WORKING)
            case "error":
                self.enter(Phase.FAILED, as_text(payload.get("message")))
            case "task_complete" if payload.get("error"):
                error = payload["error"]
                message = as_dict(error).get("message")
                self.enter(Phase.FAILED, as_text(error) or as_text(message))
            case "task_complete" | "turn_aborted":
                if self.state.get("phase") != Phase.FAILED:
                    self.enter(Phase.IDLE)
            case "thread_rolled_back":
                turns = payload.get("num_turns")
                if isinstance(turns, int):
                    self.take_back(turns)

    def _note_turn(self, payload: Entry) -> None:
        self.note(model=payload.get("model"))
        turn = as_text(payload.get("turn_id"))
        if turn and turn != self.state.get("turn"):
            self.note(turn=turn)
            self.state["messages"] = 0

    # What was said.

    def _older_message(self, kind: str, message: str) -> Iterator[Event]:
        """These have no ids, and a fork copies them with new times. Their place in the turn stays the same."""
        number = self.state.get("messages", 0) + 1
        self.state["messages"] = number
        turn = self.state.get("turn") or self.state.get("thread")
        key = f"{turn} {number}"
        if kind == "user_message":
            return self._prompt(key, message)
        return self._reply(key, message)

    def _reply(self, key: str, message: str) -> Iterator[Event]:
        self.state["recognised"] = True
        if self.state.get("phase") == Phase.FAILED:  # it has recovered
            self.enter(Phase.WORKING)
        yield from messages.reply_events(key, message)

    def _prompt(self, key: str, message: str) -> Iterator[Event]:
        self.state["recognised"] = True
        typed = messages.typed_text(message)
        is_working = self.state.get("phase") == Phase.WORKING
        is_mid_turn = is_working and not self.state.get("awaits_prompt")
        was_private = self.state.get("private")
        self.begin_turn(typed)
        if was_private and (is_mid_turn or not typed):
            self.state["private"] = True
        self.state["awaits_prompt"] = False
        if not self.state.get("subagent"):  # a subagent's task is not the user's
            yield from messages.prompt_events(key, message)

    def _goal(self, objective: str) -> Iterator[Event]:
        """Each change to a goal's status or budget repeats it. An agent can set one too, and that is not the user's."""
        checksum = zlib.crc32(objective.encode(errors="replace"))
        if self.state.pop("agent_sets_goal", False):
            self.state["agents_goal"] = checksum
        is_the_agents = checksum == self.state.get("agents_goal") or self.state.get("subagent")
        if objective and not is_the_agents:
            thread = self.state.get("thread")
            yield from factory.message_events(f"goal {thread}", "prompt", f"/goal {objective}")

    def _item(self, item: Entry) -> Iterator[Event]:
        key = as_text(item.get("id"))
        match item.get("type"):
            case "UserMessage":
                self.state["items"] = True
                yield from self._prompt(key, content_text(item.get("content")))
            case "AgentMessage":
                self.state["items"] = True
                yield from self._reply(key, content_text(item.get("content")))
            case "WebSearch":
                yield from tools.web_search_events(key, as_dict(item.get("action")) or item)
            case "Plan":
                yield from self._reply(key, f"Proposed plan:\n{as_text(item.get('text'))}")
            case _:
                outcome = tools.item_event(key, item, self._is_escalated())
                if outcome:
                    self.close_call(key)  # outside code mode, the same call also has an output line
                    self.state["scripted"] = True
                    yield outcome

    # Calls, and their outputs.

    def _is_escalated(self) -> bool:
        return bool(self.state.get("escalated"))

    def _call(self, payload: Entry) -> ToolCall | None:
        name = as_text(payload.get("name"))
        script = as_text(payload.get("input"))
        raw_arguments = as_text(payload.get("arguments"))
        arguments = as_dict(payload.get("action")) or parse_json_object(raw_arguments)
        if name == "create_goal" or "tools.create_goal(" in script:
            self.state["agent_sets_goal"] = True
        # An item does not say how its command was run, so that is noted from the call that started it.
        if name not in ("wait", "write_stdin") and not tools.awaited_process(script):
            self.state["escalated"] = bool(ESCALATION.search(script or raw_arguments))

        match name:
            case "exec":
                return self._script(as_text(payload.get("call_id")), script)
            case "wait":
                return self.close_call(f"cell {arguments.get('cell_id')}")
            case "request_user_input":
                return _question(arguments)
            case "apply_patch":
                patch = script or as_text(arguments.get("input"))
                return factory.edit_call(PATCHED_FILE.findall(patch), factory.changed_lines(patch))
        if self.state.get("items"):  # the other calls come as items
            return None
        if name in tools.SHELL_TOOLS or payload.get("type") == "local_shell_call":
            command = tools.command_line(arguments.get("cmd") or arguments.get("command"))
            return factory.shell_call(command, self._is_escalated())
        if name == "write_stdin":
            return self.close_call(f"process {arguments.get('session_id')}")
        full_name = as_text(payload.get("namespace")) + name
        is_mcp_tool = "__" in full_name
        return tools.other_call(full_name if is_mcp_tool else name, raw_arguments or script)

    def _script(self, key: str, script: str) -> ToolCall | None:
        self.state["scripted"] = False
        process = tools.awaited_process(script)
        if process:
            return self.close_call(f"process {process}")
        calls = tools.script_calls(script)
        if not calls:
            return None
        *others, last = calls
        for number, call in enumerate(others):
            self.open_call(f"{number} of {key}", call)
        return last._replace(kind=SCRIPT + last.kind, unsandboxed=self._is_escalated())

    def _other_calls_of_script(self, key: str, output: str) -> Iterator[Event]:
        for number in count():
            call = self.close_call(f"{number} of {key}")
            if not call:
                return
            if call.kind != IGNORED and not self.state.get("items"):
                failed = call.kind == "edit" and PATCH_FAILURE in output
                yield factory.tool_event(key, call, output if failed else "", failed)

    def _output(self, key: str, content: object) -> Iterator[Event]:
        whole = content_text(content)
        yield from self._other_calls_of_script(key, whole)
        call = self.close_call(key)
        if not call or call.kind == IGNORED:
            return
        if call.kind == "question":
            words = messages.answers_in_output(parse_json_object(call.text), parse_json_object(whole))
            yield from factory.message_events(key, "prompt", words, written="answers")
            return
        output = tools.parse_output(whole)
        if call.kind.startswith(SCRIPT):
            yield from self._script_output(key, call, output)
            return
        running = STILL_RUNNING.search(output.status)
        if running:
            self.open_call(f"process {running[1]}", call)
            if not output.body.strip():
                return
        printed, failed = tools.output_result(output)
        yield factory.tool_event(key, call, printed, failed)

    def _script_output(self, key: str, script: ToolCall, output: tools.CallOutput) -> Iterator[Event]:
        call = script._replace(kind=script.kind.removeprefix(SCRIPT))
        if self.state.get("scripted"):  # what the script did has come as items
            return
        printed = tools.parse_script_output(output.body)
        has_failed = output.status.startswith("Script failed")
        if has_failed and not printed.exit_code:
            yield factory.tool_event(key, call, output.body, failed=True)
            return
        if self.state.get("items") and not has_failed:  # or it will
            return

        still_running = _still_running(output.status, printed)
        if still_running:
            self.open_call(still_running, script)
            if not printed.output.strip():
                return
        if printed.exit_code is None:
            yield factory.tool_event(key, call, printed.output, failed=None)
        elif printed.exit_code == 0:
            yield factory.tool_event(key, call, printed.output, failed=False)
        else:
            yield factory.tool_event(key, call, tools.with_exit_code(printed.exit_code, printed.output), failed=True)


def _still_running(status: str, printed: tools.ScriptOutput) -> str | None:
    """The id by which a later call will wait for the script or its command."""
    cell = tools.RUNNING_CELL.match(status)
    if cell:
        return f"cell {cell[1]}"
    if printed.process is not None:
        return f"process {printed.process}"
    return None


def _question(arguments: Entry) -> ToolCall:
    asked = messages.questions_by_id(arguments)
    redacted = {key: redact_and_strip(question) for key, question in asked.items()}
    return ToolCall("question", json.dumps(redacted), [])


def _is_subagent(meta: Entry) -> bool:
    """A thread that another delegated to is marked as a subagent too, but it is a session in which the user types."""
    if "subagent" in as_dict(meta.get("source")):
        return True
    is_in_another_session = meta.get("session_id") not in (None, meta.get("id"))
    has_parent = bool(meta.get("parent_thread_id")) or is_in_another_session
    return meta.get("thread_source") == "subagent" and has_parent


def _is_housekeeper(meta: Entry) -> bool:
    """Whether it is a subagent that works for Codex itself. Its role is a name, or a table under that name."""
    role = as_dict(meta.get("source")).get("subagent")
    if not role:
        return False
    if isinstance(role, dict):
        return role.keys().isdisjoint(WORKERS)
    return role not in WORKERS
