import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
TABLES = "('capture_evidence', 'capture_session')"
NOTE_IDS = f"CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name IN {TABLES}"
KEEP_IDS = [
    f"DELETE FROM sqlite_sequence WHERE name IN {TABLES}",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0001_initial"),
        ("memories", "0003_history"),
    ]

    operations = [
        migrations.RunSQL(NOTE_IDS, migrations.RunSQL.noop),
        migrations.CreateModel(
            name="Pass",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("command", models.BigIntegerField(db_index=True, help_text="A digest of the command's words.")),
                ("at", models.DateTimeField()),
            ],
            options={
                "verbose_name_plural": "passes",
            },
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("evidence_id", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                ("signature", models.BigIntegerField()),
                ("command", models.BigIntegerField(help_text="A digest of the command's words.")),
                ("is_harmless", models.BooleanField(default=False, help_text="A command that passed printed it.")),
                ("text", models.TextField(blank=True)),
                ("words", models.TextField(blank=True, help_text="Of the command.")),
                ("attempts", models.JSONField(blank=True, default=dict, help_text="What worked after it.")),
            ],
        ),
        migrations.CreateModel(
            name="Trap",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("signature", models.BigIntegerField()),
                (
                    "is_stale",
                    models.BooleanField(default=True, help_text="Its sightings have changed since it was worked out."),
                ),
                ("is_dismissed", models.BooleanField(default=False)),
                ("is_faded", models.BooleanField(default=False, help_text="Its command has been passing for a while.")),
                ("sessions", models.IntegerField(default=0)),
                ("text", models.TextField(blank=True)),
                ("anchors", models.TextField(blank=True, help_text="The words that the hook looks for.")),
                ("evidence_id", models.BigIntegerField(default=0, help_text="Its latest occasion.")),
                ("met_at", models.DateTimeField(blank=True, null=True)),
                (
                    "command",
                    models.BigIntegerField(
                        default=0, help_text="A digest of the words of the command that last met it."
                    ),
                ),
                ("cure", models.TextField(blank=True, help_text="The latest command that had the change which works.")),
                ("cure_change", models.TextField(blank=True)),
                ("cure_evidence_id", models.BigIntegerField(blank=True, null=True)),
                ("cure_sessions", models.IntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="evidence",
            name="command_lines",
            field=models.SmallIntegerField(default=1, help_text="How many lines come before a command's output."),
        ),
        migrations.AddField(
            model_name="evidence",
            name="exit_is_unknown",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="evidence",
            name="position",
            field=models.BigIntegerField(default=0, help_text="Its place in the transcript, for taking turns back."),
        ),
        migrations.AddField(
            model_name="evidence",
            name="subagent",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="evidence",
            name="taken_back",
            field=models.BooleanField(default=False, help_text="The user rewound the conversation past it."),
        ),
        migrations.AddField(
            model_name="evidence",
            name="unsandboxed",
            field=models.BooleanField(default=False, help_text="The command was let out of the agent's sandbox."),
        ),
        migrations.AddField(
            model_name="seen",
            name="erased",
            field=models.BooleanField(default=False, help_text="No import or restore may bring its evidence back."),
        ),
        migrations.AddField(
            model_name="session",
            name="branch",
            field=models.CharField(blank=True, help_text="Of its latest evidence.", max_length=255),
        ),
        migrations.AddField(
            model_name="session",
            name="created_at",
            field=models.DateTimeField(default=django.utils.timezone.now, help_text="When Pilot first heard of it."),
        ),
        migrations.AddField(
            model_name="session",
            name="ended_at",
            field=models.DateTimeField(blank=True, help_text="The time of its latest evidence.", null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="erased",
            field=models.BooleanField(
                default=False, help_text="Its evidence is gone, and whatever follows is ignored."
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="exited",
            field=models.BooleanField(default=False, help_text="The agent said that the session was over."),
        ),
        migrations.AddField(
            model_name="session",
            name="failure",
            field=models.TextField(blank=True, help_text="The error that ended its last turn."),
        ),
        migrations.AddField(
            model_name="session",
            name="folder",
            field=models.TextField(blank=True, help_text="The checkout or worktree that it ran in, which may be gone."),
        ),
        migrations.AddField(
            model_name="session",
            name="phase",
            field=models.CharField(
                choices=[("idle", "Idle"), ("working", "Working"), ("failed", "Failed")], default="idle", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="private_spans",
            field=models.JSONField(blank=True, default=list, help_text="When each private turn began and ended."),
        ),
        migrations.AddField(
            model_name="session",
            name="process",
            field=models.CharField(blank=True, help_text="The agent's process, for noticing a crash.", max_length=100),
        ),
        migrations.AddField(
            model_name="session",
            name="started_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="unlearned",
            field=models.IntegerField(
                db_index=True, default=0, help_text="Changes that the traps have yet to take in."
            ),
        ),
        migrations.AlterField(
            model_name="evidence",
            name="state",
            field=models.CharField(
                choices=[("pending", "Pending"), ("aside", "Set aside"), ("done", "Done"), ("kept", "History only")],
                default="pending",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="transcript",
            name="importing",
            field=models.BooleanField(db_index=True, default=False, help_text="Its session waits to be distilled."),
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(fields=["session", "at"], name="evidence_timeline"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["project", "ended_at"], name="session_timeline"),
        ),
        migrations.AddField(
            model_name="pass",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="passes", to="capture.session"
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="sightings", to="capture.session"
            ),
        ),
        migrations.AddField(
            model_name="trap",
            name="project",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memories.project"),
        ),
        migrations.AddIndex(
            model_name="sighting",
            index=models.Index(fields=["signature", "at"], name="sighting_timeline"),
        ),
        migrations.AddIndex(
            model_name="trap",
            index=models.Index(fields=["project", "command"], name="trap_command"),
        ),
        migrations.AddIndex(
            model_name="trap",
            index=models.Index(fields=["project", "sessions"], name="trap_sessions"),
        ),
        migrations.AddIndex(
            model_name="trap",
            index=models.Index(condition=models.Q(("is_stale", True)), fields=["id"], name="trap_stale"),
        ),
        migrations.AddConstraint(
            model_name="trap",
            constraint=models.UniqueConstraint(fields=("project", "signature"), name="trap_once"),
        ),
        migrations.RunSQL(KEEP_IDS, migrations.RunSQL.noop),
    ]
