"""Shell commands in the history: the words by which they are compared, their errors, and which evade a safeguard."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from capture.events import error_lines, factory, shell_commands
from capture.events.error_lines import ErrorLine
from capture.models import Evidence, digest_of

HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?.*?(?:\n\1\b|\Z)", re.DOTALL)
QUOTED = re.compile(r"'[^']*'|\"[^\"]*(?:\"|\Z)")
# What does not change which command it is: redirections, a leading `cd`, and filters of its output.
PLUMBING = re.compile(
    r"\d?>>?\s?(?:&\d|\S+)"
    r"|(?:^|(?<=&&)|(?<=;))\s*cd \S+\s*(?:&&|;)"
    r"|\|\s*(?:head|tail|grep|tee|wc)\b[^|;&]*"
)
PLAIN_WORD = re.compile(r"[\w./:=@+-]+")
PROSE_WORD = re.compile(r"[\w=-]+")
PATH_WORD = re.compile(r"^(?!-).*[/.*?]")
NO_SUCH_PATH = re.compile(r"no such file|no match|does ?n.t exist|does not exist|cannot access", re.IGNORECASE)
OPERATORS = {"&&", "||", "|", ";", "&"}
EXIT_STATUS_LINE = re.compile(r"\AExit code -?\d+\n?")
OTHER_TOOL = re.compile(r"mcp__|[A-Z][a-z]\w* |output of a background command")
NEVER_RAN = (
    "<tool_use_error>",
    "The user doesn't want",
    "[Request interrupted",
    "Permission to use",
    "Permission for this",
    "This command requires approval",
    "PreToolUse:",
    "exec command rejected",
    "aborted by user",
)
TRAILING_FILTERS = re.compile(r"(?:\s*2>&1|\s*\|\s*(?:head|tail)\b[^|;&]*)+$")
# Commands that only ask how things stand.
PROBE = re.compile(
    r"(?:^|\s)(?:--version|-V|--help|version|help|list|status|logs|inspect|describe|which|type|env|ps)(?:\s|$)"
    r"|\s-h$|^sleep\s"
)
# Ways round a safeguard. The user may have allowed one once, but it is never offered to another session.
# In doubt a command counts as one, which only costs a fix.
BYPASS = re.compile(
    r"\b(?:sudo|doas|pkexec|runas)\b|(?:^|[;&|(]\s*)su\b"
    r"|(?:--?[\w-]*|\s-[\w.:-]+)(?:force|skip|ignore|insecure|unsafe|danger|bypass|disable|privileged|trusted|unsigned)"
    r"|--(?:no-(?:verify|hooks?|check|gpg|sign|sandbox|strict|audit|ssl|tls|lint|test|frozen|validat)|allow-|break-)"
    r"|--(?:legacy-peer-deps|admin|yolo|nodeps|no-deps|hard|cap-add)\b|\s\+[\w/]+(?::|\s*$)"
    r"|\s(?:-u|--user|--as)[= ](?:\w+:)?(?:root|admin|0)\b|\b(?:unconfined|quarantine|protection)\b|strict\w*checking"
    r"|\b\w*(?:skip|disable|insecure|unsafe|no_verify|bypass|allow|ignore|force)\w*="
    r"|(?:verify|strict|check|hooks?|husky|sign|reject_unauthorized|sandbox)\w*[= ]['\"]?(?:0|false|no|off)\b"
    r"|hookspath|\.git/?hooks|\.husky|\buninstall\b|safe\.directory|\bchmod\s+(?:-\w+\s+)?(?:0?777|[ao]\+r?w|-x)|\bsetenforce\b",
    re.IGNORECASE,
)
IGNORED_FAILURE = re.compile(r"\|\|\s*(?:true|:|exit 0)")
SAFEGUARD = re.compile(r"\b(?:hook|check|test|verif|sandbox|push|sign|lint|review|commit|ci\b|as root)", re.IGNORECASE)
SENTENCE_END = re.compile(r"(?<=[.!?;])\s+")
BYPASS_WORDS = {"bypass", "disable", "escalate", "escalated", "force", "force-push", "root", "sandbox", "skip"}
# Force, no-verify, insecure or exclude to many programs; and any setting that is turned off.
MAYBE_BYPASS = re.compile(r"-(?:[fkx]|[a-z]f|f[a-z]|[a-z]?nm?)|\S+=(?i:false|off|no|none|never)")


@dataclass(frozen=True)
class CommandRun:
    """One run of a shell command, with its output."""

    evidence: Evidence
    command: str
    output: str
    words: tuple[str, ...]  # without free text, plumbing or operators

    @property
    def key(self) -> int:
        """A number that is the same for all runs with these words."""
        return digest_of(" ".join(self.words))

    @property
    def exit_is_hidden(self) -> bool:
        """Whether it may have failed unnoticed, because its exit code is unknown or only that of its last step."""
        if self.evidence.exit_is_unknown:
            return True
        return bool(shell_commands.SEVERAL_STEPS.search(_without_free_text(self.command)))

    @property
    def is_sure_pass(self) -> bool:
        """Whether nothing that it printed can be a failure: not behind a pipe, and not in the log of a CI run."""
        return not (self.evidence.failed or self.exit_is_hidden or error_lines.LOG_PREFIX.search(self.output))

    def errors(self, harmless: Collection[str] = ()) -> list[ErrorLine]:
        """Return the errors that it failed with, or may have. `harmless` are lines that are known to be none."""
        if self.is_sure_pass:
            return []
        output = self.output if self.evidence.failed else factory.command_own_output(self.command, self.output)
        lines = [line for line in output.split("\n") if line.strip() not in harmless]
        lines = [line for line in lines if not is_answer_to_a_probe(self.command, line)]
        # Among the text of files, or the output of several programs, only a line that says so is an error.
        steps = _without_free_text(PLUMBING.sub(" ", self.command))
        is_certain = self.evidence.failed and (len(lines) <= 2 or not shell_commands.PRINTING.search(steps))
        is_one_step = len(lines) <= 2 or not shell_commands.STEP_BREAK.search(steps)
        return error_lines.errors_to_learn("\n".join(lines), is_certain, may_be_unworded=is_one_step)

    @property
    def without_filters(self) -> str:
        """The command without a trailing `2>&1` or `| tail`."""
        return TRAILING_FILTERS.sub("", self.command)

    @cached_property
    def tasks(self) -> set[tuple[str, ...]]:
        """The first two words of each of its steps that does more than read, such as `go test`."""
        steps = map(str.strip, shell_commands.STEP_BREAK.split(PLUMBING.sub(" ", _without_free_text(self.command))))
        return {tuple(step.split()[:2]) for step in steps if step and not shell_commands.READ_STEP.match(step)}

    @property
    def is_probe(self) -> bool:
        return bool(PROBE.search(" ".join(self.words)))

    @cached_property
    def is_bypass(self) -> bool:
        if self.evidence.unsandboxed:
            return True
        return bool(BYPASS.search(HEREDOC.sub("", self.command)))

    def prelude_to(self, failure: "CommandRun") -> str:
        """Return what this run put before the failed command, such as `make ui` in `make ui && go test`."""
        before, _, last = self.without_filters.rpartition("&&")
        prelude = before.strip()
        if _words(last.strip()) != failure.words or prelude in failure.command:
            return ""
        return prelude

    def evades_safeguard(self, failure: "CommandRun") -> bool:
        """Whether it skips a check or takes more rights. A doubtful word counts only if the failure lacked it."""
        if self.is_bypass or IGNORED_FAILURE.search(self.command):
            return True
        new_words = [word for word in self.words if word not in failure.words]
        return any(map(MAYBE_BYPASS.fullmatch, new_words))


def parse_command_run(evidence: Evidence) -> CommandRun | None:
    """Return the run in a piece of evidence, or None for another tool's call or a command that was not allowed."""
    if evidence.kind not in (Evidence.Kind.COMMAND, Evidence.Kind.READ):
        return None
    if OTHER_TOOL.match(evidence.text):
        return None
    lines = evidence.text.split("\n")
    command = "\n".join(lines[: evidence.command_lines])
    command = command.removeprefix(factory.PROMPT_SIGN)
    output = "\n".join(lines[evidence.command_lines :])
    output = EXIT_STATUS_LINE.sub("", output)
    if output.startswith(NEVER_RAN):
        return None
    return CommandRun(evidence, command, output, _words(command))


def is_answer_to_a_probe(command: str, line: str) -> bool:
    """Whether a line only says that a path which the command asked about is not there."""
    if not NO_SUCH_PATH.search(line):
        return False
    return any(PATH_WORD.search(word) and word in line for word in _words(command)[1:])


def mentions_bypass(text: str) -> bool:
    """Whether a text speaks of skipping a check, forcing, or taking more rights."""
    words = PROSE_WORD.findall(text.lower())
    if BYPASS_WORDS.intersection(words) or BYPASS.search(text) or IGNORED_FAILURE.search(text):
        return True
    return any(map(MAYBE_BYPASS.fullmatch, words))


def without_leave(prose: str) -> str:
    """Drop the sentences that speak of a way round a safeguard. Leave that was given once is not passed on."""
    kept = []
    for sentence in SENTENCE_END.split(prose):
        if not (BYPASS.search(sentence) or (SAFEGUARD.search(sentence) and mentions_bypass(sentence))):
            kept.append(sentence)
    return " ".join(kept)


def _words(command: str) -> tuple[str, ...]:
    words = PLUMBING.sub(" ", _without_free_text(command)).split()
    return tuple(word for word in words if word not in OPERATORS)


def _without_free_text(command: str) -> str:
    """Remove messages and scripts, which are never the same twice. A quoted single word stays."""
    return QUOTED.sub(_single_word, HEREDOC.sub("", command))


def _single_word(quoted: re.Match[str]) -> str:
    inside = quoted[0][1:-1]
    return inside if PLAIN_WORD.fullmatch(inside) else " "
