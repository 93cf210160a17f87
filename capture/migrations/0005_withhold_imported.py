from django.db import migrations

WITHHOLD = """
    UPDATE memories_memory SET withheld = 1
    WHERE origin = 'local' AND NOT held AND NOT settled
    AND (project_id, session) IN (SELECT project_id, key FROM capture_session WHERE imported)
"""


class Migration(migrations.Migration):
    dependencies = [("capture", "0004_accounts"), ("memories", "0005_mark_earlier_lines")]
    operations = [migrations.RunSQL(WITHHOLD, migrations.RunSQL.noop)]
