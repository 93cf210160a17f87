import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import memories.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("value", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=memories.models.new_uid, max_length=32, unique=True)),
                ("name", models.CharField(max_length=255)),
                ("sharing", models.BooleanField(default=False)),
                (
                    "invited",
                    models.BooleanField(default=False, help_text="This person was told that their team shares."),
                ),
                ("exported_at", models.DateTimeField(blank=True, null=True)),
                (
                    "default_tips",
                    models.TextField(
                        blank=True, help_text="The default branch's commits when archives were last read."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=memories.models.new_uid, max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("author", models.CharField(blank=True, max_length=320)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("clone", models.TextField(blank=True, help_text="The Git directory of the clone where it was made.")),
                (
                    "origin",
                    models.CharField(
                        choices=[("local", "Local"), ("shared", "Shared"), ("imported", "Imported")],
                        default="local",
                        max_length=10,
                    ),
                ),
                ("personal", models.BooleanField(default=False)),
                (
                    "source_file",
                    models.TextField(blank=True, help_text="The archive that it was read from or written to."),
                ),
                ("held", models.BooleanField(default=False, help_text="A checkout, branch or stash has the line.")),
                ("settled", models.BooleanField(default=False, help_text="The line has reached the default branch.")),
                (
                    "companions",
                    models.JSONField(blank=True, default=list, help_text="Unstaged lines that were beside it."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("active", "Active"), ("superseded", "Superseded"), ("retracted", "Retracted")],
                        default="active",
                        max_length=10,
                    ),
                ),
                ("purged", models.BooleanField(default=False)),
                ("type", models.CharField(max_length=100)),
                ("agent", models.CharField(blank=True, max_length=100)),
                ("session", models.CharField(blank=True, max_length=255)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("title", models.TextField()),
                ("subtitle", models.TextField(blank=True)),
                ("narrative", models.TextField(blank=True)),
                ("facts", models.JSONField(blank=True, default=list)),
                ("tags", models.JSONField(blank=True, default=list, help_text="`concepts` in an archive line.")),
                ("files_read", models.JSONField(blank=True, default=list)),
                ("files_modified", models.JSONField(blank=True, default=list)),
                (
                    "anchors",
                    models.JSONField(blank=True, default=dict, help_text="The state of its files when it was stored."),
                ),
                ("supersedes", models.JSONField(blank=True, default=list, help_text="The uids that it replaces.")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memories.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "memories",
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Checkout",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField(unique=True)),
                (
                    "signature",
                    models.TextField(blank=True, help_text="Changes when the project must be worked out again."),
                ),
                (
                    "archive_signature",
                    models.TextField(blank=True, help_text="Changes when archives must be read again."),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="checkouts", to="memories.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=10)),
                ("ref", models.BigIntegerField()),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memories.project")),
            ],
        ),
        migrations.CreateModel(
            name="ArchiveFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                (
                    "signature",
                    models.TextField(help_text="Size and times in a checkout; the blob's hash on the default branch."),
                ),
                (
                    "uids",
                    models.JSONField(
                        blank=True, default=list, help_text="Left empty where the default branch has them all."
                    ),
                ),
                ("problems", models.JSONField(blank=True, null=True)),
                (
                    "checkout",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="memories.checkout"
                    ),
                ),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memories.project")),
            ],
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("git_dir", "Git Dir"),
                            ("remote", "Remote"),
                            ("root", "Root"),
                            ("path", "Path"),
                            ("name", "Name"),
                            ("backup", "Backup"),
                        ],
                        max_length=10,
                    ),
                ),
                ("value", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="aliases", to="memories.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "aliases",
            },
        ),
        migrations.CreateModel(
            name="Replacement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(db_index=True, max_length=200)),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="replacements", to="memories.memory"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Retraction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=memories.models.new_uid, max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("author", models.CharField(blank=True, max_length=320)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("clone", models.TextField(blank=True, help_text="The Git directory of the clone where it was made.")),
                (
                    "origin",
                    models.CharField(
                        choices=[("local", "Local"), ("shared", "Shared"), ("imported", "Imported")],
                        default="local",
                        max_length=10,
                    ),
                ),
                ("personal", models.BooleanField(default=False)),
                (
                    "source_file",
                    models.TextField(blank=True, help_text="The archive that it was read from or written to."),
                ),
                ("held", models.BooleanField(default=False, help_text="A checkout, branch or stash has the line.")),
                ("settled", models.BooleanField(default=False, help_text="The line has reached the default branch.")),
                (
                    "companions",
                    models.JSONField(blank=True, default=list, help_text="Unstaged lines that were beside it."),
                ),
                ("target", models.CharField(db_index=True, max_length=200)),
                ("reason", models.TextField(blank=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memories.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField(help_text="Of the evidence.")),
                ("kind", models.CharField(max_length=10)),
                ("excerpt", models.TextField()),
                ("agent", models.CharField(max_length=100)),
                ("session", models.CharField(max_length=255)),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("at", models.DateTimeField()),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sources", to="memories.memory"
                    ),
                ),
            ],
            options={
                "ordering": ["at", "pk"],
            },
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["project", "status", "created_at"], name="memory_timeline"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["project", "session", "created_at"], name="memory_session"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["project", "settled", "held"], name="memory_waiting"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("purged", True)), fields=["uid"], name="memory_purged"),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.UniqueConstraint(fields=("uid", "project"), name="memory_uid_once"),
        ),
        migrations.AddConstraint(
            model_name="change",
            constraint=models.UniqueConstraint(fields=("kind", "ref"), name="change_once"),
        ),
        migrations.AddIndex(
            model_name="archivefile",
            index=models.Index(condition=models.Q(("problems__isnull", False)), fields=["project"], name="archive_bad"),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(fields=("kind", "value", "project"), name="alias_once"),
        ),
        migrations.AddConstraint(
            model_name="retraction",
            constraint=models.UniqueConstraint(fields=("uid", "project"), name="retraction_uid_once"),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(fields=("memory", "digest"), name="source_once"),
        ),
    ]
