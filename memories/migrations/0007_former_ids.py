import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0006_everywhere"),
    ]

    operations = [
        migrations.CreateModel(
            name="FormerId",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="former_ids", to="memories.memory"
                    ),
                ),
            ],
        ),
    ]
