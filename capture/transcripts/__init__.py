"""Reading agents' transcripts."""

from capture.transcripts.reader import TranscriptReader

READERS: dict[str, type[TranscriptReader]] = {}  # by agent; `capture.agents.register_agent` fills it
