"""Which lines of a command's output state an error, and what stays the same when that error comes again.

Nothing here knows a particular tool. It goes by the form of a line, and by how programs in general word their errors.
What a project's own history shows, such as which lines also come when commands pass, is added by `capture.traps`.
"""

import json
import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from capture.models import digest_of
from memories.text.strings import printable, redact_and_strip

MAX_LINE_CHARS = 400
MAX_WORDS = 16
MAX_LINES = 8  # of one output, from both ends
BRIEF_LINES = 12  # a failure with no more than this starts with its reason, however it is worded
SPECIFIC_WORD_CHARS = 8  # from this length, one word is enough to identify an error
MIN_PLAIN_WORDS = 4  # that a line must have besides names from the code, for those to be left out
VARIABLE_WORDS = 4  # of this many words or more, one may differ when the error comes again
RARE_WORDS = 6  # so long a message is more than the verdict of a test
REDACTED = "redacted"  # the word that stands for a secret, which the raw output does not have


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile alternatives, which are all matched against lower-case text."""
    return re.compile("|".join(patterns))


ABSENCE = _any_of(
    r"no such|not found|no module|no rule|does ?n.t exist|does not exist|no matching",
    r"(?:cannot|can.t|could ?n.t|could not|unable to) (?:find|locate|resolve|import|load)",
)
# What a failing test can say without being about the code under test.
ENVIRONMENT_ERROR = _any_of(
    r"no module|command not found|(?:cannot|can.t|could not|unable to) (?:find (?:module|package)|connect|open shared)",
    r"not permitted|permission denied|connection refused|already in use|no space left|too many open files",
    r"\b(?:eperm|eacces|econnrefused|eaddrinuse|enotfound|enospc)\b|is not (?:set|installed|running)|no such table",
    r"improperly ?configured|database is locked|environment variable|must be set",
)
ERROR_CUE = _any_of(
    r"error|\berr\b|err[_!]|fail|fatal|panic|exception|denied|refused|rejected|forbidden|abort|timed out|[×✘✖✗]",
    r"cannot|can.t|could ?n.t|could not|unable|invalid|illegal|unrecogni[sz]ed|unknown|unexpected|unsupported",
    r"not (?:allowed|permitted|supported|recogni[sz]ed|installed|defined|a )|undefined|missing",
    ABSENCE.pattern,
    ENVIRONMENT_ERROR.pattern,
)
# A line that announces itself as an error, which counts even where no exit code says so.
ANNOUNCEMENT = _any_of(
    r"^\W{0,4}(?:e\s+)?(?:[\w.]*(?:error|exception)|fatal|panic|err)(?:\W|_|$)|^[×✘✖✗]|^x fail",
    r"^\S{1,200}(?: line \d+)?:? (?:fatal )?(?:error|err!)\W",
    r"^[\w./()@+-]{1,200}(?::\w+)*: .*(?:" + ERROR_CUE.pattern + ")",
)
NOT_A_STATEMENT = _any_of(
    r"^(?:>\s*)?\d+(?:\s+\d+)?\s*[|│]|^[|│]|^[+-](?:\s\s|\t|\S)|^\d+[:\t]",  # source and diffs
    r"^[$>] |^[=_*#-]{3}",  # echoed commands and banners
    r":\d+: (?:in )?\w+$",  # where it happened
    r"^at |^file \"|^(?:raise|throw|return|except|catch|if|import|from|def|class|const|let|var)\b|[{;(,]$|^//|^[{\"]",
    r"^\W{0,4}(?:npm )?(?:warn|note|hint|help|tip|info|usage|debug|deprecat)",
    r"warning:|^traceback|^during handling|^the above",
    r"^[0-9a-f]{7,40} |^\[\S+ [0-9a-f]{7,40}\] |^\[…",  # commits, and the mark of a cut
    r"\S\t+\S[^\t]*\t+\S|\S {3,}\S.*\S {3,}\S",  # a row of a table
)
# It says that something failed, and not what.
SUMMARY = _any_of(
    r"exit(?:ed)? (?:with )?(?:code|status)|\(code \d|error \d+$|non-zero|for more info|complete log|see above",
    r"\b(?:\d+|some|no|many|more|previous) (?:\w+ )?(?:errors?|warnings?|problems?|issues?|failures?)\b",
    r"unhandled '?error|^execution failed for|failed to \w+ some\b",
    r"\b(?:re-?run|to see|run with)\b.*(?:stack ?trace|debug|verbose)|^\W*error\W+(?:help\b|https?://)",
    r"(?:build|compilation|command|script|task|process|job|hook|step|check)s? "
    r"(?:\S+ )?fail(?:ed|ure)\W*(?:$|in |with )",
)
TEST_VERDICT = _any_of(
    r"^\W{0,4}(?:fail(?:ed)?|not ok)(?:\)|:? .*(?:test|spec))|^error:? \S*test\S* \(|^[×✘✖✗] .*\d ?ms\)?$",
    r"assert|expect(?:ed)?\(|^expected\b|^received\b|panicked at|^error:\s+not equal",
)
TESTS_RAN = re.compile(
    r"(?<![:.\w])(?<!port )[1-9]\d* (?:tests? |examples?, \d+ )?(?:fail(?:ed|ing|ures?|s)?|pass(?:ed|ing)?)\b"
    r"|^ran [1-9]\d* tests?|^--- fail|^not ok"
    r"|tests run: [1-9]|^failed \S+::|^fail: |^\(fail\)|assertionerror",
    re.MULTILINE,
)

# What a CI log or a task runner puts before each line.
LOG_PREFIX = re.compile(r"^(?:[^\n]{0,200}?[\t ])?\ufeff?\d{4}-\d\d-\d\dT[\d:.]{8,20}Z ", re.MULTILINE)
TASK_PREFIX = re.compile(r"^(?:##\[\w+\]|\[(?!err|fatal|warn|info|debug)[a-z][\w:./-]{0,40}\] +)")
# The place in the code with which a compiler or a linter opens a message.
LOCATION = re.compile(r"(?:\w{1,10}: )?\S{1,200}\.\w{1,5}(?::\d+:\d+:|\(\d+,\d+\):) +(?=\w)")
LINT_RULE = re.compile(r"^([A-Z]{1,3}\d{3,4}) | [(\[]([a-z][\w/@-]{2,60})[)\]]$")  # before or after the message
NAME = re.compile(r"`[^`]*`|\b(?!\w*(?:Error|Exception)\b)\w*(?:[a-z][A-Z]|[a-z]_[a-z]|\w\.[A-Z])[\w.]*")
QUOTED = re.compile(r"'[^' ]+'|\"[^\" ]+\"")
CONSTANT = re.compile(r"\b(?:[A-Z]+_[A-Z_]+|[A-Za-z]{1,4}\d{3,4})\b")  # DATABASE_URL, TS2322
BOX = re.compile(r"^[│┃]\s+(?=error\b)", re.IGNORECASE)
SHELL_PREFIX = re.compile(r"^\(?(?:\S*/)?(?:ba|z|da|fi)?sh\)?:\s?(?:line )?(?:\d+:)?|^\(eval\):(?:\d+:)?")
PATH = re.compile(r"(?:[\w.@~+:%-]*/)+([\w.@+%-]*)")
FILE = re.compile(r"(?<![\w.])[\w-]+\.[a-z]{1,4}(?![\w.])")
SOURCE_PREFIX = re.compile(r"^\S*/\S*?:\s")  # the path of the program or file that a line is from
HASH_SUFFIX = re.compile(r"-(?=[a-f]*\d)[0-9a-f]{8,}\b[\w-]*")  # of a generated name
SUBJECT_END = re.compile(r" from |\. ")
STATUS = re.compile(r"\b(?:http|status|error)\W{1,3}([45]\d\d)\b")
WORD = re.compile(r"[^\W_]+")
STABLE_WORD = re.compile(r"\D+(?:\d{1,2})?|[a-z]{1,4}\d{3,4}")  # python3 and TS2322, but no count, time or hash
ASCII_WORD = re.compile(r"[a-z0-9]+")
COMMON_WORDS = frozenset(
    "a an and at by e err error errors exception fail failed failure fatal for from in is line occurred of on the "  # noqa: SIM905
    "this to was with".split()
)


@dataclass(frozen=True)
class ErrorLine:
    text: str
    words: frozenset[str]  # those that stay the same when the error comes again
    required: frozenset[str] = frozenset()  # those of them that say which error it is, such as a code

    @property
    def signature(self) -> int:
        """A digest of its words. Their order is left out, since shells differ in it."""
        return digest_of(" ".join(sorted(self.words)))

    @property
    def may_vary(self) -> bool:
        return len(self.words) >= VARIABLE_WORDS and self.words != self.required

    def is_in(self, words: Set[str]) -> bool:
        """Return whether a line with these words has this error, perhaps with one word changed."""
        missing = self.words - words - {REDACTED}
        return len(missing) <= self.may_vary and missing.isdisjoint(self.required)


def errors_to_learn(output: str, is_certain: bool, may_be_unworded: bool = True) -> list[ErrorLine]:
    """Return the errors that may become traps.

    `is_certain` means that the exit code said that the command failed. With `may_be_unworded`, a brief failure's
    first line is then its reason, however it is worded.
    """
    lines = visible_lines(output)
    if TESTS_RAN.search(output.lower()):
        chosen = _errors_beside_tests(lines)
    else:
        statements = list(filter(is_error_statement, lines))
        chosen = list(filter(_is_announced, statements))
        if not chosen and is_certain:  # weaker signs count only now
            chosen = statements or (_reasons_if_brief(lines)[:1] if may_be_unworded else [])
    by_signature = {error.signature: error for error in specific_errors(chosen)}
    return first_and_last(list(by_signature.values()), MAX_LINES)


def candidate_errors(output: str) -> list[ErrorLine]:
    """Return every line of a raw output that `errors_to_learn` might have chosen, redacted as evidence is."""
    lines = visible_lines(output)
    statements = list(filter(is_error_statement, lines))
    chosen = dict.fromkeys(statements + _reasons_if_brief(lines))
    return specific_errors(map(redact_and_strip, chosen))


def specific_errors(lines: Iterable[str]) -> list[ErrorLine]:
    """Parse lines, and keep the errors whose words are enough to tell them from others."""
    errors = map(parse_error_line, lines)
    return list(filter(_is_specific_error, errors))


def first_and_last(errors: list[ErrorLine], limit: int) -> list[ErrorLine]:
    """Return at most `limit` errors, from both ends of the list."""
    if len(errors) <= limit:
        return errors
    half = limit // 2
    return errors[:half] + errors[-half:]


def parse_error_line(line: str) -> ErrorLine:
    """Reduce a line to the words that recur with its error: no paths, counts, times, hashes or names from the code."""
    text = " ".join(line[:MAX_LINE_CHARS].split())
    location = LOCATION.match(text)
    message = text[location.end() :] if location else text
    rule = LINT_RULE.search(message) if location else None
    if rule:  # the same rule about another function is the same error
        rule_words = _stable_words(rule[1] or rule[2])
        statement, _, _ = NAME.sub(" ", QUOTED.sub(" ", message)).partition(": ")
        return ErrorLine(text, _stable_words(statement) | rule_words, required=rule_words)
    words = _stable_words(message)
    if location or ABSENCE.search(text.lower()):  # a mistake in the code, or something missing, is about that one name
        return ErrorLine(text, words, required=words)
    without_names = _stable_words(NAME.sub(" ", message))
    if len(without_names) >= MIN_PLAIN_WORDS:
        words = without_names
    required = _stable_words(" ".join(CONSTANT.findall(message))).union(STATUS.findall(message.lower()))
    return ErrorLine(text, words, words & required)


def _stable_words(message: str) -> frozenset[str]:
    message = SHELL_PREFIX.sub("", message.lower()).lstrip()
    message = SOURCE_PREFIX.sub("", message)
    message = _without_paths(message)
    words = []
    for word in WORD.findall(HASH_SUFFIX.sub("", message)):
        if STABLE_WORD.fullmatch(word) and word not in COMMON_WORDS:
            words.append(word)
    return frozenset(words[:MAX_WORDS] + STATUS.findall(message))


def _without_paths(message: str) -> str:
    """Remove paths and file names. If something is said to be missing, its name stays, and what follows that goes."""
    absence = ABSENCE.search(message)
    if not absence:
        return FILE.sub(" ", PATH.sub(" ", message))
    lead = message[: absence.end()]
    rest = message[absence.end() :]
    statement = lead + SUBJECT_END.split(rest)[0]
    statement = statement.replace("/'", "'").replace("/:", ":")  # a folder's trailing slash would hide its name
    return PATH.sub(r"\1", statement)


def is_error_statement(line: str) -> bool:
    """Return whether a line says what went wrong, as against quoting code or summing up."""
    lower = line[:MAX_LINE_CHARS].strip().lower()
    return bool(ERROR_CUE.search(lower) or LOCATION.match(lower)) and _could_be_a_reason(lower)


def _could_be_a_reason(lower: str) -> bool:
    return not (NOT_A_STATEMENT.search(lower) or SUMMARY.search(lower) or TEST_VERDICT.search(lower))


def _is_specific_error(error: ErrorLine) -> bool:
    if len(error.words) > 1:
        return True
    return any(len(word) >= SPECIFIC_WORD_CHARS for word in error.words)


def visible_lines(output: str) -> list[str]:
    """Return the lines as a terminal would have left them, without blank ones, logs' prefixes and JSON's syntax."""
    lines = []
    if "Z " in output:  # the pattern is slow, and a hook may be waiting
        output = LOG_PREFIX.sub("", output)
    for written in output.split("\n"):
        _, _, last_drawn = written.rstrip("\r").rpartition("\r")
        for line in filter(None, map(str.strip, _unwrap_json(last_drawn))):
            lines.append(TASK_PREFIX.sub("", BOX.sub("", line)))
    return lines


def _unwrap_json(line: str) -> list[str]:
    """Split a line that has a JSON object into the text around that and the texts in it."""
    start = line.find('{"')
    if start < 0:
        return [line]
    try:
        value, end = json.JSONDecoder().raw_decode(line, start)
    except (ValueError, RecursionError):
        return [line]
    texts = "\n".join(text for text in value.values() if isinstance(text, str))
    return [line[:start], *printable(texts).split("\n"), line[end:]]


def _is_announced(line: str) -> bool:
    lower = line[:MAX_LINE_CHARS].lower()
    return bool(ANNOUNCEMENT.search(lower) or LOCATION.match(lower))


def _errors_beside_tests(lines: list[str]) -> list[str]:
    """Return a test run's errors of the environment, its long ones, and those that come after the tests.

    An ordinary failing test is no trap, and tests log errors on purpose.
    """
    errors = []
    last_test_line = 0
    for number, line in enumerate(lines):
        lower = line.lower()
        if TESTS_RAN.search(lower):
            last_test_line = number
        is_rare = _is_announced(line) and len(parse_error_line(line).words) >= RARE_WORDS
        if is_rare or ENVIRONMENT_ERROR.search(lower):
            errors.append(line)
    for line in lines[last_test_line + 1 :]:
        if _is_announced(line) and "test" not in line.lower():
            errors.append(line)
    return list(filter(is_error_statement, errors))


def _reasons_if_brief(lines: list[str]) -> list[str]:
    """Return the lines of a brief output that could be the reason for its failure."""
    if len(lines) > BRIEF_LINES:
        return []
    reasons = []
    for line in lines:
        if _could_be_a_reason(line.lower()) and _is_specific_error(parse_error_line(line)):
            reasons.append(line)
    return reasons


def without_location(line: str) -> str:
    """Return an error's line from its message on. The next occasion is in another place."""
    location = LOCATION.match(line)
    return line[location.end() :] if location else line
