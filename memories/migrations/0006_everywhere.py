from django.db import migrations, models

from memories.lib import jobs
from memories.versions import duplicates

# SQLite forgets the highest id that a table has had when the table is rebuilt, and no id may be given out twice.
NOTE_ID = "CREATE TEMPORARY TABLE highest_ids AS SELECT name, seq FROM sqlite_sequence WHERE name = 'memories_memory'"
KEEP_ID = [
    "DELETE FROM sqlite_sequence WHERE name = 'memories_memory'",
    "INSERT INTO main.sqlite_sequence SELECT name, seq FROM highest_ids",
    "DROP TABLE highest_ids",
]


def note_gists_again(apps, schema_editor):
    """Vowel signs no longer split a word."""
    memories = apps.get_model("memories", "Memory").objects.using(schema_editor.connection.alias)
    for page in jobs.in_pages(memories.only("title")):
        for memory in page:
            if not memory.title.isascii():
                memories.filter(pk=memory.pk).update(gist=duplicates.title_hash(memory.title))


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0005_mark_earlier_lines"),
    ]

    operations = [
        migrations.RunSQL(NOTE_ID, migrations.RunSQL.noop),
        migrations.AddField(
            model_name="memory",
            name="everywhere",
            field=models.BooleanField(default=False, help_text="The user made it valid in all their projects."),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("everywhere", True)), fields=["id"], name="memory_everywhere"),
        ),
        migrations.RunSQL(KEEP_ID, migrations.RunSQL.noop),
        migrations.RunPython(note_gists_again, migrations.RunPython.noop),
    ]
