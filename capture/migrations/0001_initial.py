import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("memories", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Provider",
            fields=[
                ("name", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "allowed",
                    models.BooleanField(default=True, help_text="False once disconnected, or left out of `connect`."),
                ),
                (
                    "environment",
                    models.JSONField(
                        blank=True, default=dict, help_text="Where it and its endpoint were at `connect`."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("ready", "Ready"),
                            ("missing", "Not installed"),
                            ("signed_out", "Signed Out"),
                            ("quota", "At its limit"),
                            ("temporary", "Failing for now"),
                            ("unavailable", "Unavailable"),
                            ("disconnected", "Not connected"),
                        ],
                        default="ready",
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("failures", models.IntegerField(default=0, help_text="In a row.")),
                ("failed_at", models.DateTimeField(blank=True, null=True)),
                ("retry_at", models.DateTimeField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.CharField(max_length=100)),
                ("key", models.CharField(help_text="The agent's own id for it.", max_length=255)),
                (
                    "goal",
                    models.TextField(
                        blank=True, help_text="What the user first asked for, to open later batches with."
                    ),
                ),
                ("last_prompt", models.TextField(blank=True, help_text="The last prompt that was distilled.")),
                ("hinted", models.JSONField(blank=True, default=list)),
                ("heard_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "closed",
                    models.BooleanField(
                        default=False, help_text="It ended or compacted, so its evidence need not wait."
                    ),
                ),
                (
                    "imported",
                    models.BooleanField(default=False, help_text="It is past history, and goes behind live work."),
                ),
                ("checkout", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memories.checkout")),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memories.project")),
            ],
        ),
        migrations.CreateModel(
            name="Evidence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField(db_index=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("prompt", "Prompt"),
                            ("reply", "Reply"),
                            ("command", "Command"),
                            ("edit", "Edit"),
                            ("read", "Read"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("aside", "Set aside"), ("done", "Done")],
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "part",
                    models.CharField(
                        blank=True, help_text="A digit for each time that its batch was split.", max_length=40
                    ),
                ),
                ("size", models.IntegerField()),
                ("failed", models.BooleanField(default=False)),
                ("at", models.DateTimeField()),
                (
                    "minute",
                    models.BigIntegerField(default=0, help_text="The count of minutes awake when it was stored."),
                ),
                ("done_at", models.DateTimeField(blank=True, null=True)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("files", models.JSONField(blank=True, default=list)),
                ("text", models.TextField()),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="evidence", to="capture.session"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "evidence",
            },
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("provider", models.CharField(max_length=20)),
                ("calls", models.IntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
            ],
            options={
                "verbose_name_plural": "spend",
                "constraints": [models.UniqueConstraint(fields=("day", "provider"), name="spend_once")],
            },
        ),
        migrations.CreateModel(
            name="Transcript",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("thread", models.CharField(help_text="Stays the same when the file moves.", max_length=255)),
                ("path", models.TextField()),
                ("offset", models.BigIntegerField(default=0)),
                (
                    "head",
                    models.CharField(
                        blank=True, help_text="A hash of the first line, to notice a new file.", max_length=64
                    ),
                ),
                (
                    "signature",
                    models.CharField(
                        blank=True, help_text="Size and times when it was read to the end.", max_length=100
                    ),
                ),
                (
                    "state",
                    models.JSONField(blank=True, default=dict, help_text="What the reader carries from line to line."),
                ),
                (
                    "watched_at",
                    models.DateTimeField(blank=True, db_index=True, help_text="When a hook last named it.", null=True),
                ),
                ("importing", models.BooleanField(db_index=True, default=False)),
                ("unreadable_lines", models.IntegerField(default=0)),
                (
                    "unrecognised",
                    models.BooleanField(default=False, help_text="It has lines, and none in a form that Pilot knows."),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="transcripts", to="capture.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Seen",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memories.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "seen",
                "constraints": [models.UniqueConstraint(fields=("project", "digest"), name="seen_once")],
            },
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(fields=("key", "agent", "project"), name="session_once"),
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(fields=["state", "session", "size"], name="evidence_queue"),
        ),
        migrations.AddConstraint(
            model_name="transcript",
            constraint=models.UniqueConstraint(fields=("session", "thread"), name="transcript_once"),
        ),
    ]
