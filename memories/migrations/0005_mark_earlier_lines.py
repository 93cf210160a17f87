from django.db import migrations

from memories.lib import jobs
from memories.versions import duplicates


def mark(apps, schema_editor):
    memories = apps.get_model("memories", "Memory").objects.using(schema_editor.connection.alias)
    unwritten = memories.filter(held=False, settled=False)
    unwritten.filter(origin="imported").update(withheld=True)
    memories.filter(origin="local", settled=False, personal=False).update(is_placed=False)
    for page in jobs.in_pages(memories.only("title")):
        with schema_editor.connection.cursor() as cursor:
            gists = [(duplicates.title_hash(memory.title), memory.pk) for memory in page]
            cursor.executemany("UPDATE memories_memory SET gist = %s WHERE id = %s", gists)


def read_retractions_again(apps, schema_editor):
    """An earlier release has not kept which of them erase."""

    def rows(name):
        return apps.get_model("memories", name).objects.using(schema_editor.connection.alias)

    rows("ArchiveFile").filter(path__in=rows("Retraction").filter(origin="shared").values("source_file")).delete()
    rows("Project").update(default_tips="")
    rows("Checkout").update(archive_signature="")


class Migration(migrations.Migration):
    dependencies = [("memories", "0004_team")]
    operations = [
        migrations.RunPython(mark, migrations.RunPython.noop),
        migrations.RunPython(read_retractions_again, migrations.RunPython.noop),
    ]
