"""Give the sessions that exist their records, and have the index and the traps take in their evidence."""

from django.db import migrations

RECORD_SESSIONS = """
    UPDATE capture_session SET
        unlearned = 1,
        created_at = heard_at,
        folder = (SELECT path FROM memories_checkout WHERE id = checkout_id),
        started_at = (SELECT min(at) FROM capture_evidence WHERE session_id = capture_session.id),
        ended_at = (SELECT max(at) FROM capture_evidence WHERE session_id = capture_session.id),
        branch = coalesce(
            (SELECT branch FROM capture_evidence WHERE session_id = capture_session.id ORDER BY at DESC, id DESC), ''
        )
"""
INDEX_EVIDENCE = """
    INSERT OR IGNORE INTO memories_change (project_id, kind, ref)
    SELECT session.project_id, 'evidence', evidence.id
    FROM capture_evidence AS evidence JOIN capture_session AS session ON session.id = evidence.session_id
"""


class Migration(migrations.Migration):
    dependencies = [("capture", "0002_history"), ("memories", "0003_history")]
    operations = [
        migrations.RunSQL(RECORD_SESSIONS, migrations.RunSQL.noop),
        migrations.RunSQL(INDEX_EVIDENCE, migrations.RunSQL.noop),
    ]
