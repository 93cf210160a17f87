"""Claude Code's transcripts, from 1.0 on."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from capture import events
from capture.events import Call, Event
from capture.transcripts import claude_prompts as prompts
from capture.transcripts import stream
from capture.transcripts.claude_prompts import HOUSEKEEPING_COMMANDS as HOUSEKEEPING_COMMANDS
from capture.transcripts.claude_prompts import INJECTED as INJECTED
from capture.transcripts.claude_prompts import NOT_TYPED as NOT_TYPED
from capture.transcripts.reader import (
    MAX_TURNS,
    Header,
    Phase,
    Reader,
    content_text,
    mapping,
    mappings,
    text,
    thread_of,
)
from capture.transcripts.stream import Entry
from memories.text import printable

MAX_EARLY_RESULTS = 10
MAX_QUEUED = 20
FLUSH_SECONDS = 0.15  # lines reach the file a little after they happen
TAIL_LINES = 8  # a rewind leads back to one of the last lines of a turn
HOUSEKEEPING_TOOLS = {"TodoWrite", "TodoRead", "ToolSearch", "Skill", "KillBash", "KillShell", "EnterPlanMode"}
REJECTION = re.compile(r"the user (?:said|provided the following reason for the rejection):\s*", re.IGNORECASE)
PRIVATE_PROMPT = "<private></private>"


class ClaudeReader(Reader):
    MEMORY_FILES = (
        r"claude[^/\s]{0,40}/projects/[^/\s]{1,300}/memory\b|/projects/-[^/\s]{1,300}/memory\b"
        r"|(?<![\w-])CLAUDE(?:\.local)?\.md\b"
    )

    @staticmethod
    def header(entry: Entry, path: Path) -> Header | None:
        session, cwd = text(entry.get("sessionId")), text(entry.get("cwd"))
        if not (session and cwd):
            return None
        branch, is_subagent = text(entry.get("gitBranch")), bool(entry.get("isSidechain"))
        return Header("claude", session, thread_of(path), cwd, branch, is_subagent=is_subagent)

    @staticmethod
    def history(home: Path) -> Iterator[Path]:
        return (home / "projects").rglob("*.jsonl")

    @staticmethod
    def locate(path: Path) -> Path:
        if path.exists() or path.parent.parent.name != "projects":
            return path
        return next((one for folder in path.parent.parent.glob("*/") if (one := folder / path.name).exists()), path)

    @staticmethod
    def children(path: Path) -> list[Path]:
        return sorted((path.parent / path.stem / "subagents").rglob("*.jsonl"))

    def folder(self, entry: Entry) -> str:
        return text(entry.get("cwd"))

    @staticmethod
    def folder_of_call(path: Path, meta: Mapping[str, str]) -> str:
        """Subagents share their parent's MCP servers, and one may have a worktree of its own."""
        noted, path = path, ClaudeReader.locate(path)
        if path != noted:  # it has just entered or left a worktree, and the lines that say so may not be written yet
            time.sleep(FLUSH_SECONDS)
        if call_id := meta.get("claudecode/toolUseId"):
            for child in stream.lately_written(ClaudeReader.children(path)):
                for entry in stream.last_entries(child):
                    blocks = mappings(mapping(entry.get("message")).get("content"))
                    if any(block.get("id") == call_id for block in blocks):
                        return text(entry.get("cwd"))
        own = (entry for entry in stream.last_entries(path) if not entry.get("isSidechain"))
        return next((text(entry["cwd"]) for entry in own if entry.get("cwd")), "")

    def _follow_folder(self, folder: str, branch: str) -> None:
        """A folder that came with another branch may have been a worktree. Git knows those that are still there."""
        entered = self.state.get("entered")
        if entered and not f"{folder}/".startswith(f"{entered}/"):
            del self.state["entered"]
        has_moved = folder != self.state.get("folder", folder) and branch != self.state.get("branch")
        if has_moved and not os.path.lexists(folder) and os.path.isdir(self.state.get("cwd", "")):
            self.note(entered=folder)
        self.note(folder=folder)

    def events(self, entry: Entry) -> Iterator[Event]:
        if folder := self.folder(entry):
            self._follow_folder(folder, text(entry.get("gitBranch")))
        self.note(cwd=self.state.get("cwd") or entry.get("cwd"), branch=entry.get("gitBranch"))
        self.state["subagent"] = bool(entry.get("isSidechain"))  # for each line: 1.0 has no separate files
        key = text(entry.get("uuid")) or f"{entry.get('sessionId')} {entry.get('timestamp')}"
        kind = text(entry.get("type"))
        message, attachment = mapping(entry.get("message")), mapping(entry.get("attachment"))
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)
        if attachment.get("type") == "queued_command":
            yield from self._interjection(text(attachment.get("source_uuid")) or key, attachment)
        elif kind == "queue-operation":
            self._queue(entry)
        elif kind == "assistant" and blocks:
            self.state["recognised"] = True
            yield from self._assistant(key, entry, blocks)
        elif kind == "user" and blocks:
            self.state["recognised"] = True
            yield from self._user(key, entry, blocks)
        elif entry.get("subtype") == "turn_duration" and self.state.get("phase") == Phase.WORKING:
            self.enter(Phase.IDLE)
        elif message or not _is_bookkeeping(kind):
            self.state["strange"] = True
        self._note_line(entry)

    def _assistant(self, key: str, entry: Entry, blocks: list[Entry]) -> Iterator[Event]:
        message = mapping(entry.get("message"))
        said = content_text([block for block in blocks if block.get("type") == "text"])
        if entry.get("isApiErrorMessage"):
            self.enter(Phase.FAILED, said)
            return
        if message.get("model") == "<synthetic>":
            return
        is_final = blocks[-1].get("type") == "text" and message.get("stop_reason") != "tool_use"
        self.enter(Phase.IDLE if is_final else Phase.WORKING)
        if self.state["subagent"]:
            yield from _report(said)
        else:
            yield from self._absorbed(key)
            yield from events.said(key, "reply", said)
        for block in blocks:
            if block.get("type") == "tool_use":
                name, arguments = text(block.get("name")), mapping(block.get("input"))
                self.open_call(call_id := text(block.get("id")), _call(name, arguments) or Call("ignored", "", []))
                if early := self.state.get("early", {}).pop(printable(call_id)[:200], None):
                    yield from self._result(early | {"tool_use_id": call_id}, {})
                if name == "ExitPlanMode" and (plan := text(arguments.get("plan"))):
                    yield from events.said(key, "reply", f"Proposed plan:\n{plan}")

    def _user(self, key: str, entry: Entry, blocks: list[Entry]) -> Iterator[Event]:
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            yield from self._result(block, mapping(entry.get("toolUseResult")))
        message = content_text(blocks)
        if message.startswith("[Request interrupted by user"):
            self.enter(Phase.IDLE)
        if prompts.is_observer(entry, message):
            self.disown()
        injected = entry.get("isMeta") or entry.get("isCompactSummary") or entry.get("isSidechain")
        if injected or not prompts.is_person(entry) or not (typed := prompts.typed(message)):
            return
        self._unqueue(typed)
        is_local = typed.startswith(("/", "<bash-input>"))  # the model may never hear of it
        if results:
            self.interject(typed)
        else:
            self._follow_parent(entry)
            self.begin_turn(typed)
            self.state.setdefault("tails", []).append([])
        if not is_local:
            self.enter(Phase.WORKING)
        yield from prompts.prompt(key, typed)

    def _result(self, block: Entry, details: Entry) -> Iterator[Event]:
        key, output = text(block.get("tool_use_id")), prompts.uninjected(content_text(block.get("content")))
        call, failed = self.close_call(key), bool(block.get("is_error"))
        if not call:
            self._keep_early(key, output, failed)
        elif failed and output.startswith("The user doesn't want"):
            if reason := REJECTION.search(output):
                written = output[reason.end() :]
                yield from events.said(key, "prompt", written.partition("\n\nNote: The user's next")[0], written)
            else:
                self.enter(Phase.IDLE)  # the agent now waits for the user
                yield from self._outcome(key, call, output, failed)
        elif call.kind == "question" and not failed:
            yield from prompts.answered(key, output, details)
        elif call.kind == "subagent" and not failed:
            yield from _report(content_text(details.get("content")))
        else:
            yield from self._outcome(key, call, output, failed)

    def _outcome(self, key: str, call: Call, output: str, failed: bool) -> Iterator[Event]:
        if call.kind in ("command", "edit", "read"):
            yield events.outcome(key, call, output, failed)

    def _keep_early(self, key: str, output: str, failed: bool) -> None:
        """A quick tool's result can be written before its call."""
        if self.state.get("private"):
            return
        early = self.state.setdefault("early", {})
        early[printable(key)[:200]] = {"content": events.condense(output, events.FAILURE_CHARS), "is_error": failed}
        if len(early) > MAX_EARLY_RESULTS:
            del early[next(iter(early))]

    # Prompts typed during a turn. Some versions record one only as put in a queue and later removed from it.

    def _interjection(self, key: str, attachment: Entry) -> Iterator[Event]:
        if attachment.get("commandMode", "prompt") == "prompt" and prompts.is_person(attachment):
            typed = prompts.typed(content_text(attachment.get("prompt")))
            self._unqueue(typed)
            self.interject(typed)
            yield from events.said(key, "prompt", typed)

    def _queue(self, entry: Entry) -> None:
        queued = self.state.setdefault("queued", [])
        words = _storable(prompts.typed(content_text(entry.get("content"))))
        match entry.get("operation"):
            case "enqueue" if words and not words.startswith("/"):
                queued.append(words)
                del queued[:-MAX_QUEUED]
            case "remove" if queued and "reason" not in entry:  # versions that give a reason write an attachment
                if words in queued or "content" not in entry:
                    removed = queued.pop(queued.index(words) if words in queued else 0)
                    self.state.setdefault("absorbed", []).append(removed)
            case "remove" if words in queued:
                queued.remove(words)
            case "popAll":  # the user took them back to edit them
                queued.clear()

    def _unqueue(self, typed: str) -> None:
        """This prompt has turned up as a line of its own."""
        for waiting in (self.state.get("absorbed"), self.state.get("queued")):
            if waiting and (words := _storable(typed)) in waiting:
                waiting.remove(words)
                return

    def _absorbed(self, key: str) -> Iterator[Event]:
        for words in self.state.pop("absorbed", []):
            self.interject(words)
            yield from events.said(f"queued {key}", "prompt", words)

    # Rewinds. Each line names its parent, so a prompt whose parent ends an earlier turn takes back those between.

    def _note_line(self, entry: Entry) -> None:
        if (uuid := text(entry.get("uuid"))) and not self.state["subagent"]:
            tails = self.state.setdefault("tails", [[]])
            tails[-1] = [*tails[-1], _short(uuid)][-TAIL_LINES:]
            del tails[: -MAX_TURNS - 1]
            self.state["is_chained"] = bool(entry.get("parentUuid"))

    def _follow_parent(self, entry: Entry) -> None:
        tails = self.state.setdefault("tails", [[]])
        parent = _short(text(entry.get("parentUuid")))
        is_from_the_start = entry.get("parentUuid", "") is None and self.state.get("is_chained")
        for turns, tail in enumerate(reversed(tails)):
            if parent in tail or (is_from_the_start and tail is tails[0]):
                self.take_back(turns)
                del tails[len(tails) - turns :]
                return


def _short(uuid: str) -> str:
    return printable(uuid[-12:])


def _storable(typed: str) -> str:
    """A prompt as it may wait in the reader's state, which is written to disk."""
    if events.is_wholly_private(typed):
        return PRIVATE_PROMPT
    return "".join(event.text for event in events.said("", "prompt", typed))


def _is_bookkeeping(kind: str) -> bool:
    """Lines that a session has before anyone speaks."""
    return kind.startswith(("attachment", "system", "summary", "file-history", "queue-", "atis")) or kind.endswith(
        ("mode", "-title", "-prompt", "-state", "-name")
    )


def _report(said: str) -> Iterator[Event]:
    """A subagent's answer is in its own transcript and in its parent's. One key makes the two copies one."""
    return (replace(event, subagent=True) for event in events.said("subagent", "reply", said))


def _call(name: str, arguments: Entry) -> Call | None:
    path = text(arguments.get("file_path") or arguments.get("notebook_path") or arguments.get("path"))
    match name:
        case "Bash" | "PowerShell":
            return events.shell(text(arguments.get("command")), bool(arguments.get("dangerouslyDisableSandbox")))
        case "BashOutput":
            return events.other_tool("output of a background command", "")
        case "Edit" | "MultiEdit":
            edits = mappings(arguments.get("edits")) or [arguments]
            pairs = [(text(edit.get("old_string")), text(edit.get("new_string"))) for edit in edits]
            return events.edit([path], "\n".join(events.difference(*pair) for pair in pairs))
        case "Write" | "NotebookEdit":
            return events.edit([path], text(arguments.get("content") or arguments.get("new_source")), verb="Wrote")
        case "Read" | "LS":
            return events.read(name, path, [path])
        case "Grep" | "Glob" | "WebFetch" | "WebSearch":
            sought = text(arguments.get("pattern") or arguments.get("url") or arguments.get("query"))
            return events.read(name, f"{sought} {path}", [])
        case "Agent" | "Task":
            return Call("subagent", "", [])
        case "AskUserQuestion":
            return Call("question", "", [])
    if name in HOUSEKEEPING_TOOLS or name.startswith(("Task", "ExitPlan")):
        return None
    return events.other_tool(name, json.dumps(arguments, ensure_ascii=False))
