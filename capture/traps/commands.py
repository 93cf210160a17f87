"""Shell commands, reduced to the words that make one the same as another."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

from capture import error_lines, events
from capture.error_lines import ErrorLine
from capture.models import Evidence

HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?.*?(?:\n\1\b|\Z)", re.DOTALL)
QUOTED = re.compile(r"'[^']*'|\"[^\"]*(?:\"|\Z)")
PLUMBING = re.compile(
    r"\d?>>?\s?(?:&\d|\S+)"  # redirections
    r"|(?:^|(?<=&&)|(?<=;))\s*cd \S+\s*(?:&&|;)"
    r"|\|\s*(?:head|tail|grep|tee|wc)\b[^|;&]*"
)
OPERATORS = {"&&", "||", "|", ";", "&"}
EXIT_STATUS_LINE = re.compile(r"\AExit code -?\d+\n?")
OTHER_TOOL = re.compile(r"mcp__|[A-Z][a-z]\w* |output of a background command")
NEVER_RAN = (
    *("<tool_use_error>", "The user doesn't want", "[Request interrupted", "Permission to use", "Permission for this"),
    *("This command requires approval", "PreToolUse:", "exec command rejected", "aborted by user"),
)
TRAILING_FILTERS = re.compile(r"(?:\s*2>&1|\s*\|\s*(?:head|tail)\b[^|;&]*)+$")
PROBE = re.compile(
    r"(?:^|\s)(?:--version|-V|--help|version|help|list|status|logs|inspect|describe|which|type|env|ps)(?:\s|$)"
    r"|\s-h$|^sleep\s"
)
# Leave that was given once is not passed on. In doubt a command counts as one of these, which only costs a cure.
BYPASS = re.compile(
    r"\b(?:sudo|doas|pkexec|runas)\b|(?:^|[;&|(]\s*)su\b|\|\|\s*(?:true|:|exit 0)"
    r"|(?:--?[\w-]*|\s-[\w.:-]+)(?:force|skip|ignore|insecure|unsafe|danger|bypass|disable|privileged|trusted|unsigned)"
    r"|--(?:no-(?:verify|hooks?|check|gpg|sign|sandbox|strict|audit|ssl|tls|lint|test|frozen|validat)|allow-|break-)"
    r"|--(?:legacy-peer-deps|admin|yolo|nodeps|no-deps|hard|cap-add)\b|\s\+[\w/]+(?::|\s*$)"
    r"|\s(?:-u|--user|--as)[= ](?:\w+:)?(?:root|admin|0)\b|\b(?:unconfined|quarantine|protection)\b|strict\w*checking"
    r"|\b\w*(?:skip|disable|insecure|unsafe|no_verify|bypass|allow|ignore|force)\w*="
    r"|(?:verify|strict|check|hooks?|husky|sign|reject_unauthorized|sandbox)\w*[= ]['\"]?(?:0|false|no|off)\b"
    r"|hookspath|\.git/?hooks|\.husky|\buninstall\b|safe\.directory|\bchmod\s+(?:-\w+\s+)?(?:0?777|[ao]\+r?w|-x)|\bsetenforce\b",
    re.IGNORECASE,
)
BYPASS_WORDS = {"bypass", "disable", "escalate", "escalated", "force", "force-push", "root", "sandbox", "skip"}
# Force, no-verify, insecure or exclude to many programs; and any setting that is turned off.
MAYBE_BYPASS = re.compile(r"-(?:[fkx]|[a-z]f|f[a-z]|[a-z]?nm?)|\S+=(?i:false|off|no|none|never)")


@dataclass(frozen=True)
class Run:
    """A shell command in the history."""

    evidence: Evidence
    command: str
    output: str
    words: tuple[str, ...]

    @property
    def key(self) -> int:
        return int.from_bytes(hashlib.sha256(" ".join(self.words).encode()).digest()[:8], signed=True)

    @property
    def exit_is_hidden(self) -> bool:
        return self.evidence.exit_is_unknown or bool(re.search(r"[|;\n]", _bare(self.command)))

    def errors(self) -> list[ErrorLine]:
        if self.evidence.failed:
            return error_lines.of_failure(self.output, is_certain=True)
        if self.exit_is_hidden:
            return error_lines.of_failure(events.own_output(self.command, self.output), is_certain=False)
        return []

    @property
    def plain(self) -> str:
        return TRAILING_FILTERS.sub("", self.command)

    @property
    def is_probe(self) -> bool:
        return bool(PROBE.search(" ".join(self.words)))

    @cached_property
    def is_bypass(self) -> bool:
        return self.evidence.unsandboxed or bool(BYPASS.search(HEREDOC.sub("", self.command)))

    def prelude_to(self, failure: "Run") -> str:
        """What this has put before the failed command, as in `make ui && go test`."""
        before, _, last = (part.strip() for part in self.plain.rpartition("&&"))
        return before if _words(last) == failure.words and before not in failure.command else ""

    def gets_round(self, failure: "Run") -> bool:
        """A doubtful word counts only if the failed command did not have it."""
        return self.is_bypass or any(MAYBE_BYPASS.fullmatch(word) for word in self.words if word not in failure.words)


def run_of(evidence: Evidence) -> Run | None:
    """None for the call of another tool, and for a command that the agent was not allowed to run."""
    if evidence.kind not in (Evidence.Kind.COMMAND, Evidence.Kind.READ) or OTHER_TOOL.match(evidence.text):
        return None
    lines = evidence.text.split("\n")
    command = "\n".join(lines[: evidence.command_lines]).removeprefix("$ ")
    output = EXIT_STATUS_LINE.sub("", "\n".join(lines[evidence.command_lines :]))
    if output.startswith(NEVER_RAN):
        return None
    return Run(evidence, command, output, _words(command))


def is_bypass(text: str) -> bool:
    """Whether it tells of skipping a check, forcing, or taking more rights."""
    words = re.findall(r"[\w=-]+", text.lower())
    is_in_prose = not BYPASS_WORDS.isdisjoint(words)
    return is_in_prose or bool(BYPASS.search(text)) or any(map(MAYBE_BYPASS.fullmatch, words))


def _words(command: str) -> tuple[str, ...]:
    words = PLUMBING.sub(" ", _bare(command)).split()
    return tuple(word for word in words if word not in OPERATORS)


def _bare(command: str) -> str:
    """Without its messages and scripts, which are never the same twice."""
    return QUOTED.sub(_short_word, HEREDOC.sub("", command))


def _short_word(quoted: re.Match[str]) -> str:
    inside = quoted[0][1:-1]
    return inside if re.fullmatch(r"[\w./:=@+-]+", inside) else " "
