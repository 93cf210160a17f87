import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("memories", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Concept",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("signature", models.CharField(max_length=100)),
                ("type", models.TextField(blank=True)),
                ("title", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("status", models.TextField()),
                ("trust", models.CharField(max_length=20)),
                ("author", models.TextField(blank=True)),
                ("changed_at", models.DateTimeField()),
                ("stale_after", models.DateField(blank=True, null=True)),
                ("problem", models.TextField(blank=True)),
                ("tags", models.JSONField(blank=True, default=list)),
                ("links", models.JSONField(blank=True, default=list)),
                ("body", models.TextField(blank=True)),
                (
                    "checkout",
                    models.ForeignKey(
                        blank=True,
                        help_text="None if it is personal.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="memories.checkout",
                    ),
                ),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memories.project")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "checkout", "path", "signature"], name="concept_seen"),
                    models.Index(
                        condition=models.Q(("problem", ""), _negated=True), fields=["project"], name="concept_broken"
                    ),
                ],
            },
        ),
    ]
