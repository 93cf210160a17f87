import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
TABLES = "('memories_memory')"
NOTE_IDS = f"CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name IN {TABLES}"
KEEP_IDS = [
    f"DELETE FROM sqlite_sequence WHERE name IN {TABLES}",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0002_first_id"),
    ]

    operations = [
        migrations.RunSQL(NOTE_IDS, migrations.RunSQL.noop),
        migrations.CreateModel(
            name="Recall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("receipt", models.CharField(max_length=32)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("opening", "Named at a session's start"),
                            ("prompt", "Hinted at a prompt"),
                            ("error", "Hinted at an error"),
                            ("search", "Found by a search"),
                            ("open", "Opened"),
                        ],
                        max_length=10,
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "listener",
                    models.CharField(
                        blank=True, db_index=True, help_text="The session that had a hint.", max_length=400
                    ),
                ),
                (
                    "name",
                    models.CharField(blank=True, db_index=True, help_text="The id of what was given.", max_length=255),
                ),
                ("is_shown", models.BooleanField(default=True, help_text="False for what a hint only stood for.")),
            ],
        ),
        migrations.AddField(
            model_name="memory",
            name="errors",
            field=models.JSONField(
                blank=True, default=list, help_text="The exact texts of the errors that it is about."
            ),
        ),
        migrations.AddField(
            model_name="memory",
            name="rule",
            field=models.BooleanField(default=False, help_text="It is a standing instruction from the user."),
        ),
        migrations.AddField(
            model_name="project",
            name="erasures_read",
            field=models.BigIntegerField(default=0, help_text="How far the list of erasures has been applied."),
        ),
        migrations.AlterField(
            model_name="source",
            name="digest",
            field=models.BigIntegerField(db_index=True, help_text="Of the evidence."),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["project", "kind"], name="change_latest"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("rule", True)), fields=["project"], name="memory_rules"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(django.db.models.expressions.RawSQL("errors != '[]'", [], models.BooleanField())),
                fields=["project"],
                name="memory_errors",
            ),
        ),
        migrations.AddField(
            model_name="recall",
            name="project",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                to="memories.project",
            ),
        ),
        migrations.AddConstraint(
            model_name="recall",
            constraint=models.UniqueConstraint(fields=("receipt", "name"), name="recall_once"),
        ),
        migrations.RunSQL(KEEP_IDS, migrations.RunSQL.noop),
    ]
