"""The readers, against recorded transcripts as they are and with junk put into them."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.registry import READERS
from tests.capture.agents.steps import sample, texts
from tests.support.machine import SAMPLES


def entries_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def said_in(path):
    """Typed prompts and final answers, found without the readers."""
    for entry in entries_of(path):
        if "payload" in entry:
            yield from said_in_codex_line(entry["payload"], is_subagent="child" in path.name)
        else:
            yield from said_in_claude_line(entry)


def said_in_codex_line(payload, is_subagent):
    item = payload.get("item", {})
    if payload.get("type") == "user_message":
        yield payload["message"]
    elif item.get("type") == "UserMessage" and not is_subagent:
        yield item["content"][0]["text"]
    elif payload.get("last_agent_message"):
        yield payload["last_agent_message"]


def said_in_claude_line(entry):
    message = entry.get("message", {})
    attachment = entry.get("attachment", {})
    is_injected = any(map(entry.get, ("isMeta", "isSidechain", "isCompactSummary")))
    if attachment.get("type") == "queued_command":
        yield attachment["prompt"]
    elif message.get("stop_reason") == "end_turn":
        yield from text_blocks(message["content"])
    elif entry["type"] == "user" and not is_injected:
        for typed in text_blocks(message["content"]):
            if not typed.startswith(("<", "[Request")):
                yield typed


def text_blocks(content):
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if block["type"] == "text"]


def folder_of(path):
    for entry in entries_of(path):
        fields = entry.get("payload", entry)
        if "cwd" in fields:
            return fields["cwd"]
    raise AssertionError(f"{path} names no folder")


def check_said_once(pilot, folder):
    for number, path in enumerate(sorted(folder.rglob("*.jsonl"))):
        project = pilot.folder / f"project-{number}"
        project.mkdir()
        pilot.cli("import_transcripts", shutil.copy(path, project), "--project", project)

        prefix = f"{folder_of(path)}/"
        evidence = texts(session__checkout__path=str(project))
        stored = [text.replace(prefix, "") for text in evidence]
        said = [text.strip().replace(prefix, "") for text in said_in(path)]
        assert stored, path
        for text in said:
            assert stored.count(text) == said.count(text), path
    status = pilot.status()
    assert not status["unrecognised_transcripts"]
    assert not status["unreadable_transcript_lines"]


def test_all_that_is_said_in_the_samples_is_there_once(pilot):
    check_said_once(pilot, SAMPLES)


@pytest.mark.slow
def test_all_that_is_said_in_public_transcripts_is_there_once(pilot, public):
    check_said_once(pilot, public / "transcripts")


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


def mutated(value, data):
    """With junk in the place of one part, at any depth."""
    keys = []
    if isinstance(value, dict):
        keys = list(value)
    elif isinstance(value, list):
        keys = range(len(value))
    if not keys or data.draw(st.integers(0, 5)) == 0:
        return data.draw(junk)
    key = data.draw(st.sampled_from(keys))
    value[key] = mutated(value[key], data)
    return value


@pytest.mark.parametrize(("agent", "key"), [("claude", "message"), ("codex", "payload")])
@settings(max_examples=40)
@given(data=st.data())
def test_no_shape_of_line_breaks_a_reader(agent, key, data):
    reader = READERS[agent]({})
    for entry in entries_of(sample(agent)):
        if key in entry:
            entry[key] = mutated(entry[key], data)
        for event in reader.read(entry):
            assert event.text.encode()
    assert json.loads(json.dumps(reader.state)) == reader.state
