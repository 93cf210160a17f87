"""What all readers of an agent's own files share. Each agent's readers are in `capture.agents.NAME`.

`reader.TranscriptReader` is the base class that turns lines into events, and `stream` cuts a growing file into those
lines. `notes.NoteReader` is the base class for an agent's memory folder.
"""
