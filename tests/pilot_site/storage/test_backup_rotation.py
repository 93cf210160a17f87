"""Which automatic backups are kept."""

from itertools import count

import pytest
from django.db import connection

from pilot_site.storage import backup_files, data_folder


def test_interrupted_upgrades_keep_the_backup_from_before_the_first(pilot, monkeypatch):
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_migrations WHERE app = 'sessions'")
    days = count(20260100)
    folder = backup_files.backups_folder()
    monkeypatch.setattr(
        backup_files, "default_backup_path", lambda reason: folder / f"{next(days)}-000000-{reason}.zip"
    )
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt), data_folder.migrating_history():
            raise KeyboardInterrupt
    assert [path.name for path in backup_files.local_backups("before-migration")] == [
        "20260100-000000-before-migration.zip"
    ]


def test_a_backup_that_the_user_named_is_never_rotated_away(pilot, monkeypatch):
    monkeypatch.setitem(backup_files.KEPT_PER_REASON, "daily", 1)
    pilot.cli("backup", backup_files.backups_folder() / "my-daily.zip")
    backup_files.create_automatic_backup("daily")
    assert len(backup_files.local_backups("daily")) == 2
