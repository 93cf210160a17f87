"""From a hook's note in the spool to stored evidence.

Start at `transcript_cursors.read_new_evidence`. `spool` turns notes into transcripts to watch, and `privacy` decides
what must not be stored. What one agent's lines mean is in that agent's folder, under `capture.agents`.
"""
