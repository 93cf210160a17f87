"""Cutting a transcript into lines while it is still being written."""

import hashlib
import json

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.models import Evidence
from capture.transcripts import stream
from tests.support.machine import claude_lines, codex_lines

LINE_ENDS = ["\n", "\r\n", "\r"]


@pytest.fixture
def path(pilot):
    return pilot.home / "s1.jsonl"


def numbered(count, end):
    lines = [json.dumps({"n": number}) + end for number in range(count)]
    return "".join(lines).encode()


def read(path, offset=0):
    return [entry if isinstance(entry, dict) else None for entry, _ in stream.read_entries(path, offset)]


def texts():
    return list(Evidence.objects.order_by("pk").values_list("text", flat=True))


@pytest.mark.parametrize(("agent", "lines_of"), [("claude", claude_lines), ("codex", codex_lines)])
def test_a_transcript_with_only_carriage_returns_is_captured(capture, path, agent, lines_of):
    lines = lines_of(("user", "Why?"), ("agent", "Because."))
    path.write_bytes(lines.replace("\n", "\r").encode())
    capture(path, agent)
    assert texts() == ["Why?", "Because."]


@settings(max_examples=50)
@given(
    ends=st.lists(st.sampled_from(LINE_ENDS), min_size=1, max_size=8),
    step=st.integers(1, 60),
    limit=st.integers(12, 40),
)
def test_each_line_is_read_once_however_the_file_grows(path, monkeypatch, ends, step, limit):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", limit)
    written = [{"n": number} for number in range(len(ends))]
    content = b""
    for entry, end in zip(written, ends, strict=True):
        content += (json.dumps(entry) + end).encode()

    found = []
    cursor = 0
    for size in range(step, len(content) + step, step):
        path.write_bytes(content[:size])
        for entry, offset in stream.read_entries(path, cursor):
            if isinstance(entry, stream.UnreadableLine) and entry.is_unfinished:
                break
            found.append(entry)
            cursor = offset
    assert found == written


@pytest.mark.parametrize("end", LINE_ENDS)
def test_a_compressed_file_is_read_from_its_cursor(pilot, end):
    path = pilot.home / "rollout.jsonl.zst"
    path.write_bytes(zstandard.compress(numbered(3, end)))
    assert read(path, len(numbered(2, end))) == [{"n": 2}]


@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize("bad_line", ["not JSON", '{"cut": "sh', '{"long": "' + "x" * 100 + '"}'])
def test_a_bad_line_costs_only_itself(path, monkeypatch, end, bad_line):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 32)
    path.write_bytes(numbered(1, end) + (bad_line + end).encode() + numbered(1, end))
    assert read(path) == [{"n": 0}, None, {"n": 0}]


@pytest.mark.parametrize("end", LINE_ENDS)
def test_a_files_head_is_its_first_line(path, end):
    path.write_bytes(numbered(3, end))
    assert stream.first_line_digest(path) == hashlib.sha256(b'{"n": 0}').hexdigest()


@pytest.mark.parametrize("end", LINE_ENDS)
def test_the_last_entries_come_latest_first(path, end):
    path.write_bytes(numbered(2, end))
    assert list(stream.read_last_entries(path)) == [{"n": 1}, {"n": 0}]


def test_a_carriage_return_inside_a_string_ends_no_line(path):
    path.write_bytes(b'{"output": "5%\r50%"}\n')
    assert read(path) == [{"output": "5%\r50%"}]


def test_a_byte_order_mark_is_not_part_of_the_first_line(path):
    path.write_text('{"n": 0}\n', encoding="utf-8-sig")
    assert read(path) == [{"n": 0}]


def test_a_line_that_is_not_utf8_is_refused_with_the_cause(path):
    path.write_bytes(b'{"said": "Tw\xffo"}\n')
    [(line, _)] = stream.read_entries(path)
    assert line.cause == "not UTF-8"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_lines_in_utf16_are_reported_as_unreadable(pilot, capture, path, encoding):
    lines = claude_lines(("user", "Why?"), ("agent", "Because."))
    path.write_text("\ufeff" + lines, encoding=encoding)
    capture(path)
    assert pilot.status()["unreadable_transcript_lines"]
