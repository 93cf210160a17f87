"""`connect` adds skills to each agent's home, and `disconnect` removes exactly those."""

import pytest

from capture.connections import skill_files

NAMES = ["pilot-recall", "pilot-remember", "pilot-stand-up"]
RECALL = ".claude/skills/pilot-recall/SKILL.md"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_they_come_and_go_with_their_folder(pilot, agent):
    folder = pilot.home / f".{agent}/skills"

    pilot.cli("connect", agent)
    for name in NAMES:
        assert (folder / name / "SKILL.md").read_text().startswith(f"---\nname: {name}\ndescription: ")

    pilot.cli("disconnect", agent)
    assert not folder.exists()


def test_a_folder_that_was_there_stays(pilot):
    folder = pilot.home / ".claude/skills"
    folder.mkdir(parents=True)

    pilot.cli("connect", "claude")
    pilot.cli("disconnect", "claude")

    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("connects_first", [False, True])
def test_the_users_own_text_is_never_replaced_or_removed(pilot, connects_first):
    if connects_first:
        pilot.cli("connect", "claude")
    own = pilot.write(RECALL, "Mine")

    pilot.cli("connect", "claude")
    pilot.cli("disconnect", "claude")

    assert own.read_text() == "Mine"


def test_an_earlier_releases_text_is_renewed(pilot, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(skill_files, "TEXTS_FOLDER", pilot.write("old/pilot-recall.md", "Old").parent)
        pilot.cli("connect", "claude")

    pilot.cli("connect", "claude")

    assert "get_observations" in (pilot.home / RECALL).read_text()


def test_skills_that_cannot_be_written_do_not_stop_the_rest(pilot):
    pilot.write(".claude/skills", "not a folder")

    assert "could not be added" in pilot.cli("connect", "claude")
    assert pilot.hook_line()
