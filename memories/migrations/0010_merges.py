from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
TABLES = "('memories_memory', 'memories_project')"
NOTE_IDS = f"CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name IN {TABLES}"
KEEP_IDS = [
    f"DELETE FROM sqlite_sequence WHERE name IN {TABLES}",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0009_folder_alias"),
    ]

    operations = [
        migrations.RunSQL(NOTE_IDS, migrations.RunSQL.noop),
        migrations.AddField(
            model_name="memory",
            name="judged_in",
            field=models.JSONField(blank=True, default=list, help_text="Two that have a mark in common stay apart."),
        ),
        migrations.AddField(
            model_name="memory",
            name="merged_from",
            field=models.JSONField(blank=True, default=list, help_text="Those of them whose lessons it joins."),
        ),
        migrations.AddField(
            model_name="project",
            name="last_compared",
            field=models.BigIntegerField(default=0, help_text="The change up to which duplicates were looked for."),
        ),
        migrations.AddField(
            model_name="source",
            name="is_inherited",
            field=models.BooleanField(default=False, help_text="It was cited by a memory that this one replaced."),
        ),
        migrations.RunSQL(KEEP_IDS, migrations.RunSQL.noop),
    ]
