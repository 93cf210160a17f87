from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("capture", "0007_provider_cause")]
    operations = [
        migrations.AddField(
            model_name="transcript",
            name="needs_review",
            field=models.BooleanField(default=False, help_text="An earlier release may have kept too much of it."),
        ),
        migrations.AddIndex(
            model_name="transcript",
            index=models.Index(condition=models.Q(("needs_review", True)), fields=["id"], name="transcript_review"),
        ),
        migrations.RunSQL("UPDATE capture_transcript SET needs_review = 1", migrations.RunSQL.noop),
    ]
