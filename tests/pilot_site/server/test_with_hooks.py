"""Real hooks and a real server together."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.machine import claude_lines, eventually


@pytest.mark.slow
def test_racing_hooks_start_one_server_which_distils_the_session(pilot, shop):
    pilot.provider("claude")
    pilot.cli("connect")
    (transcript := pilot.home / "s1.jsonl").write_text(claude_lines(("user", "LESSON cents")))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: pilot.hook("SessionEnd", shop, transcript_path=transcript), range(20)))
    assert eventually(lambda: pilot.sql("SELECT title FROM memories_memory")) == [("cents",)]
    eventually(lambda: len(pilot.processes()) == 1)
    assert "cents" not in (pilot.data / "logs/pilot.log").read_text()


@pytest.mark.slow
def test_the_start_hint_is_given_with_and_without_a_server(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.save(shop, "Totals use cents")
    pilot.run("start")
    assert "Pilot has history" in eventually(lambda: pilot.hook("SessionStart", shop, source="startup"))
    assert pilot.hook("SessionStart", shop, source="resume") == ""
    pilot.run("stop")
    (shop / "sub").mkdir()
    assert "Pilot has history" in pilot.hook("SessionStart", shop / "sub", source="startup")


@pytest.mark.slow
def test_an_answer_written_after_stop_is_read(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.run("start")
    (transcript := pilot.home / "s1.jsonl").write_text(claude_lines(("user", "Why is it slow?")))
    pilot.hook("Stop", shop, transcript_path=transcript)
    eventually(lambda: pilot.sql("SELECT 1 FROM capture_evidence"))
    with open(transcript, "a") as file:
        file.write(claude_lines(("agent", "An index is missing."), start=1))
    eventually(lambda: len(pilot.sql("SELECT 1 FROM capture_evidence")) == 2, seconds=20)


@pytest.mark.slow
def test_a_hint_arrives_whole_under_a_locale_that_is_not_utf8(pilot, shop):
    pilot.cli("connect", "claude")
    pilot.save(shop, "Größe → 数据 breaks the parser")
    pilot.env |= {"LC_ALL": "en_US.ISO-8859-1"}
    pilot.run("start")
    sessions = iter(range(1000))  # a hint that missed the hook's deadline is not given again in that session
    hint = eventually(
        lambda: pilot.hook("UserPromptSubmit", shop, session=str(next(sessions)), prompt="Größe 数据 breaks parser")
    )
    assert "Größe → 数据" in hint
