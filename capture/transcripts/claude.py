"""Claude Code's transcripts, from 1.0 on."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from capture import events
from capture.events import Call, Event
from capture.transcripts.reader import Header, Reader, content_text, mapping, mappings, text, thread_of
from capture.transcripts.stream import Entry
from memories.text import printable

MAX_EARLY_RESULTS = 10
INJECTED = re.compile(r"<(system-reminder|ide_opened_file|ide_selection|user-prompt-submit-hook)>.*?(</\1>|\Z)", re.S)
NOT_TYPED = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "<user-memory-input>",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
)
HOUSEKEEPING_COMMANDS = {"/clear", "/compact", "/config", "/effort", "/exit", "/login", "/memory", "/model", "/resume"}
HOUSEKEEPING_TOOLS = {"TodoWrite", "TodoRead", "ToolSearch", "Skill", "KillBash", "KillShell", "EnterPlanMode"}
REJECTION = re.compile(r"the user (?:said|provided the following reason for the rejection):\s*", re.IGNORECASE)


class ClaudeReader(Reader):
    @staticmethod
    def header(entry: Entry, path: Path) -> Header | None:
        session, cwd = text(entry.get("sessionId")), text(entry.get("cwd"))
        return Header("claude", session, thread_of(path), cwd) if session and cwd else None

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

    def events(self, entry: Entry) -> Iterator[Event]:
        self.note(cwd=self.state.get("cwd") or entry.get("cwd"), branch=entry.get("gitBranch"))
        key = text(entry.get("uuid")) or f"{entry.get('sessionId')} {entry.get('timestamp')}"
        message, attachment = mapping(entry.get("message")), mapping(entry.get("attachment"))
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)
        if attachment.get("type") == "queued_command":
            if attachment.get("commandMode", "prompt") == "prompt" and _is_person(attachment):
                yield from _prompt(text(attachment.get("source_uuid")) or key, content_text(attachment.get("prompt")))
        elif entry.get("type") == "assistant" and blocks:
            self.state["recognised"] = True
            if not entry.get("isApiErrorMessage") and message.get("model") != "<synthetic>":
                yield from self._assistant(key, blocks, bool(entry.get("isSidechain")))
        elif entry.get("type") == "user" and blocks:
            self.state["recognised"] = True
            results = [block for block in blocks if block.get("type") == "tool_result"]
            for block in results:
                yield from self._result(block, mapping(entry.get("toolUseResult")))
            injected = entry.get("isMeta") or entry.get("isCompactSummary") or entry.get("isSidechain")
            if not injected and _is_person(entry):
                yield from _prompt(key, content_text(blocks))
        elif message or not _is_bookkeeping(text(entry.get("type"))):
            self.state["strange"] = True

    def _assistant(self, key: str, blocks: list[Entry], in_subagent: bool) -> Iterator[Event]:
        said = content_text([block for block in blocks if block.get("type") == "text"])
        yield from _report(said) if in_subagent else events.said(key, "reply", said)
        for block in blocks:
            if block.get("type") == "tool_use":
                name, arguments = text(block.get("name")), mapping(block.get("input"))
                self.open_call(call_id := text(block.get("id")), _call(name, arguments) or Call("ignored", "", []))
                if early := self.state.get("early", {}).pop(printable(call_id)[:200], None):
                    yield from self._result(early | {"tool_use_id": call_id}, {})
                if name == "ExitPlanMode" and (plan := text(arguments.get("plan"))):
                    yield from events.said(key, "reply", f"Proposed plan:\n{plan}")

    def _result(self, block: Entry, details: Entry) -> Iterator[Event]:
        key, output = text(block.get("tool_use_id")), _uninjected(content_text(block.get("content")))
        call, failed = self.close_call(key), bool(block.get("is_error"))
        if not call:  # a quick tool's result can be written before its call
            early = self.state.setdefault("early", {})
            early[printable(key)[:200]] = {"content": events.condense(output, events.FAILURE_CHARS), "is_error": failed}
            if len(early) > MAX_EARLY_RESULTS:
                del early[next(iter(early))]
        elif failed and output.startswith("The user doesn't want") and (reason := REJECTION.search(output)):
            yield from events.said(key, "prompt", output[reason.end() :])
        elif call.kind == "question" and not failed:
            yield from events.said(key, "prompt", output)
        elif call.kind == "subagent" and not failed:
            yield from _report(content_text(details.get("content")))
        elif call.kind in ("command", "edit", "read"):
            yield events.outcome(key, call, output, failed)


def _uninjected(words: str) -> str:
    """A tag that is never closed was only mentioned."""
    return INJECTED.sub(lambda span: "" if span[2] else span[0], words)


def _is_person(entry: Entry) -> bool:
    return bool(mapping(entry.get("origin")).get("kind", "human") == "human")


def _is_bookkeeping(kind: str) -> bool:
    """Lines that a session has before anyone speaks."""
    return kind.startswith(("attachment", "system", "summary", "file-history", "queue-", "atis")) or kind.endswith(
        ("mode", "-title", "-prompt", "-state", "-name")
    )


def _prompt(key: str, typed: str) -> Iterator[Event]:
    typed = _uninjected(typed).strip()
    if typed.startswith(("<command-name>", "<command-message>")):
        name, arguments = (
            typed.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0] for tag in ("command-name", "command-args")
        )
        typed = "" if name in HOUSEKEEPING_COMMANDS else f"{name} {arguments}"
    if not typed.startswith(NOT_TYPED):
        yield from events.said(key, "prompt", typed)


def _report(said: str) -> Iterator[Event]:
    """A subagent's answer is in its own transcript and in its parent's. One key makes the two copies one."""
    return events.said("subagent", "reply", said)


def _call(name: str, arguments: Entry) -> Call | None:
    path = text(arguments.get("file_path") or arguments.get("notebook_path") or arguments.get("path"))
    match name:
        case "Bash" | "PowerShell":
            return events.shell(text(arguments.get("command")))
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
