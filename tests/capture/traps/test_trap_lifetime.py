"""How a trap ends: by fading, by dismissal, or with its evidence."""

import pytest

from capture.traps import learner
from tests.support.sessions import ERROR, FAILURE, ago, failing, passing


@pytest.fixture
def dismissed(pilot, project):
    project.meet(FAILURE, times=2)
    pilot.browser().post("/traps/1/dismiss/")


def test_a_trap_fades_once_its_command_has_been_passing(project):
    project.meet(FAILURE, times=2)
    project.meet(passing("python app.py"), times=learner.FADE_SESSIONS - 1)
    assert ERROR in project.context()

    project.meet(passing("python app.py"))

    assert ERROR not in project.context()


def test_fewer_passes_fade_a_trap_over_a_longer_time(project):
    project.meet(FAILURE, times=2, at=ago(days=20))

    project.meet(passing("python app.py"), times=2)

    assert ERROR not in project.context()


def test_a_faded_trap_returns_with_its_error(project):
    project.meet(FAILURE, times=2, at=ago(days=20))
    project.meet(passing("python app.py"), times=2)

    project.meet(FAILURE)

    assert ERROR in project.context()


def test_a_trap_goes_with_its_evidence(pilot, project):
    project.meet(failing("zanzibar", "sh: zanzibar: command not found"), times=2)

    pilot.cli("forget", "s1")
    pilot.cli("forget", "s2")

    assert not pilot.files_holding("zanzibar")
    assert not (pilot.data / "known-errors").read_bytes()


def test_a_dismissed_trap_stays_away_when_its_error_comes_again(pilot, project, dismissed):
    project.meet(FAILURE)

    assert not project.hint()
    assert ERROR not in project.context()
    assert ERROR not in pilot.browser().get("/traps/").text


def test_a_dismissal_survives_a_restore(pilot, other, dismissed):
    backup = pilot.home / "backup.zip"
    pilot.cli("backup", backup)

    other.run("restore", backup)
    other.run("flush")

    assert other.sql("SELECT sessions, is_dismissed FROM capture_trap") == [(2, 1)]
