"""Fixtures that write a transcript from steps, and capture it."""

import pytest

from tests.support.machine import claude_lines, codex_lines


@pytest.fixture
def claude(pilot, capture):
    def run(*steps, **fields):
        lines = claude_lines(*steps, **fields)
        capture(pilot.write("s1.jsonl", lines))

    return run


@pytest.fixture
def codex(pilot, capture):
    def run(*steps, **meta):
        lines = codex_lines(*steps, **meta)
        capture(pilot.write("t1.jsonl", lines), "codex")

    return run
