from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capture", "0009_summaries"),
    ]

    operations = [
        migrations.AddField(
            model_name="sighting",
            name="next_evidence_id",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="sighting",
            name="next_step",
            field=models.TextField(blank=True, help_text="What led to a pass, worded for a hint."),
        ),
        migrations.AddField(
            model_name="sighting",
            name="outcome",
            field=models.SmallIntegerField(
                choices=[(0, "Unknown"), (1, "Got round a safeguard"), (2, "Passed")], default=0
            ),
        ),
        migrations.AlterField(
            model_name="trap",
            name="anchors",
            field=models.TextField(blank=True, help_text="The words that its occasions have in common."),
        ),
        # Errors are recognised differently now, so every session is read again.
        migrations.RunSQL("UPDATE capture_session SET unlearned = unlearned + 1", migrations.RunSQL.noop),
    ]
