"""Reading a value out of a text, rating how much it looks like a secret, and replacing it."""

import re
import string
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

MARK = "[REDACTED]"
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

# How much of a bare value is read before it is judged, so that a long one is not scanned once for each name in it.
PEEK_CHARS = 200
REST_OF_BARE_VALUE = re.compile(r"[\w.~+/=%-]*+")
VALUE = re.compile(
    rf"""
    (?:[bBrRuULN@]|br|rb)?  # a string's prefix, as in b"…"
    (?: \\" (?P<escaped>[^"\\\n]*+) \\"  # JSON inside a JSON string
      | (?:\"\"\"|") (?P<double>(?:[^"\\\n]|\\.)*+) "
      | (?:'''|') (?P<single>[^'\n]*+) '
      | ` (?P<ticked>[^`\n]*+) `
    )
    | ["']? (?P<bare>[^\s"'`\\]{{1,{PEEK_CHARS}}}+)  # output that was cut short may leave a quote open
    """,
    re.VERBOSE,
)
# A bare value may hold any symbol, so it ends early only where something else plainly starts.
NEXT_FIELD = re.compile(
    r"""
      </ | &amp;
    | \)(?=\.[a-z_]{3,40}+\()  # the next call of a chain
    | &(?=[A-Za-z_][\w.\[\]-]{0,40}+=[\w.~%+/=&;:,\[\]-]*+\)?\Z)  # the rest of a query
    | [;,](?=[A-Za-z_][\w.-]{2,40}+=)  # the next field of a connection string or a list
    | ;(?=[A-Z][a-z]{3,12}\Z)  # or the first word of one, as in "User Id"
    """,
    re.VERBOSE,
)
CLOSING_PUNCTUATION = ",;:&|)}]."

PLACEHOLDER = re.compile(
    r"""
      \$[({] | \{\{ | \{% | \#\{ | <%  # the start of an expansion
    | \$(?:env:)?(?:[A-Z_][A-Z\d_]*+|[a-z\d]*+_[a-z\d_]*+|[A-Za-z_]++\d?)  # a variable,
      (?:\Z|[/.:@\[(]|->|-[a-z$]|\$[A-Z{])  # unless what follows makes it a password that starts with $
    | \$\d\Z | \$\$[A-Z_{(]+\Z
    | %[A-Za-z_]{2,}\d?% | %[sdvq]\Z | %\(\w+\) | [:@][a-z_]+\Z | @\w+@\Z | __\w+__\Z  # a slot in a template or a query
    | .{0,30}(?:\$\{|\{[\w.]*\}|\{\{)  # text around a slot
    | <[^<>]*>\Z | <[A-Za-z_ -]*\Z | \[[A-Za-z_ /-]*\]?\Z | \([a-z ]*\)?\Z  # <your key>, [PAD], (none)
    | [\W_]*\Z | [\w-]{0,12}(?:\*{3}|\.{3}|…|•|[xX]{4})[\w*•.-]{0,40}\Z  # a mask, or a value that was cut
    | (?i:(?:[a-z]+[_-])?(?:your|insert|replace|enter)(?:[_ -][a-z0-9]+|[a-z])+\Z|[a-z_-]+[_-]here\Z)
    | (?:ENC\[|(?:env|file):|vault:[a-z]|arn:|projects/)  # where a store keeps it
    """,
    re.VERBOSE,
)
ORDINARY = re.compile(
    r"""
      [\^~>=<!v]{0,2}\d+\.[\dx*]+(?:\.[\dx*]+)?(?:[-+ ,][\w .<>=|^-]*)?  # a version
    | (?:workspace|npm|github|link):.*  # or where a package is from
    | [-+~]?\d{1,3}(?:[,._/:]\d+)* | \d+(?:[,._/:]\d+)+  # a count, or a ratio such as 412/412
    | [-+~]?[\d.,]+(?:%|[numk]?s|[mhdkKMx]|[kKMG]i?B|px|r?em|sec|min|days?|-?(?:bits?|bytes?|chars?))  # a measure
    | \d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]*)? | \#[0-9a-fA-F]{6}  # a time, a colour
    | [a-z][a-z+]*://[^\s@]*  # a secret inside an address has rules of its own
    | (?:~|\.\.?|[A-Z]:)[/\\].* | /\.?(?:[a-z][a-z_.-]+|Users)(?:/.*|\d?)  # a path
    | [\w./@-]+\.(?:json|ya?ml|toml|txt|pem|key|crt|pub|p12|jks|env|md|html|py|[jt]sx?|go|rs|rb|sh)(?::[:\w]*)?
    | [A-Z]+\d?(?:_[A-Z]+\d{0,2})+  # a variable's name
    | [a-z_-]{2,20}=[\w.:-]{0,20}  # another field
    | --[a-z][a-z-]* | X-[A-Z][A-Za-z-]*  # an option, a header's name
    | [a-z_]+(?:\|[a-z_]+(?::[\w,]+)?)+  # rules for validation
    | [A-Za-z]+(?:<[\w, <>]+>|\[[A-Za-z, ]*\]|\([\d, ]*\))  # a type
    | [\w.|]*(?:Private|Public)Key[\w.|(]* | (?:string|boolean|number)\?  # Ed25519PrivateKey looks generated
    | [\[^](?=.*(?:\\[wdsx]|a-z|0-9\])).*  # a regular expression
    | \\(?:033|e|x1b)\[.* | AAAA[BCE][23][NV].*  # a terminal's colour, a public SSH key
    """,
    re.VERBOSE,
)
# Words that describe a secret, and stand where its value would.
DESCRIPTIVE_WORD = re.compile(
    r"""
      true | false | null | none | nil | undefined | yes | no | on | off | n/a | todo | tbd | ok | value | latest
    | (?:un)?set | empty | missing | present | (?:in)?valid | (?:in)?correct | wrong | unknown | error | hidden
    | strong | weak | mismatch | failure | unauthori[sz]ed | forbidden | unavailable
    | required | optional | (?:en|dis)abled | expired | revoked | redacted | masked | filtered | encrypted | hashed
    | same-origin | include | omit | read | write | inherit | auto | always | never | prompt | stdin | bearer | basic
    # Types
    | str(?:ing)? | text | (?:n?var)?char | bytes? | bytea | bool(?:ean)? | int(?:eger)? | number | object | any | uuid
    | [a-z]*(?:int|float|base|utf-?|sha-?|aes-?|rsa-?|[hre]s|x)(?:8|16|32|64|128|256|384|509|512|2048|4096)[a-z]*
    | argon2(?:i?d|i)? | [bs]crypt | pbkdf2\w* | md5 | sha1 | ed25519 | oauth2? | auth0
    # A form's label in other languages
    | passwort | kennwort | wachtwoord | senha | parola | salasana | heslo | adgangskode | passord | şifre
    | contraseña | lösenord | hasło | jelszó | mot[ ]de[ ]passe
    """,
    re.VERBOSE | re.IGNORECASE,
)
SENTENCE = re.compile(
    r"""
      [.?!:]\Z | [^\x00-\x7f]
    | \b(?:the|an|is|are|be|must|should|not|no|to|of|for|or|in|at|too|\w+n't|your?|please|enter|new|confirm|show|forgot
           |characters|failed|invalid|missing|required|pass(?:word|e)s?|token|key)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Words, numbers and short labels such as v2, joined as in a name.
SLUG = re.compile(
    r"""
      [a-z]{1,15} | [A-Z]{1,15} | (?=.*[A-Z])(?=.*[a-z])[A-Za-z]+ | \d{1,15}
    | (?:[a-z]+\.){2,}\w+  # a dotted path
    | [A-Za-z]+:?\*\*[:.,]?  # the last word of a bold heading
    | (?:(?>[a-z]\d+[a-z]?|[a-z]+\d?|\d+[a-z]{0,2}|[A-Z]{2,}\d+|[A-Z][A-Za-z]*)(?:[_./:=-]++|\Z)){2,}
    """,
    re.VERBOSE,
)
ALPHANUMERIC = re.compile(r"[A-Za-z0-9]+")
# A word, a run of capitals or a number: generated text changes between these far more often than a name does.
PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
SYLLABLES = re.compile(r"[A-Z]?(?:[^\W\dA-Z_aeiouy]{0,3}+[aeiouy]++)++[a-z]{0,3}")
ONE_CASE = re.compile(r"[a-z0-9]{16,}|[A-Z0-9]{16,}")
HEXADECIMAL = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]{16,}", re.IGNORECASE)
# A UUID or a commit. Some keys look the same, so these are kept only under a vague name or beside a branch.
IDENTIFIER = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40}", re.IGNORECASE)

MIN_RANDOM_CHARS = 12
MIN_RANDOM_CHANGES = 3
MAX_WORDS_IN_RANDOM = 1
MIN_MIXED_CHARS = 6
MIN_WORD_CHARS = 4
UNCLOSED_MARK = MARK.removesuffix("]")  # a bare value is read without its closing bracket


class Span(NamedTuple):
    start: int
    end: int


class Value(NamedTuple):
    text: str
    start: int
    is_quoted: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Rating(IntEnum):
    """How much a value looks like a secret, whatever it is called. Each level is more like one than the one before."""

    HARMLESS = 0  # a placeholder, a reference, a type, a path or a measure
    MESSAGE = 1  # Enter your password
    WORDS = 2  # swordfish, tls-cert-2024, 123456
    MIXED = 3  # hunter2, P@ssword!
    RANDOM = 4  # what a generator makes


def value_at(text: str, position: int) -> Value | None:
    """Return the string or bare word that starts here, without its quotes or the punctuation after it."""
    match = VALUE.match(text, position)
    if not match or not match.lastgroup:
        return None
    quoting = match.lastgroup
    start = match.start(quoting)
    if quoting != "bare":
        return Value(match[quoting], start, is_quoted=True)
    field = NEXT_FIELD.split(match["bare"], maxsplit=1)[0]
    if len(field) < PEEK_CHARS:
        field = field.rstrip(CLOSING_PUNCTUATION)
    return Value(field, start, is_quoted=False)


def whole_span(text: str, value: Value) -> Span:
    """Return where a value lies, including the rest of a long one, which `value_at` did not read."""
    if len(value.text) == PEEK_CHARS:
        rest = REST_OF_BARE_VALUE.match(text, value.end)
        if rest:
            return Span(value.start, rest.end())
    return Span(value.start, value.end)


def rate_value(value: str) -> Rating:
    value = value[:PEEK_CHARS].strip()
    if UNCLOSED_MARK in value and not is_random(value):
        return Rating.HARMLESS
    if PLACEHOLDER.match(value) or ORDINARY.fullmatch(value) or DESCRIPTIVE_WORD.fullmatch(value):
        return Rating.HARMLESS
    if " " in value:
        return _rate_phrase(value)
    if not ALPHANUMERIC.search(value):  # a label in another script
        return Rating.MESSAGE
    if not value.isascii():
        return Rating.WORDS
    if is_random(value):
        return Rating.RANDOM
    if len(value) < MIN_MIXED_CHARS or SLUG.fullmatch(value):
        return Rating.WORDS
    return Rating.MIXED


def _rate_phrase(phrase: str) -> Rating:
    words = phrase.split()
    if any(map(is_random, words)):
        return Rating.MIXED
    is_label = phrase[0].isupper() and any(map(DESCRIPTIVE_WORD.fullmatch, words))
    if is_label or SENTENCE.search(phrase):
        return Rating.MESSAGE
    return Rating.WORDS


def is_random(value: str) -> bool:
    """Whether a value keeps changing between digits, capitals and small letters, and is not mostly words."""
    if len(value) < MIN_RANDOM_CHARS:
        return False
    if HEXADECIMAL.fullmatch(value):
        return True
    pieces = PIECE.findall(value)
    runs = ALPHANUMERIC.findall(value)
    changes = len(pieces) - len(runs)
    if ONE_CASE.fullmatch(value) and changes > 1:  # with no capitals, chance makes many syllables
        return True
    if changes < MIN_RANDOM_CHANGES:
        return False
    words = [run for run in runs if _is_word(run)]
    if len(words) > MAX_WORDS_IN_RANDOM:  # a name that ends in a hash
        return False
    letters_in_words = sum(len(piece) for piece in pieces if _is_word(piece))
    if any(piece.isdigit() for piece in pieces):
        return letters_in_words < len(value) / 2
    # With no digits it may be a camelCase name, so the test is stricter.
    changes_often = changes >= len(value) / 4
    return changes_often and letters_in_words < len(value) / 3


def _is_word(letters: str) -> bool:
    return len(letters) >= MIN_WORD_CHARS and bool(SYLLABLES.fullmatch(letters))


def replace_with_marks(text: str, secrets: Iterable[Span]) -> str:
    """Return the text with MARK in place of each secret, or of each run of secrets that overlap."""
    pieces: list[str] = []
    copied_to = 0
    for start, end in sorted(secrets):
        if start >= copied_to:
            pieces += [text[copied_to:start], MARK]
        copied_to = max(copied_to, end)
    pieces.append(text[copied_to:])
    return "".join(pieces)


def line_before(text: str, position: int, limit: int) -> str:
    """Return at most `limit` characters that come before `position` on its line."""
    earliest = max(position - limit, 0)
    _, _, line = text[earliest:position].rpartition("\n")
    return line


def lower_same_length(text: str) -> str:
    """Return the text in lower case with every position unchanged. Searching that is much quicker than IGNORECASE."""
    lower = text.lower()
    if len(lower) != len(text):  # a few letters grow when lowered
        return text.translate(ASCII_LOWER)
    return lower
