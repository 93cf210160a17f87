"""docs/limits.md gives the values that the constants have."""

import pkgutil
import re

from tests.support.machine import ROOT

ROW = re.compile(r"^\| (?P<what>[^|]+) \| (?P<number>[\d,.]+) ?(?P<unit>\w*) \|$", re.MULTILINE)
DOCUMENTED_UNITS = {"MiB": 1 << 20, "GiB": 1 << 30, "minutes": 60, "days": 86_400}
CONSTANT_UNITS = {"MINUTES": 60, "DAYS": 86_400}  # by the last word of its name
CONSTANTS = {
    "Tokens in a day; further work waits for the next": "capture.providers.spend.DAILY_TOKENS",
    "The day's total at which an import pauses": "capture.providers.spend.IMPORT_TOKENS",
    "Evidence in one request to a provider": "capture.synthesis.batches.BATCH_BYTES",
    "Silence after which a session is distilled": "capture.synthesis.pipeline.QUIET_SECONDS",
    "One call to a provider": "capture.providers.interface.CALL_SECONDS",
    "The text of the history": "capture.evidence.bounds.HISTORY_BYTES",
    "Evidence that waits to be distilled": "capture.evidence.bounds.QUEUE_BYTES",
    "How long tool output waits": "capture.evidence.bounds.TOOL_MINUTES",
    "How long prompts and replies wait": "capture.evidence.bounds.MESSAGE_MINUTES",
    "A hook's wait for a hint": "capture.client.hook.WAIT_SECONDS",
    "The same at a session's start": "capture.client.hook.START_HINT_SECONDS",
    "The same for a server that is starting: at the first prompt, or if a handoff may be due": (
        "capture.client.hook.COLD_START_SECONDS"
    ),
    "A hook's wait to learn how its agent was started": "capture.client.agent_process.SERVER_SECONDS",
    "The same again, if no server answers": "capture.client.agent_process.HELPER_SECONDS",
    "Quiet after which the server leaves": "pilot_site.server.idle.QUIET_SECONDS",
    "A starting server's wait for its first exchange": "pilot_site.server.main.FIRST_EXCHANGE_SECONDS",
    "Wait before a line on an idle branch is written again": "memories.sharing.line_locations.IDLE_DAYS",
    "A prompt or reply, as head and tail": "capture.events.factory.MESSAGE_CHARS",
    "A failed command's output": "capture.events.factory.FAILURE_CHARS",
    "Other output": "capture.events.factory.OUTPUT_CHARS",
    "A memory's excerpt of its source": "capture.synthesis.findings.EXCERPT_CHARS",
    "Words of a query that are used": "memories.index.analyzer.MAX_TERMS",
    "A search's reply": "memories.search.passages.REPLY_CHARS",
    "The same for each row, if that comes to more": "memories.search.passages.CHARS_PER_ROW",
    "One passage in it": "memories.render.PASSAGE_CHARS",
    "A prompt that is compared with earlier sessions": "capture.sessions.turn_words.PROMPT_CHARS",
    "Files of one command that can get a hint": "capture.client.read_files.MAX_FILES",
    "Files of a memory that are checked for freshness": "memories.projects.freshness.MAX_FILES",
    "An agent's own note, when imported": "capture.importers.agent_notes.MAX_NOTE_CHARS",
    "Markdown that the Console renders": "memories.text.markdown_html.MAX_CHARS",
    "A transcript's line, or a row of OpenCode's": "capture.transcripts.stream.MAX_LINE_BYTES",
    "A hook's input": "capture.client.hook.MAX_PAYLOAD_BYTES",
    "Hooks' notes while the server is down": "capture.client.hook.MAX_NOTES",
    "An MCP message": "pilot_site.mcp.bridge.MAX_MESSAGE_BYTES",
    "A request's body": "pilot_site.settings.DATA_UPLOAD_MAX_MEMORY_SIZE",
    "Events in one post": "capture.api.MAX_EVENTS",
    "An event's text": "capture.api.MAX_TEXT_CHARS",
    "A query": "memories.search.parameters.MAX_QUERY_CHARS",
    "Results in a page": "memories.search.parameters.MAX_LIMIT",
    "A page's offset": "memories.search.parameters.MAX_OFFSET",
    "A memory's title": "memories.archives.serializers.MAX_TITLE_CHARS",
    "A memory's narrative": "memories.schemas.MAX_NARRATIVE_CHARS",
    "A memory's error texts": "memories.models.MAX_ERRORS",
    "Memories that the Console forgets, shares or makes personal at once": "memories.bulk_actions.choices.MAX_AT_ONCE",
    "Memories that it merges or marks as rules at once": "memories.bulk_actions.choices.MAX_REWRITTEN",
    "A shared line": "memories.text.jsonl.MAX_LINE_BYTES",
    "A day file": "memories.text.jsonl.MAX_FILE_BYTES",
    "A concept, or another file in a bundle": "knowledge.okf.spec.MAX_FILE_BYTES",
    "A concept's frontmatter": "memories.text.frontmatter.MAX_CHARS",
    "Files in a bundle": "knowledge.concepts.transfer.MAX_FILES",
    "A whole bundle": "knowledge.concepts.transfer.MAX_TOTAL_BYTES",
    "A file in a sync folder": "pilot_site.sync.folder.MAX_FILE_BYTES",
    "A backup, unpacked": "pilot_site.backups.backup_reader.MAX_UNPACKED_BYTES",
    "An SSH configuration file": "memories.git.remotes.MAX_SSH_CONFIG_BYTES",
    "An agent's configuration file": "capture.connections.config_files.MAX_BYTES",
}


def test_the_documented_limits_are_the_real_ones():
    documented = {}
    for row in ROW.finditer((ROOT / "docs/limits.md").read_text()):
        documented[row["what"]] = float(row["number"].replace(",", "")) * DOCUMENTED_UNITS.get(row["unit"], 1)
    real = {}
    for what, constant in CONSTANTS.items():
        unit = constant.rpartition("_")[2]
        real[what] = pkgutil.resolve_name(constant) * CONSTANT_UNITS.get(unit, 1)
    assert documented == real
