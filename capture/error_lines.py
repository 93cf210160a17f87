"""Which lines of a command's output state an error, and what stays the same when that error comes again.

Nothing here knows a particular tool. It goes by how programs in general word their errors.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from memories.text import clean, printable

MAX_LINE_CHARS = 400
MAX_WORDS = 16
MAX_LINES = 8  # of one output, from both ends
BRIEF_LINES = 12  # a failure with no more than this starts with its reason, however it is worded


def _any_of(*patterns: str) -> re.Pattern[str]:
    """For lower-case text."""
    return re.compile("|".join(patterns))


ABSENCE = _any_of(
    r"no such|not found|no module|no rule|does ?n.t exist|does not exist|no matching",
    r"(?:cannot|can.t|could ?n.t|could not|unable to) (?:find|locate|resolve|import|load)",
)
# What a failing test can say without being about the code under test.
SURROUNDINGS = _any_of(
    r"no module|command not found|(?:cannot|can.t|could not|unable to) (?:find (?:module|package)|connect|open shared)",
    r"not permitted|permission denied|connection refused|already in use|no space left|too many open files",
    r"\b(?:eperm|eacces|econnrefused|eaddrinuse|enotfound|enospc)\b|is not (?:set|installed|running)|no such table",
    r"improperly ?configured|database is locked|environment variable|must be set",
)
CUE = _any_of(
    r"error|\berr\b|err[_!]|fail|fatal|panic|exception|denied|refused|rejected|forbidden|abort|timed out|[×✘✖✗]",
    r"cannot|can.t|could ?n.t|could not|unable|invalid|illegal|unrecogni[sz]ed|unknown|unexpected|unsupported",
    r"not (?:allowed|permitted|supported|recogni[sz]ed|installed|defined|a )|undefined|missing",
    ABSENCE.pattern,
    SURROUNDINGS.pattern,
)
# A line that announces itself as an error, which counts even where no exit code says so.
ANNOUNCEMENT = _any_of(
    r"^\W{0,4}(?:e\s+)?(?:[\w.]*(?:error|exception)|fatal|panic|err)(?:\W|_|$)|^[×✘✖✗]|^x fail",
    r"^\S{1,200}(?: line \d+)?:? (?:fatal )?(?:error|err!)\W",
    r"^[\w./()@+-]{1,200}(?::\w+)*: .*(?:" + CUE.pattern + ")",
)
NOT_A_STATEMENT = _any_of(
    r"^(?:>\s*)?\d+(?:\s+\d+)?\s*[|│]|^[|│]|^[+-](?:\s\s|\t|\S)|^\d+[:\t]",  # source and diffs
    r"^[$>] |^[=_*#-]{3}",  # echoed commands and banners
    r":\d+: (?:in )?\w+$",  # where it happened
    r"^at |^file \"|^(?:raise|throw|return|except|catch|if|import|from|def|class|const|let|var)\b|[{;(,]$|^//|^[{\"]",
    r"^\W{0,4}(?:npm )?(?:warn|note|hint|help|tip|info|usage|debug|deprecat)",
    r"warning:|^traceback|^during handling|^the above",
    r"^[0-9a-f]{7,40} |^\[\S+ [0-9a-f]{7,40}\] |^\[…",  # commits, and the mark of a cut
)
# It says that something failed, and not what.
SUMMARY = _any_of(
    r"exit(?:ed)? (?:with )?(?:code|status)|\(code \d|error \d+$|non-zero|for more info|complete log|see above",
    r"\b(?:\d+|some|no|previous) (?:\w+ )?(?:errors?|warnings?|problems?|issues?|failures?)\b",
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

JSON_LINE = re.compile(r'^\{".*\}$', re.MULTILINE)
BOX = re.compile(r"^[│┃]\s+(?=error\b)", re.IGNORECASE)
SHELL_PREFIX = re.compile(r"^\(?(?:\S*/)?(?:ba|z|da|fi)?sh\)?:\s?(?:line )?(?:\d+:)?|^\(eval\):(?:\d+:)?")
PATH = re.compile(r"(?:[\w.@~+:%-]*/)+([\w.@+%-]*)")
FILE = re.compile(r"(?<![\w.])[\w-]+\.[a-z]{1,4}(?![\w.])")
SPEAKER = re.compile(r"^\S*/\S*?:\s")  # the path of the program or file that a line is from
HASH_SUFFIX = re.compile(r"-(?=[a-f]*\d)[0-9a-f]{8,}\b[\w-]*")  # of a generated name
SUBJECT_END = re.compile(r" from |\. ")
STATUS = re.compile(r"\b(?:http|status|error)\W{1,3}([45]\d\d)\b")
WORD = re.compile(r"[^\W_]+")
STEADY_WORD = re.compile(r"\D+(?:\d{1,2})?|[a-z]{1,4}\d{3,4}")  # python3 and TS2322, but no count, time or hash
ASCII_WORD = re.compile(r"[a-z0-9]+")
COMMON_WORDS = frozenset(
    "a an and at by e err error errors exception fail failed failure fatal for from in is line occurred of on the to "  # noqa: SIM905
    "was with".split()
)


@dataclass(frozen=True)
class ErrorLine:
    text: str
    words: frozenset[str]

    @property
    def signature(self) -> int:
        """The order of the words is left out, since shells differ in it."""
        digest = hashlib.sha256(" ".join(sorted(self.words)).encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    @property
    def anchors(self) -> list[str]:
        """Its words as the hook splits them, the longest first."""
        pieces = {piece for word in self.words for piece in ASCII_WORD.findall(word)}
        if len(pieces) == 1:  # which any output may have; "error" beside it is rarer
            pieces |= COMMON_WORDS
        written = pieces.intersection(ASCII_WORD.findall(self.text.lower()))
        return sorted(written - {"redacted"}, key=lambda word: (-len(word), word))


def parse(line: str) -> ErrorLine:
    text = " ".join(line[:MAX_LINE_CHARS].split())
    lower = SPEAKER.sub("", SHELL_PREFIX.sub("", text.lower()).lstrip())
    if absence := ABSENCE.search(lower):  # then the name is the point, though not who missed it
        subject = SUBJECT_END.split(lower[absence.end() :])[0]
        lower = PATH.sub(r"\1", (lower[: absence.end()] + subject).replace("/'", "'").replace("/:", ":"))
    else:
        lower = FILE.sub(" ", PATH.sub(" ", lower))
    written = WORD.findall(HASH_SUFFIX.sub("", lower))
    words = [word for word in written if STEADY_WORD.fullmatch(word) and word not in COMMON_WORDS]
    return ErrorLine(text, frozenset([*words[:MAX_WORDS], *STATUS.findall(lower)]))


def is_statement(line: str) -> bool:
    """Whether a line says what went wrong, as against quoting code or summing up."""
    lower = line[:MAX_LINE_CHARS].strip().lower()
    return bool(CUE.search(lower)) and _could_tell(lower)


def _could_tell(lower: str) -> bool:
    return not (NOT_A_STATEMENT.search(lower) or SUMMARY.search(lower) or TEST_VERDICT.search(lower))


def of_failure(output: str, is_certain: bool) -> list[ErrorLine]:
    """The errors to learn from an output. It is certain where the exit code said that the command failed."""
    lines = _lines(output)
    if TESTS_RAN.search(output.lower()):
        chosen = _beyond_the_tests(lines)
    else:
        statements = [line for line in lines if is_statement(line)]
        chosen = [line for line in statements if _is_announced(line)]
        if is_certain:
            chosen = chosen or statements or _opening(lines)[:1]
    found = list({error.signature: error for error in map(parse, chosen) if is_specific(error)}.values())
    half = MAX_LINES // 2
    return found if len(found) <= MAX_LINES else found[:half] + found[-half:]


def possible(output: str) -> list[ErrorLine]:
    """Every line that `of_failure` might have learned. This is for raw output, so they are redacted as those were."""
    lines = _lines(output)
    chosen = dict.fromkeys([*(line for line in lines if is_statement(line)), *_opening(lines)])
    return [error for line in chosen if is_specific(error := parse(clean(line)))]


def is_specific(error: ErrorLine) -> bool:
    return len(error.words) > 1 or any(len(word) > 7 for word in error.words)


def _lines(output: str) -> list[str]:
    lines = (line.rstrip("\r").rpartition("\r")[2].strip() for line in unwrapped(output).split("\n"))
    return [BOX.sub("", line) for line in lines if line]


def unwrapped(output: str) -> str:
    """Where a line is a JSON object, as in a structured log, the texts in it are what the program said."""
    return JSON_LINE.sub(_texts_in, output) if '{"' in output else output


def _texts_in(line: re.Match[str]) -> str:
    try:
        values = json.loads(line[0]).values()
    except (ValueError, RecursionError):
        return line[0]
    return printable("\n".join(value for value in values if isinstance(value, str)))


def _is_announced(line: str) -> bool:
    return bool(ANNOUNCEMENT.search(line[:MAX_LINE_CHARS].lower()))


def _beyond_the_tests(lines: list[str]) -> list[str]:
    """An ordinary failing test is no trap, and tests log errors on purpose. What follows them may be another matter."""
    last = max((place for place, line in enumerate(lines) if TESTS_RAN.search(line.lower())), default=0)
    outside = [line for line in lines if SURROUNDINGS.search(line.lower())]
    after = [line for line in lines[last + 1 :] if _is_announced(line) and "test" not in line.lower()]
    return [line for line in [*outside, *after] if is_statement(line)]


def _opening(lines: list[str]) -> list[str]:
    """The lines of a brief output that could be the reason for its failure."""
    if len(lines) > BRIEF_LINES:
        return []
    return [line for line in lines if _could_tell(line.lower()) and is_specific(parse(line))]
