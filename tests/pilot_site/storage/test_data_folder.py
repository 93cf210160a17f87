"""Opening the data folder."""

import stat

import pytest
from django.conf import settings
from django.db import connection

from memories.lib.errors import Refused
from pilot_site.storage import data_folder


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_data_folder_that_others_can_read_is_made_private(pilot):
    pilot.data.chmod(0o755)
    data_folder.make_folders()
    assert mode_of(pilot.data) == 0o700


def test_a_data_folder_is_made_with_its_parents(pilot, monkeypatch):
    data = pilot.home / "new/share/pilot"
    monkeypatch.setattr(settings, "DATA_DIR", data)
    monkeypatch.setattr(data_folder, "start_logging", lambda: None)  # the log would stay in that folder for later tests
    data_folder.make_folders()
    assert [mode_of(data), mode_of(data / "backups")] == [0o700, 0o700]


def test_an_emptied_history_is_refused_with_the_latest_backups_name(pilot):
    (pilot.data / "backups/only.zip").touch()
    settings.HISTORY_FILE.write_bytes(b"")
    with pytest.raises(Refused, match=r"missing or empty.*restore \S+/only\.zip"):
        data_folder.prepare_data_folder()


def test_a_history_in_another_journal_mode_is_put_back():
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode = memory")
        data_folder.prepare_data_folder()
        assert cursor.execute("PRAGMA journal_mode").fetchone() == (settings.JOURNAL_MODE,)


def test_a_data_folder_that_cannot_be_made_is_refused_with_the_reason(pilot, monkeypatch):
    monkeypatch.setattr(settings, "DATA_DIR", pilot.write("a-file", "") / "data")
    with pytest.raises(Refused, match="cannot be used: Not a directory"):
        data_folder.make_folders()
