from contextlib import suppress
from pathlib import Path

from django.db import migrations, models


def count_entries(apps, schema_editor):
    """`log_size` was in bytes of the reflog's file, which a repository with reftable refs does not have."""
    works = apps.get_model("memories", "Work").objects.using(schema_editor.connection.alias)
    for work in works.filter(log_size__gt=0):
        entries = 0
        with suppress(OSError, ValueError):
            git_dir = Path(work.folder, ".git")
            if git_dir.is_file():
                git_dir = Path(work.folder, git_dir.read_text().removeprefix("gitdir:").strip())
            entries = (git_dir / "logs/HEAD").read_bytes()[: work.log_size].count(b"\n")
        works.filter(pk=work.pk).update(log_size=entries)


class Migration(migrations.Migration):
    dependencies = [("memories", "0007_former_ids")]
    operations = [
        migrations.AlterField(
            model_name="work",
            name="log_size",
            field=models.BigIntegerField(default=0, help_text="Entries in that checkout's reflog, until a commit."),
        ),
        migrations.RunPython(count_entries, migrations.RunPython.noop),
    ]
