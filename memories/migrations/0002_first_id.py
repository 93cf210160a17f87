from django.db import migrations


class Migration(migrations.Migration):
    """Pilot's own ids start at 1,000,001, so that history imported later keeps its ids.

    SQLite forgets this number when a migration rebuilds the table, so such a migration must carry it over.
    """

    dependencies = [("memories", "0001_initial")]
    operations = [
        migrations.RunSQL(
            [
                "DELETE FROM sqlite_sequence WHERE name = 'memories_memory'",
                "INSERT INTO sqlite_sequence (name, seq) VALUES ('memories_memory', 1000000)",
            ],
            migrations.RunSQL.noop,
        )
    ]
