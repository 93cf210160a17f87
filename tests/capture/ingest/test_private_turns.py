"""Private turns whose prompt cannot be read, and those that an earlier release kept."""

import pytest

from capture.models import Evidence, Transcript
from capture.transcripts import stream
from tests.support.machine import claude_lines

PRIVATE = "<private>Sam's salary review</private>"
SECRET = "Sam earns 91,000 and is leaving"


def lines(shop, *steps):
    """Each step is a second after the one before."""
    stamps = [f"2026-12-20T10:00:{number:02}Z" for number in range(len(steps))]
    return [claude_lines(step, cwd=shop, start=n, timestamp=stamps[n]).encode() for n, step in enumerate(steps)]


def bring(pilot, content):
    path = pilot.home / "a.jsonl"
    path.write_bytes(b"".join(content))
    pilot.cli("import_transcripts", path, "--history-only")
    return history()


def history():
    return list(Evidence.objects.order_by("pk").values_list("text", flat=True))


DAMAGE = {
    "too long": lambda line: line.replace(b"Sam", b"A" * 3000),
    "not UTF-8": lambda line: line.replace(b"Sam", b"S\xe4m"),
    "torn": lambda line: line[:60] + b"\n",
    "glued to a torn reply": lambda line: b'{"type": "assistant", "mess' + line,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_turn_whose_prompt_cannot_be_read_stays_out(pilot, shop, monkeypatch, damage):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 2000)
    content = lines(shop, ("user", "Before"), ("user", PRIVATE), ("agent", SECRET), ("user", "After"))
    content[1] = DAMAGE[damage](content[1])
    assert bring(pilot, content) == ["Before", "After"]


def test_an_unreadable_reply_costs_only_itself(pilot, shop):
    content = lines(shop, ("user", "Before"), ("agent", "Sam"), ("agent", "After"))
    content[1] = DAMAGE["not UTF-8"](content[1])
    assert bring(pilot, content) == ["Before", "After"]


def test_the_import_names_the_cause_and_what_it_cost(pilot, shop):
    content = lines(shop, ("user", "Before"), ("user", "Sam"))
    content[1] = DAMAGE["not UTF-8"](content[1])
    (pilot.home / "a.jsonl").write_bytes(b"".join(content))
    told = pilot.run("import_transcripts", "a.jsonl", "--history-only").stderr
    assert "1 unreadable line in" in told
    assert "not UTF-8" in told
    assert "the rest of its turn was left out" in told


@pytest.fixture
def kept_by_the_first_release(pilot, shop, capture):
    """It dropped a private prompt, and kept and distilled what followed."""
    pilot.provider("claude", findings=[{"type": "change", "title": "Sam is leaving", "narrative": "", "evidence": [2]}])
    content = lines(shop, ("user", "Before"), ("user", PRIVATE), ("agent", SECRET), ("user", "After"))
    path = pilot.home / "a.jsonl"
    path.write_bytes(b"".join([content[0], b" " * (len(content[1]) - 1) + b"\n", *content[2:]]))
    capture(path)
    assert pilot.titles(shop, "Sam leaving", scope="memories") == ["Sam is leaving"]
    path.write_bytes(b"".join(content))
    Transcript.objects.update(needs_review=True, watched_at=None)


def test_what_the_first_release_kept_of_one_goes_with_its_findings(pilot, shop, kept_by_the_first_release):
    pilot.cli("flush")
    assert history() == ["Before", "After"]
    assert not pilot.files_holding("leaving")


def test_an_earlier_releases_evidence_stays_if_its_transcript_is_gone(pilot, kept_by_the_first_release):
    (pilot.home / "a.jsonl").unlink()
    pilot.cli("flush")
    assert history() == ["Before", SECRET, "After"]
