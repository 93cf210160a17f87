from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
TABLES = "('capture_session')"
NOTE_IDS = f"CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name IN {TABLES}"
KEEP_IDS = [
    f"DELETE FROM sqlite_sequence WHERE name IN {TABLES}",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0008_transcript_review"),
    ]

    operations = [
        migrations.RunSQL(NOTE_IDS, migrations.RunSQL.noop),
        migrations.AddField(
            model_name="session",
            name="agent_title",
            field=models.TextField(blank=True, help_text="What the agent calls it."),
        ),
        migrations.AddField(
            model_name="session",
            name="is_partly_erased",
            field=models.BooleanField(default=False, help_text="Some of its evidence was erased."),
        ),
        migrations.AddField(
            model_name="session",
            name="open_items",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="session",
            name="outcome",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="session",
            name="title",
            field=models.TextField(blank=True, help_text="From the provider, as are the outcome and the open items."),
        ),
        migrations.RunSQL(KEEP_IDS, migrations.RunSQL.noop),
    ]
