from django.db import migrations, models


def read_files_again(apps, schema_editor):
    """No file has an empty signature, so each is read again when knowledge is next used."""
    apps.get_model("knowledge", "Concept").objects.using(schema_editor.connection.alias).update(signature="")


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="concept",
            name="stale_at",
            field=models.DateTimeField(blank=True, help_text="Set if stale_after has a time of day.", null=True),
        ),
        migrations.AddField(
            model_name="concept",
            name="cited",
            field=models.JSONField(blank=True, default=list, help_text="For each source, the files it may name."),
        ),
        migrations.AddField(
            model_name="concept",
            name="changed_since_verified",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(read_files_again, migrations.RunPython.noop),
    ]
