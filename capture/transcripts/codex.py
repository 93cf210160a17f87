"""Codex's rollouts. Current ones have `item_completed` events; up to 0.135 they have messages and function calls."""

import json
import re
import shlex
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from capture import events
from capture.events import Call, Event
from capture.transcripts import codex_messages as messages
from capture.transcripts import codex_scripts as scripts
from capture.transcripts.codex_scripts import PATCHED_FILE as PATCHED_FILE
from capture.transcripts.codex_scripts import json_object
from capture.transcripts.reader import Header, Phase, Reader, Rewind, content_text, mapping, text, thread_of
from capture.transcripts.stream import Entry
from memories.text import clean

EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
ESCALATION = re.compile(r"require_escalated|with_escalated_permissions|with_additional_permissions")
SHELL_TOOLS = ("exec_command", "shell", "shell_command", "container.exec")
BOOKKEEPING = ("session_meta", "turn_context", "world_state", "task_started", "thread_settings_applied", "token_count")
WORKERS = ("thread_spawn", "review")  # other subagents judge approvals, compact or keep Codex's own memory


class CodexReader(Reader):
    MEMORY_FILES = r"codex[^/\s]{0,40}/memories\b"

    @staticmethod
    def header(entry: Entry, path: Path) -> Header | None:
        meta = mapping(entry.get("payload"))
        if entry.get("type") != "session_meta" or not (thread := text(meta.get("id"))):
            return None
        git = mapping(meta.get("git"))
        return Header(
            agent="codex",
            session=text(meta.get("session_id")) or thread,
            thread=thread_of(path),
            cwd=text(meta.get("cwd")),
            branch=text(git.get("branch")),
            commit=text(git.get("commit_hash")),
            remote=text(git.get("repository_url")),
            is_subagent=_is_subagent(meta),
        )

    @staticmethod
    def history(home: Path) -> Iterator[Path]:
        return chain(*((home / folder).rglob("rollout-*.jsonl*") for folder in ("sessions", "archived_sessions")))

    @staticmethod
    def locate(path: Path) -> Path:
        name = path.name.removesuffix(".zst")
        archives = [folder.with_name("archived_sessions") for folder in path.parents if folder.name == "sessions"]
        places = [folder / f"{name}{suffix}" for folder in (path.parent, *archives) for suffix in ("", ".zst")]
        return next((place for place in places if place.exists()), path)

    def folder(self, entry: Entry) -> str:
        payload = mapping(entry.get("payload"))
        return unquote(text(mapping(payload.get("item")).get("cwd") or payload.get("cwd")).removeprefix("file://"))

    def events(self, entry: Entry) -> Iterator[Event]:
        payload, ordinal = mapping(entry.get("payload")), entry.get("ordinal")
        kind = text(payload.get("type")) or text(entry.get("type"))
        if kind == "session_meta" and "thread" not in self.state:
            self._begin(payload)
        if isinstance(ordinal, int):
            self.position = ordinal  # a revert counts in these
            if ordinal < self.state.get("copied_until", 0):
                return  # a subagent's copy of its parent
        if kind not in BOOKKEEPING and payload.get("role") not in ("user", "developer"):
            self.state["strange"] = True
        self._follow_turn(kind, payload)
        match kind:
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
            case "verified_answer":
                key = text(payload.get("call_id"))
                self.close_call(key)  # its output says the same
                yield from events.said(key, "prompt", messages.answers_in_context(payload), written="answers")
            case "thread_goal_updated":
                yield from self._goal(text(mapping(payload.get("goal")).get("objective")))

    def _begin(self, meta: Entry) -> None:
        git, start = mapping(meta.get("git")), meta.get("subagent_history_start_ordinal")
        self.note(thread=text(meta.get("id")) or "?", cwd=meta.get("cwd"), provider=meta.get("model_provider"))
        self.note(branch=git.get("branch"), commit=git.get("commit_hash"))
        self.state["copied_until"] = start if isinstance(start, int) else 0
        self.state["subagent"] = _is_subagent(meta)
        role = mapping(meta.get("source")).get("subagent")
        if role and not any(worker in (mapping(role) or [role]) for worker in WORKERS):
            self.disown()
        base = mapping(meta.get("history_base"))
        kept = base.get("end_ordinal_exclusive")
        if isinstance(kept, int) and not meta.get("forked_from_id"):  # the same thread, reverted
            self.rewind(Rewind(kept, None))

    def _follow_turn(self, kind: str, payload: Entry) -> None:
        match kind:
            case "thread_settings_applied":
                self.note(provider=mapping(payload.get("thread_settings")).get("model_provider_id"))
            case "task_started" | "turn_context":
                self.note(model=payload.get("model"))
                if text(payload.get("turn_id")) not in ("", self.state.get("turn")):
                    self.note(turn=payload["turn_id"])
                    self.state["messages"] = 0
                if kind == "task_started":
                    self.state["awaits_prompt"] = True
                    self.enter(Phase.WORKING)
            case "error":
                self.enter(Phase.FAILED, text(payload.get("message")))
            case "task_complete" if payload.get("error"):
                self.enter(Phase.FAILED, text(mapping(payload["error"]).get("message")) or text(payload["error"]))
            case "task_complete" | "turn_aborted":
                if self.state.get("phase") != Phase.FAILED:
                    self.enter(Phase.IDLE)
            case "thread_rolled_back" if isinstance(turns := payload.get("num_turns"), int):
                self.take_back(turns)

    def _said(self, key: str, by_user: bool, message: str) -> Iterator[Event]:
        self.state["recognised"] = True
        if not by_user:
            if self.state.get("phase") == Phase.FAILED:  # it has recovered
                self.enter(Phase.WORKING)
            yield from messages.reply(key, message)
            return
        typed = messages.typed(message)
        is_mid_turn = self.state.get("phase") == Phase.WORKING and not self.state.get("awaits_prompt")
        was_private = self.state.get("private")
        self.begin_turn(typed)
        if was_private and (is_mid_turn or not typed):
            self.state["private"] = True
        self.state["awaits_prompt"] = False
        if not self.state.get("subagent"):  # a subagent's task is not the user's
            yield from messages.prompt(key, message)

    def _goal(self, objective: str) -> Iterator[Event]:
        """Each change to a goal's status or budget repeats it. An agent can set one too, and that is not the user's."""
        checksum = zlib.crc32(objective.encode(errors="replace"))
        if self.state.pop("agent_sets_goal", False):
            self.state["agents_goal"] = checksum
        if objective and checksum != self.state.get("agents_goal") and not self.state.get("subagent"):
            yield from events.said(f"goal {self.state.get('thread')}", "prompt", f"/goal {objective}")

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
                call = events.shell(_command(item.get("command")), bool(self.state.get("escalated")))
                output = text(item.get("aggregated_output"))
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
        arguments = mapping(payload.get("action")) or json_object(payload.get("arguments"))
        if name == "create_goal" or "tools.create_goal(" in script:
            self.state["agent_sets_goal"] = True
        # An item does not say how its command was run, so that is noted from the call that started it.
        if name not in ("wait", "write_stdin") and not scripts.process_of(script):
            self.state["escalated"] = bool(ESCALATION.search(script or text(payload.get("arguments"))))
        if name == "exec":
            return self._script(script)
        if name == "wait":
            return self.close_call(f"cell {arguments.get('cell_id')}")
        if name == "request_user_input":
            asked = {key: clean(question) for key, question in messages.questions(arguments).items()}
            return Call("question", json.dumps(asked), [])
        if name == "apply_patch":
            patch = script or text(arguments.get("input"))
            return events.edit(PATCHED_FILE.findall(patch), events.changed_lines(patch))
        if self.state.get("items"):
            return None
        if name in SHELL_TOOLS or payload.get("type") == "local_shell_call":
            return events.shell(
                _command(arguments.get("cmd") or arguments.get("command")), bool(self.state.get("escalated"))
            )
        if name == "write_stdin":
            return self.close_call(f"process {arguments.get('session_id')}")
        name = text(payload.get("namespace")) + name
        return events.other_tool(name, text(payload.get("arguments"))) if "__" in name else None

    def _script(self, script: str) -> Call | None:
        self.state["scripted"] = False
        if process := scripts.process_of(script):
            return self.close_call(f"process {process}")
        call = scripts.call_of(script)
        return (
            call._replace(kind=f"script {call.kind}", unsandboxed=bool(self.state.get("escalated"))) if call else None
        )

    def _output(self, key: str, output: object) -> Iterator[Event]:
        call = self.close_call(key)
        if not call or call.kind == "ignored":
            return
        whole = content_text(output)
        if call.kind == "question":
            words = messages.answers_in_output(json_object(call.text), json_object(whole))
            yield from events.said(key, "prompt", words, written="answers")
            return
        if wrapped := json_object(whole) if whole.startswith('{"output"') else {}:
            whole = f"Exit code: {mapping(wrapped.get('metadata')).get('exit_code', 0)}\nOutput:\n{wrapped['output']}"
        status, separator, body = whole.partition("\nOutput:\n")
        body = body if separator else whole
        if call.kind.startswith("script "):
            yield from self._script_output(key, call, status, body)
            return
        if running := STILL_RUNNING.search(status):
            self.open_call(f"process {running[1]}", call)
            if not body.strip():
                return
        code = EXIT_CODE.search(status)
        failed = code[1] != "0" if code else not separator and bool(re.search(r"failed|rejected|aborted", whole[:200]))
        yield events.outcome(key, call, f"Exit code {code[1]}\n{body}" if code and failed else body, failed)

    def _script_output(self, key: str, script: Call, status: str, body: str) -> Iterator[Event]:
        call = script._replace(kind=script.kind.removeprefix("script "))
        if status.startswith("Script failed") and not self.state.get("scripted"):
            yield events.outcome(key, call, body, failed=True)
        if status.startswith("Script failed") or self.state.get("items") or self.state.get("scripted"):
            return  # what the script did comes as items
        printed = scripts.printed(body)
        cell = scripts.RUNNING_CELL.match(status)
        if cell or printed.process is not None:
            self.open_call(f"cell {cell[1]}" if cell else f"process {printed.process}", script)
            if not printed.output.strip():
                return
        if printed.exit_code:
            yield events.outcome(key, call, f"Exit code {printed.exit_code}\n{printed.output}", failed=True)
        else:
            yield events.outcome(key, call, printed.output, failed=None if printed.exit_code is None else False)


def _is_subagent(meta: Entry) -> bool:
    """A thread that another delegated to is marked as a subagent too, but it is a session in which the user types."""
    if "subagent" in mapping(meta.get("source")):
        return True
    has_parent = meta.get("parent_thread_id") or meta.get("session_id") not in (None, meta.get("id"))
    return meta.get("thread_source") == "subagent" and bool(has_parent)


def _command(value: object) -> str:
    if not isinstance(value, list):
        return text(value)
    argv = [str(part) for part in value]
    return argv[2] if len(argv) == 3 and argv[1] in ("-c", "-lc") else shlex.join(argv)
