"""Reads Codex's transcripts, which it calls rollouts.

Current versions write `item_completed` events. Up to 0.135, they wrote only messages and function calls.
"""

import re
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from capture.agents.codex import messages, tools
from capture.events import factory
from capture.events.factory import Event, RawEvent, ToolCall
from capture.transcripts import stream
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

ESCALATION = re.compile(r"require_escalated|with_escalated_permissions|with_additional_permissions")
BOOKKEEPING = ("session_meta", "turn_context", "world_state", "task_started", "thread_settings_applied", "token_count")
USER_SUBAGENTS = ("thread_spawn", "review")  # the others judge approvals, compact, or keep Codex's own memory
PATCH_FAILURE = "apply_patch verification failed"
SCRIPT_PREFIX = "script "  # begins the kind of an open call that a script made; cursors store this spelling


class CodexReader(TranscriptReader):
    """Beside the keys that all readers share, this one keeps these in its state:

    thread, turn, messages        the ids of the thread and the turn, and the count of messages in the turn
    copied_until                  the ordinal at which a subagent's copy of its parent's history ends
    awaits_prompt                 a turn has started, and its prompt has not come yet
    items, scripted               the rollout has completed items; the latest script's calls came as items
    escalated                     the latest call asked to run outside the sandbox
    agent_sets_goal, agents_goal  the next goal is the agent's own; the checksum of that goal
    """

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
    def find_transcripts(home: Path) -> Iterator[Path]:
        for folder in ("sessions", "archived_sessions"):
            yield from (home / folder).rglob("rollout-*.jsonl*")

    @staticmethod
    def locate(path: Path) -> Path:
        """Return where a rollout is now. Codex may have compressed it, archived it or both."""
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

    def look_up_title(self, path: Path) -> None:
        homes = [parent.parent for parent in path.parents if parent.name in ("sessions", "archived_sessions")]
        if not homes:
            return
        for entry in stream.read_last_entries(homes[0] / "session_index.jsonl"):
            if entry.get("id") == self.state.get("thread"):
                self.set_title(entry.get("thread_name"))
                return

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
        raw.requests += [before, after, *tools.PATCHED_FILE.findall(tools.unescape_js(patch))]
        raw.requests += as_dict(item.get("changes"))
        raw.add_arguments([tools.parse_json_object(payload.get("arguments")), payload.get("action")])
        raw.add_arguments([item.get("command"), item.get("arguments"), item.get("path")])
        raw.outputs += [patch, content_text(payload.get("output")), as_text(item.get("aggregated_output"))]
        raw.outputs.append(content_text(as_dict(item.get("result")).get("content") or item.get("content_items")))
        return raw

    def events(self, entry: Entry) -> Iterator[Event]:
        payload = as_dict(entry.get("payload"))
        kind = as_text(payload.get("type")) or as_text(entry.get("type"))
        if kind == "session_meta" and "thread" not in self.state:
            self._begin_thread(payload)
        ordinal = entry.get("ordinal")
        if isinstance(ordinal, int):
            self.position = ordinal  # Codex gives a revert's position as an ordinal
            if ordinal < self.state.get("copied_until", 0):
                return  # a subagent's copy of its parent
        if kind not in BOOKKEEPING and payload.get("role") not in ("user", "developer"):
            self.state["strange"] = True
        self._follow_turn(kind, payload)
        match kind:
            case "item_completed":
                yield from self._item_events(as_dict(payload.get("item")))
            case "user_message" | "agent_message":
                if entry.get("type") == "event_msg" and not self.state.get("items"):
                    yield from self._old_message_events(kind, as_text(payload.get("message")))
            case "function_call" | "custom_tool_call" | "local_shell_call":
                self.open_call(payload.get("call_id"), self._parse_call(payload))
            case "function_call_output" | "custom_tool_call_output":
                yield from self._output_events(as_text(payload.get("call_id")), payload.get("output"))
            case "web_search_call" if not self.state.get("items"):
                yield from tools.web_search_events(as_text(payload.get("id")), as_dict(payload.get("action")))
            case "verified_answer":
                key = as_text(payload.get("call_id"))
                self.close_call(key)  # its output says the same
                yield from messages.verified_answer_events(key, payload)
            case "thread_goal_updated":
                goal = as_dict(payload.get("goal"))
                yield from self._goal_events(as_text(goal.get("objective")))

    def _begin_thread(self, meta: Entry) -> None:
        git = as_dict(meta.get("git"))
        self.note(
            thread=as_text(meta.get("id")) or "?",
            cwd=meta.get("cwd"),
            provider=meta.get("model_provider"),
            branch=git.get("branch"),
            commit=git.get("commit_hash"),
        )
        own_start = meta.get("subagent_history_start_ordinal")
        self.state["copied_until"] = own_start if isinstance(own_start, int) else 0
        self.state["subagent"] = _is_subagent(meta)
        self.state["is_unattended"] = meta.get("source") == "exec"
        if _is_housekeeper(meta):
            self.ignore_transcript()
        kept = as_dict(meta.get("history_base")).get("end_ordinal_exclusive")
        if isinstance(kept, int) and not meta.get("forked_from_id"):  # the same thread, reverted
            self.record_rewind(Rewind(kept, None))

    def _follow_turn(self, kind: str, payload: Entry) -> None:
        """Update the state from a line that starts, ends or takes back a turn."""
        match kind:
            case "thread_settings_applied":
                settings = as_dict(payload.get("thread_settings"))
                self.note(provider=settings.get("model_provider_id"))
            case "turn_context":
                self._note_turn(payload)
            case "task_started":
                self._note_turn(payload)
                self.state["awaits_prompt"] = True
                self.set_phase(Phase.WORKING)
            case "error":
                self.set_phase(Phase.FAILED, as_text(payload.get("message")))
            case "task_complete" if payload.get("error"):
                error = payload["error"]
                message = as_dict(error).get("message")
                self.set_phase(Phase.FAILED, as_text(error) or as_text(message))
            case "task_complete" | "turn_aborted":
                if self.state.get("phase") != Phase.FAILED:
                    self.set_phase(Phase.IDLE)
            case "thread_rolled_back":
                turns = payload.get("num_turns")
                if isinstance(turns, int):
                    self.rewind_turns(turns)

    def _note_turn(self, payload: Entry) -> None:
        self.note(model=payload.get("model"))
        turn = as_text(payload.get("turn_id"))
        if turn and turn != self.state.get("turn"):
            self.note(turn=turn)
            self.state["messages"] = 0

    def _old_message_events(self, kind: str, message: str) -> Iterator[Event]:
        """Key a message by its place in the turn: it has no id, and a fork copies it with a new time."""
        number = self.state.get("messages", 0) + 1
        self.state["messages"] = number
        turn = self.state.get("turn") or self.state.get("thread")
        key = f"{turn} {number}"
        if kind == "user_message":
            return self._prompt_events(key, message)
        return self._reply_events(key, message)

    def _reply_events(self, key: str, message: str) -> Iterator[Event]:
        self.state["recognised"] = True
        if self.state.get("phase") == Phase.FAILED:  # it has recovered
            self.set_phase(Phase.WORKING)
        yield from messages.reply_events(key, message)

    def _prompt_events(self, key: str, message: str) -> Iterator[Event]:
        self.state["recognised"] = True
        typed = messages.typed_text(message)
        is_working = self.state.get("phase") == Phase.WORKING
        is_mid_turn = is_working and not self.state.get("awaits_prompt")
        was_private = self.state.get("private")
        self.begin_turn(typed)
        if was_private and (is_mid_turn or not typed):
            self.state["private"] = True  # only words typed between turns can end a private one
        self.state["awaits_prompt"] = False
        if not self.state.get("subagent"):  # a subagent's task is not the user's
            yield from messages.prompt_events(key, message)

    def _goal_events(self, objective: str) -> Iterator[Event]:
        """Yield the user's goal as a prompt. Its key is fixed, since every change of status or budget repeats it."""
        checksum = zlib.crc32(objective.encode(errors="replace"))
        if self.state.pop("agent_sets_goal", False):  # an agent can set a goal too, and that is not a prompt
            self.state["agents_goal"] = checksum
        is_the_agents = checksum == self.state.get("agents_goal") or self.state.get("subagent")
        if objective and not is_the_agents:
            thread = self.state.get("thread")
            yield from factory.message_events(f"goal {thread}", "prompt", f"/goal {objective}")

    def _item_events(self, item: Entry) -> Iterator[Event]:
        key = as_text(item.get("id"))
        match item.get("type"):
            case "UserMessage":
                self.state["items"] = True
                yield from self._prompt_events(key, content_text(item.get("content")))
            case "AgentMessage":
                self.state["items"] = True
                yield from self._reply_events(key, content_text(item.get("content")))
            case "WebSearch":
                yield from tools.web_search_events(key, as_dict(item.get("action")) or item)
            case "Plan":
                yield from self._reply_events(key, f"Proposed plan:\n{as_text(item.get('text'))}")
            case _:
                event = tools.item_event(key, item, bool(self.state.get("escalated")))
                if event:
                    self.close_call(key)  # outside code mode, the same call also has an output line
                    self.state["scripted"] = True
                    yield event

    def _parse_call(self, payload: Entry) -> ToolCall | None:
        """Return the call to keep open for this line. A line that waits for an earlier call takes that one over."""
        name = as_text(payload.get("name"))
        script = as_text(payload.get("input"))
        raw_arguments = as_text(payload.get("arguments"))
        arguments = as_dict(payload.get("action")) or tools.parse_json_object(raw_arguments)
        if name == "create_goal" or "tools.create_goal(" in script:
            self.state["agent_sets_goal"] = True
        # An item does not say how its command was run, so that is noted from the call that started it.
        if name not in ("wait", "write_stdin") and not tools.awaited_process(script):
            self.state["escalated"] = bool(ESCALATION.search(script or raw_arguments))

        match name:
            case "exec":
                return self._parse_script(as_text(payload.get("call_id")), script)
            case "wait":
                return self.close_call(f"cell {arguments.get('cell_id')}")
            case "request_user_input":
                return messages.question_call(arguments)
            case "apply_patch":
                return tools.patch_call(script or as_text(arguments.get("input")))
        if self.state.get("items"):  # the other calls come as items
            return None
        if name in tools.SHELL_TOOLS or payload.get("type") == "local_shell_call":
            command = tools.command_line(arguments.get("cmd") or arguments.get("command"))
            return factory.shell_call(command, bool(self.state.get("escalated")))
        if name == "write_stdin":
            return self.close_call(f"process {arguments.get('session_id')}")
        full_name = as_text(payload.get("namespace")) + name
        is_mcp_tool = "__" in full_name
        return tools.other_call(full_name if is_mcp_tool else name, raw_arguments or script)

    def _parse_script(self, key: str, script: str) -> ToolCall | None:
        """Open each of a script's calls under a numbered id, but for the last, which is returned."""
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
        return last._replace(kind=SCRIPT_PREFIX + last.kind, unsandboxed=bool(self.state.get("escalated")))

    def _earlier_script_events(self, key: str, output: str) -> Iterator[Event]:
        """Close and yield the calls that `_parse_script` opened under numbered ids."""
        for number in count():
            call = self.close_call(f"{number} of {key}")
            if not call:
                return
            if call.kind != IGNORED and not self.state.get("items"):
                failed = call.kind == "edit" and PATCH_FAILURE in output
                yield factory.tool_event(key, call, output if failed else "", failed)

    def _output_events(self, key: str, content: object) -> Iterator[Event]:
        whole = content_text(content)
        yield from self._earlier_script_events(key, whole)
        call = self.close_call(key)
        if not call or call.kind == IGNORED:
            return
        if call.kind == "question":
            questions = tools.parse_json_object(call.text)
            yield from messages.answer_events(key, questions, tools.parse_json_object(whole))
            return
        output = tools.parse_output(whole)
        if call.kind.startswith(SCRIPT_PREFIX):
            yield from self._script_output_events(key, call, output)
            return
        running = tools.STILL_RUNNING.search(output.status)
        if running:
            self.open_call(f"process {running[1]}", call)
            if not output.body.strip():
                return
        printed, failed = tools.output_result(output)
        yield factory.tool_event(key, call, printed, failed)

    def _script_output_events(self, key: str, script: ToolCall, output: tools.CallOutput) -> Iterator[Event]:
        call = script._replace(kind=script.kind.removeprefix(SCRIPT_PREFIX))
        if self.state.get("scripted"):  # what the script did has come as items
            return
        printed = tools.parse_script_output(output.body)
        has_failed = output.status.startswith("Script failed")
        if has_failed and not printed.exit_code:
            yield factory.tool_event(key, call, output.body, failed=True)
            return
        if self.state.get("items") and not has_failed:  # those items are still to come
            return

        cell = tools.RUNNING_CELL.match(output.status)
        if cell or printed.process is not None:  # it is still running, and a later call will wait for it by this id
            self.open_call(f"cell {cell[1]}" if cell else f"process {printed.process}", script)
            if not printed.output.strip():
                return
        failed = None if printed.exit_code is None else printed.exit_code != 0
        text = tools.with_exit_code(printed.exit_code, printed.output) if failed else printed.output
        yield factory.tool_event(key, call, text, failed)


def _is_subagent(meta: Entry) -> bool:
    """Return whether a thread is a subagent's. A delegated thread has the same mark, but the user types in it."""
    if "subagent" in as_dict(meta.get("source")):
        return True
    is_in_another_session = meta.get("session_id") not in (None, meta.get("id"))
    has_parent = bool(meta.get("parent_thread_id")) or is_in_another_session
    return meta.get("thread_source") == "subagent" and has_parent


def _is_housekeeper(meta: Entry) -> bool:
    """Return whether a thread is a subagent that works for Codex itself. Its role is a name, or a table's key."""
    role = as_dict(meta.get("source")).get("subagent")
    if not role:
        return False
    if isinstance(role, dict):
        return role.keys().isdisjoint(USER_SUBAGENTS)
    return role not in USER_SUBAGENTS
