import django.db.models.deletion
from django.db import migrations, models

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
NOTE_ID = "CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name = 'memories_memory'"
KEEP_ID = [
    "DELETE FROM sqlite_sequence WHERE name = 'memories_memory'",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0003_history"),
    ]

    operations = [
        migrations.RunSQL(NOTE_ID, migrations.RunSQL.noop),
        migrations.CreateModel(
            name="Work",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("clone", models.TextField(help_text="The Git directory that has the branch.")),
                ("branch", models.CharField(blank=True, max_length=255)),
                ("folder", models.TextField(blank=True, help_text="The checkout that it was last learned in.")),
                (
                    "log_size",
                    models.BigIntegerField(
                        default=0, help_text="Of that checkout's reflog, while nothing was committed."
                    ),
                ),
                (
                    "is_on_default",
                    models.BooleanField(default=False, help_text="It is edits that may yet be given a branch."),
                ),
                (
                    "after",
                    models.CharField(
                        blank=True, help_text="Its branch's tip, if that was merged already.", max_length=64
                    ),
                ),
                ("start", models.CharField(blank=True, help_text="The commit that it began on.", max_length=64)),
                (
                    "began",
                    models.BigIntegerField(
                        default=0, help_text="When, by the reflog. It tells two uses of one name apart."
                    ),
                ),
                ("tip", models.CharField(blank=True, max_length=64)),
                (
                    "base",
                    models.CharField(
                        blank=True, help_text="Where it last parted from the default branch.", max_length=64
                    ),
                ),
                (
                    "paths",
                    models.JSONField(blank=True, default=list, help_text="The first of the files that it changes."),
                ),
                ("has_commits", models.BooleanField(default=False)),
                (
                    "has_edits",
                    models.BooleanField(
                        default=False, help_text="It changed something, committed or not, or may have."
                    ),
                ),
                (
                    "is_ended",
                    models.BooleanField(default=False, help_text="Its branch is gone, or has gone on to other work."),
                ),
                ("stamp", models.TextField(blank=True, help_text="Changes when its branch must be looked at again.")),
                (
                    "checked",
                    models.TextField(blank=True, help_text="The default branch's commits when they last lacked it."),
                ),
                (
                    "merged_in",
                    models.CharField(
                        blank=True, help_text="A commit of the default branch that has it.", max_length=64
                    ),
                ),
                ("merged_at", models.DateTimeField(blank=True, null=True)),
                (
                    "is_everywhere",
                    models.BooleanField(default=False, help_text="It is merged, and no checkout is asked any more."),
                ),
            ],
        ),
        migrations.AddField(
            model_name="memory",
            name="carrier",
            field=models.JSONField(blank=True, default=dict, help_text="The checkout or ref where it was last found."),
        ),
        migrations.AddField(
            model_name="memory",
            name="gist",
            field=models.BigIntegerField(
                default=0, help_text="A digest of its title's words, for finding its repeats."
            ),
        ),
        migrations.AddField(
            model_name="memory",
            name="is_placed",
            field=models.BooleanField(default=True, help_text="False if it was stored before Pilot knew of `work`."),
        ),
        migrations.AddField(
            model_name="memory",
            name="withheld",
            field=models.BooleanField(default=False, help_text="It is imported history, and shared only on request."),
        ),
        migrations.AddField(
            model_name="replacement",
            name="is_binding",
            field=models.BooleanField(default=True, help_text="False while only some checkouts have its work."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="carrier",
            field=models.JSONField(blank=True, default=dict, help_text="The checkout or ref where it was last found."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="erase",
            field=models.BooleanField(default=False, help_text="Coworkers' Pilots erase their copy of the text."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="for_others",
            field=models.BooleanField(default=False, help_text="It takes a line back from the team, and no more."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="is_binding",
            field=models.BooleanField(default=True, help_text="False while only some checkouts have its work."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="is_placed",
            field=models.BooleanField(default=True, help_text="False if it was stored before Pilot knew of `work`."),
        ),
        migrations.AddField(
            model_name="retraction",
            name="withheld",
            field=models.BooleanField(default=False, help_text="It is imported history, and shared only on request."),
        ),
        migrations.AddIndex(
            model_name="replacement",
            index=models.Index(condition=models.Q(("is_binding", False)), fields=["memory"], name="replacement_open"),
        ),
        migrations.AddField(
            model_name="work",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="works", to="memories.project"
            ),
        ),
        migrations.AddField(
            model_name="memory",
            name="work",
            field=models.ForeignKey(
                blank=True,
                help_text="What it was learned in.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                to="memories.work",
            ),
        ),
        migrations.AddField(
            model_name="retraction",
            name="work",
            field=models.ForeignKey(
                blank=True,
                help_text="What it was learned in.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                to="memories.work",
            ),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["gist"], name="memory_gist"),
        ),
        migrations.AddIndex(
            model_name="retraction",
            index=models.Index(condition=models.Q(("is_binding", False)), fields=["project"], name="retraction_open"),
        ),
        migrations.AddIndex(
            model_name="retraction",
            index=models.Index(condition=models.Q(("erase", True)), fields=["project"], name="retraction_erasing"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["project", "withheld", "settled", "held"], name="memory_due"),
        ),
        migrations.RunSQL(KEEP_ID, migrations.RunSQL.noop),
    ]
