"""Imported history joins the queue a little at a time."""

from capture.providers import calls
from capture.providers.failures import AccountUnavailable
from capture.synthesis import backlog, pipeline
from tests.support.machine import claude_lines


def test_an_import_that_has_to_wait_leaves_its_room_to_the_next(pilot, shop, claude, monkeypatch):
    for name in ("alpha", "beta"):
        lines = claude_lines(("user", f"LESSON {name}"), session=name, cwd=shop)
        pilot.write(f".claude/projects/x/{name}.jsonl", lines)
    asked = set()

    def refuse(provider, question, account, session):
        asked.add(session.key)
        raise AccountUnavailable("It needs a key.")

    monkeypatch.setattr(calls, "ask_provider", refuse)
    monkeypatch.setattr(backlog, "WINDOW_BYTES", 1)
    pilot.cli("import_transcripts", "--project", shop)

    pipeline.distil_due_batches()

    assert asked == {"alpha", "beta"}
