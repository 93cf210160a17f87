"""Reading agents' transcripts."""

from capture.transcripts.reader import Reader

READERS: dict[str, type[Reader]] = {}  # by agent; `capture.agents.register` fills it
