from capture.transcripts.claude import ClaudeReader
from capture.transcripts.codex import CodexReader
from capture.transcripts.reader import Reader

READERS: dict[str, type[Reader]] = {"claude": ClaudeReader, "codex": CodexReader}
