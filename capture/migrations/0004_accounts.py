from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
NOTE_ID = "CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name = 'capture_session'"
KEEP_ID = [
    "DELETE FROM sqlite_sequence WHERE name = 'capture_session'",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0003_record_sessions"),
        ("memories", "0003_history"),
    ]

    operations = [
        migrations.RunSQL(NOTE_ID, migrations.RunSQL.noop),
        migrations.AddField(
            model_name="provider",
            name="account",
            field=models.TextField(blank=True, help_text="Its home and endpoint, unless it is the default."),
        ),
        migrations.AddField(
            model_name="provider",
            name="homes",
            field=models.JSONField(
                blank=True, default=dict, help_text="`environment` for each home; null if disconnected."
            ),
        ),
        migrations.AddField(
            model_name="provider",
            name="model",
            field=models.CharField(blank=True, help_text="The one that last answered.", max_length=200),
        ),
        migrations.AddField(
            model_name="provider",
            name="program",
            field=models.TextField(blank=True, help_text="The executable that a hook last saw running."),
        ),
        migrations.AddField(
            model_name="session",
            name="setbacks",
            field=models.IntegerField(
                default=0, help_text="Calls in a row that came to nothing. It goes behind others."
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="surroundings",
            field=models.JSONField(blank=True, help_text="What its hook noted of its account.", null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="waits_because",
            field=models.TextField(blank=True, help_text="Why no provider could take it, when last tried."),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(condition=models.Q(("waits_because__gt", "")), fields=["id"], name="session_waits"),
        ),
        migrations.RunSQL(KEEP_ID, migrations.RunSQL.noop),
    ]
