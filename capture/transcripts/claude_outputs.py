"""A long output, which Claude Code puts in a file of its own. The transcript then has only its start."""

import re
from pathlib import Path

from capture.events.shell_commands import GAP
from capture.transcripts import stream
from memories.lib import files

END_BYTES = 512 << 10  # read from the start of such a file, and from its end
PREVIEW = re.compile(
    r"\A(?P<status>Exit code \d+\n)?<persisted-output>\n.*saved to: .*[/\\](?P<name>[\w-]+\.\w+)\n(?s:.*)"
)


def read_whole_output(output: str, transcript: Path) -> str:
    """Unchanged unless it is a preview, and its file is still there."""
    preview = PREVIEW.match(output)
    if not preview:
        return output
    # A command can print a preview too, so only the name is taken from it, never the folder.
    path = _session_folder(transcript) / "tool-results" / preview["name"]
    try:
        return (preview["status"] or "") + _both_ends(path)
    except OSError:
        return output


def _session_folder(transcript: Path) -> Path:
    for folder in transcript.parents:
        if folder.name == "subagents":
            return folder.parent
    return transcript.with_suffix("")


def _both_ends(path: Path) -> str:
    with stream.open_transcript(path) as file:
        size = path.stat().st_size
        if size <= 2 * END_BYTES:
            content = file.read(size)
        else:
            # Whole lines if there are any, since redaction may not recognise a secret that is cut in two.
            start = file.read(END_BYTES).splitlines(keepends=True)
            file.seek(size - END_BYTES)
            end = file.read(END_BYTES).splitlines(keepends=True)
            whole_start = start[:-1] or start
            whole_end = end[1:] or end
            content = b"".join([*whole_start, GAP.encode(), *whole_end])
    return files.decode_text(content, "replace")  # a program may print any bytes
