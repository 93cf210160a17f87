"""Reads Claude Code's transcripts, from version 1.0 on."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from capture.agents.claude import messages, tools
from capture.events import factory
from capture.events.factory import Event, RawEvent, ToolCall
from capture.events.shell_commands import condense_output
from capture.transcripts import stream
from capture.transcripts.reader import (
    IGNORED,
    Phase,
    TranscriptHeader,
    TranscriptReader,
    as_dict,
    as_dicts,
    as_text,
    call_key,
    content_text,
    drop_oldest,
    thread_name,
)
from capture.transcripts.stream import Entry

MAX_EARLY_RESULTS = 10
FLUSH_SECONDS = 0.15  # lines reach the file a little after they happen
REJECTION = re.compile(r"the user (?:said|provided the following reason for the rejection):\s*", re.IGNORECASE)
# The types of the lines that a session has before anyone speaks.
BOOKKEEPING_PREFIXES = ("attachment", "system", "summary", "file-history", "queue-", "atis")
BOOKKEEPING_SUFFIXES = ("mode", "-title", "-prompt", "-state", "-name")
SEARCH_TOOLS = ("Grep", "Glob", "LS")
# Providers, as an `api-request-route` line names them.
ANTHROPIC = "anthropic"
CUSTOM_ENDPOINT = "customEndpoint"
# Older versions have no such line, but clouds and most gateways spell an answer's id or model in their own way.
CLOUD_SPELLINGS = {
    "bedrock": re.compile(r"^msg_bdrk_|\banthropic\.claude|\barn:aws"),
    "vertex": re.compile(r"^msg_vrtx_|@\d{8}$"),
}
ANTHROPICS_SPELLING = re.compile(r"(?:msg_\w+)? (?:claude-[a-z\d-]+(?:\[1m\])?)?")


class ClaudeReader(TranscriptReader):
    """Beside the keys that all readers share, this one keeps these in its state:

    folder                    the folder of the latest line
    is_named                  the user has named the session, and that outranks the titles that Claude Code makes
    early                     tool results that were written before their calls
    queued, absorbed          prompts typed during a turn; see `messages.apply_queue_operation`
    tails, forks, is_chained  the tree of turns; see `messages.detect_rewind`
    """

    MEMORY_FILES = (
        r"claude[^/\s]{0,40}/projects/[^/\s]{1,300}/memory\b|/projects/-[^/\s]{1,300}/memory\b"
        r"|(?<![\w-])CLAUDE(?:\.local)?\.md\b"
    )
    NO_PROMPT = re.compile(rb'"(?:role|type)": ?"(?:assistant|tool_result|progress|api-request|file-history)')

    @staticmethod
    def header(entry: Entry, path: Path) -> TranscriptHeader | None:
        session = as_text(entry.get("sessionId"))
        cwd = as_text(entry.get("cwd"))
        if not session or not cwd:
            return None
        return TranscriptHeader(
            agent="claude",
            session=session,
            thread=thread_name(path),
            cwd=cwd,
            branch=as_text(entry.get("gitBranch")),
            is_subagent=bool(entry.get("isSidechain")),
        )

    @staticmethod
    def find_transcripts(home: Path) -> Iterator[Path]:
        return (home / "projects").rglob("*.jsonl")

    @staticmethod
    def locate(path: Path) -> Path:
        """Search the other projects' folders: a transcript moves when its session enters or leaves a worktree."""
        projects = path.parent.parent
        if path.exists() or projects.name != "projects":
            return path
        for folder in projects.glob("*/"):
            moved = folder / path.name
            if moved.exists():
                return moved
        return path

    @staticmethod
    def subagent_transcripts(path: Path) -> list[Path]:
        subagents = path.parent / path.stem / "subagents"
        return sorted(subagents.rglob("*.jsonl"))

    @staticmethod
    def folder_of_call(path: Path, meta: Mapping[str, str]) -> str:
        """Look among the subagents first: they share their parent's MCP servers, and one may have its own worktree."""
        current = ClaudeReader.locate(path)
        if current != path:  # it has just entered or left a worktree, and the lines that say so may not be written yet
            time.sleep(FLUSH_SECONDS)
        call_id = meta.get("claudecode/toolUseId")
        if call_id:
            for child in stream.recently_written(ClaudeReader.subagent_transcripts(current)):
                for entry in stream.read_last_entries(child):
                    if any(block.get("id") == call_id for block in _blocks(entry)):
                        return as_text(entry.get("cwd"))
        for entry in stream.read_last_entries(current):
            if entry.get("cwd") and not entry.get("isSidechain"):
                return as_text(entry["cwd"])
        return ""

    def inline_outputs(self, entry: Entry, path: Path) -> None:
        for block in _blocks_of_type("tool_result", _blocks(entry)):
            block["content"] = tools.read_whole_output(content_text(block.get("content")), path)

    def folder(self, entry: Entry) -> str:
        return as_text(entry.get("cwd"))

    def raw(self, entry: Entry) -> RawEvent:
        raw = RawEvent(self.folder(entry))
        attachment = as_dict(entry.get("attachment"))
        raw.add_arguments([attachment.get("filename"), attachment.get("path")])
        texts = [content_text(attachment.get("prompt"))]
        blocks = _blocks(entry)
        if entry.get("type") == "user":
            texts.append(content_text(blocks))
        for message in texts:
            raw.add_message(message, messages.typed_text(message))
            if message.startswith("<bash-input>"):
                raw.requests.append(message)
        for block in _blocks_of_type("tool_use", blocks):
            raw.add_arguments(block.get("input"))
            raw.is_search |= block.get("name") in SEARCH_TOOLS
        for block in _blocks_of_type("tool_result", blocks):
            raw.outputs.append(content_text(block.get("content")))
        return raw

    def note_provider(self, entry: Entry) -> None:
        """Keep the first provider that is not Anthropic, since some of the session's evidence was made there."""
        if self.state.get("provider", ANTHROPIC) == ANTHROPIC:
            self.note(provider=_provider_shown(entry))

    def events(self, entry: Entry) -> Iterator[Event]:
        folder = self.folder(entry)
        branch = as_text(entry.get("gitBranch"))
        if folder:
            self._follow_folder(folder, branch)
        if not self.state.get("cwd"):
            self.note(cwd=folder)
        self.note(branch=branch)
        self.state["subagent"] = bool(entry.get("isSidechain"))  # line by line: 1.0 has no files for subagents

        key = as_text(entry.get("uuid")) or f"{entry.get('sessionId')} {entry.get('timestamp')}"
        kind = as_text(entry.get("type"))
        attachment = as_dict(entry.get("attachment"))
        blocks = _blocks(entry)
        is_bookkeeping = kind.startswith(BOOKKEEPING_PREFIXES) or kind.endswith(BOOKKEEPING_SUFFIXES)
        if attachment.get("type") == "queued_command":
            yield from self._mid_turn_events(key, attachment)
        elif kind == "queue-operation":
            messages.apply_queue_operation(self.state, entry)
        elif kind == "custom-title":
            self.state["is_named"] = True
            self.set_title(entry.get("customTitle"))
        elif kind == "ai-title" and not self.state.get("is_named"):
            self.set_title(entry.get("aiTitle"))
        elif kind == "assistant" and blocks:
            self.state["recognised"] = True
            yield from self._assistant_events(key, entry, blocks)
        elif kind == "user" and blocks:
            self.state["recognised"] = True
            yield from self._user_events(key, entry, blocks)
        elif entry.get("subtype") == "turn_duration" and self.state.get("phase") == Phase.WORKING:
            self.set_phase(Phase.IDLE)
        elif as_dict(entry.get("message")) or not is_bookkeeping:
            self.state["strange"] = True
        messages.record_line_id(self, entry)

    def _follow_folder(self, folder: str, branch: str) -> None:
        """Set `entered` while the session is in a worktree that has since been removed. Git knows the others.

        The sign of one is a new folder that came with another branch, and that no longer exists.
        """
        state = self.state
        entered = state.get("entered")
        if entered and not f"{folder}/".startswith(f"{entered}/"):
            del state["entered"]
        is_new_folder = folder != state.get("folder", folder)
        if is_new_folder and branch != state.get("branch"):
            is_gone = not os.path.lexists(folder)
            if is_gone and os.path.isdir(state.get("cwd", "")):
                self.note(entered=folder)
        self.note(folder=folder)

    def _assistant_events(self, key: str, entry: Entry, blocks: list[Entry]) -> Iterator[Event]:
        message = as_dict(entry.get("message"))
        reply = content_text(_blocks_of_type("text", blocks))
        if entry.get("isApiErrorMessage"):
            self.set_phase(Phase.FAILED, reply)
            return
        if message.get("model") == "<synthetic>":
            return
        if not self.state["subagent"]:
            self.note(model=message.get("model"))

        ends_with_text = blocks[-1].get("type") == "text"
        if ends_with_text and message.get("stop_reason") != "tool_use":
            self.set_phase(Phase.IDLE)
        else:
            self.set_phase(Phase.WORKING)
        if self.state["subagent"]:
            yield from _subagent_reply_events(reply)
        else:
            for prompt in self.state.pop("absorbed", []):  # typed during the turn, and recorded only in the queue
                self.continue_turn(prompt)
                yield from factory.message_events(f"queued {key}", "prompt", prompt)
            yield from factory.message_events(key, "reply", reply)
        for block in _blocks_of_type("tool_use", blocks):
            yield from self._call_events(key, block)

    def _call_events(self, key: str, block: Entry) -> Iterator[Event]:
        call_id = as_text(block.get("id"))
        name = as_text(block.get("name"))
        arguments = as_dict(block.get("input"))
        call = tools.parse_call(name, arguments) or ToolCall(IGNORED, "", [])
        self.open_call(call_id, call)

        early_results = self.state.get("early", {})
        early = early_results.pop(call_key(call_id), None)
        if early:
            yield from self._result_events(call_id, early, details={})
        if name == "ExitPlanMode" and as_text(arguments.get("plan")):
            yield from factory.message_events(key, "reply", f"Proposed plan:\n{arguments['plan']}")

    def _user_events(self, key: str, entry: Entry, blocks: list[Entry]) -> Iterator[Event]:
        results = _blocks_of_type("tool_result", blocks)
        details = as_dict(entry.get("toolUseResult"))
        for block in results:
            yield from self._result_events(as_text(block.get("tool_use_id")), block, details)
        message = content_text(blocks)
        if message.startswith("[Request interrupted by user"):
            self.set_phase(Phase.IDLE)
        if messages.is_observer(entry, message):
            self.ignore_transcript()
        if message.startswith(messages.SCHEDULED_TASK) and not self.state.get("tails"):
            self.state["is_unattended"] = True
        is_injected = entry.get("isMeta") or entry.get("isCompactSummary") or entry.get("isSidechain")
        if is_injected or not messages.is_from_user(entry):
            return
        typed = messages.typed_text(message)
        if not typed:
            return

        self.state["is_unattended"] = messages.is_from_program(entry)
        messages.discard_queued(self.state, typed)
        if results:
            self.continue_turn(typed)
        else:
            messages.detect_rewind(self, entry)
            self.begin_turn(typed)
            self.state["tails"].append([])  # see `messages.detect_rewind`
        is_local_command = typed.startswith(("/", "<bash-input>"))  # the model may never hear of it
        if not is_local_command:
            self.set_phase(Phase.WORKING)
        yield from messages.prompt_events(key, typed)

    def _result_events(self, call_id: str, block: Entry, details: Entry) -> Iterator[Event]:
        output = messages.strip_injected(content_text(block.get("content")))
        failed = bool(block.get("is_error"))
        call = self.close_call(call_id)
        if not call:
            self._keep_early_result(call_id, output, failed)
        elif failed and output.startswith("The user doesn't want"):
            yield from self._rejection_events(call_id, call, output)
        elif call.kind == "question" and not failed:
            yield from messages.answer_events(call_id, output, details)
        elif call.kind == "subagent" and not failed:
            yield from _subagent_reply_events(content_text(details.get("content")))
        else:
            yield from _tool_events(call_id, call, output, failed)

    def _rejection_events(self, call_id: str, call: ToolCall, output: str) -> Iterator[Event]:
        """Return the user's reason for refusing a call, as a prompt. With no reason, return the call as failed."""
        lead_in = REJECTION.search(output)
        if not lead_in:
            self.set_phase(Phase.IDLE)  # the agent now waits for the user
            return _tool_events(call_id, call, output, failed=True)
        written = output[lead_in.end() :]
        reason, _, _ = written.partition("\n\nNote: The user's next")
        return factory.message_events(call_id, "prompt", reason, written)

    def _keep_early_result(self, call_id: str, output: str, failed: bool) -> None:
        """Keep a result in `early` until its call arrives: a quick tool's result can be written first."""
        if self.state.get("private"):
            return
        early = self.state.setdefault("early", {})
        content = condense_output(output, factory.FAILURE_CHARS)
        early[call_key(call_id)] = {"content": content, "is_error": failed}
        if len(early) > MAX_EARLY_RESULTS:
            drop_oldest(early)

    def _mid_turn_events(self, line_key: str, attachment: Entry) -> Iterator[Event]:
        """Yield a prompt that the user typed during a turn."""
        is_prompt = attachment.get("commandMode", "prompt") == "prompt"
        if not is_prompt or not messages.is_from_user(attachment):
            return
        typed = messages.typed_text(content_text(attachment.get("prompt")))
        messages.discard_queued(self.state, typed)
        self.continue_turn(typed)
        key = as_text(attachment.get("source_uuid")) or line_key
        yield from factory.message_events(key, "prompt", typed)


def _provider_shown(entry: Entry) -> str:
    """Return the provider that a line shows to have served the session, or "" if it shows none."""
    if entry.get("type") == "api-request-route":
        return as_text(entry.get("provider"))
    message = as_dict(entry.get("message"))
    model = as_text(message.get("model"))
    if entry.get("type") != "assistant" or model == "<synthetic>":
        return ""
    spelling = f"{as_text(message.get('id'))} {model}"
    for cloud, pattern in CLOUD_SPELLINGS.items():
        if pattern.search(spelling):
            return cloud
    if ANTHROPICS_SPELLING.fullmatch(spelling):
        return ""
    return "a gateway"


def _blocks(entry: Entry) -> list[Entry]:
    """Return the content blocks of a line's message."""
    content = as_dict(entry.get("message")).get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return as_dicts(content)


def _blocks_of_type(kind: str, blocks: list[Entry]) -> list[Entry]:
    return [block for block in blocks if block.get("type") == kind]


def _tool_events(call_id: str, call: ToolCall, output: str, failed: bool) -> Iterator[Event]:
    if call.kind in ("command", "edit", "read"):
        yield factory.tool_event(call_id, call, output, failed)


def _subagent_reply_events(reply: str) -> Iterator[Event]:
    """Yield a subagent's answer. It is in its own transcript and its parent's, so a fixed key stores it only once."""
    for event in factory.message_events("subagent", "reply", reply):
        yield replace(event, subagent=True)
