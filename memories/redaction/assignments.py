"""Finding the value that goes with a secret's name: in code, settings, records, markup, options and prose.

`names` judges the name and `separators` matches the syntax after it. `Assignment` then weighs the two with the value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memories.redaction.names import (
    SECRET_NAME,
    STORED_SECRET_PREFIX,
    Name,
    repeats_name,
    snake_case,
    threshold_for_name,
)
from memories.redaction.separators import SEPARATOR, VALUE_FIRST, WRAPPER
from memories.redaction.values import (
    ALPHANUMERIC,
    IDENTIFIER,
    Rating,
    Span,
    Value,
    is_random,
    line_before,
    rate_value,
    value_at,
    whole_span,
)

MIN_KEY_CHARS = 8

CODE = re.compile(
    r"""
      [<{\[(] | [!*&@]{0,2}[A-Za-z_][\w.:?!]*[(\[<{]  # a literal collection, a call, an index, a generic type
    | [!*&@]?[A-Za-z_]\w*(?:(?:[?!]?\.|->|::)[A-Za-z_]\w*)+[!?]?\Z  # an attribute
    | [!*&@]{1,2}[A-Za-z_]+\Z | [A-Za-z_]+[!?:]\Z
    """,
    re.VERBOSE,
)
SYMBOL_IN_WORD = re.compile(r"\w[#$%^@&!*+=]+\w")
# In a shell line, a.b.c counts as a password. These values are code that fetches a secret, even there.
FETCHING = re.compile(r"(?:os|process|self|this|settings|config|env|secrets|var)\.|[A-Za-z_.]+[(\[][A-Za-z_.]*\Z")
VARIABLE = re.compile(
    r"""
      _*[A-Za-z]+(?:_[A-Za-z]+)+\d? | _[a-z]+  # snake case
    | _?[A-Z]?[a-z]++(?:[A-Z][a-z]*+)++\d? | [A-Z]+  # camel case, or a constant
    | [a-z]*(?:password|token|secret|key)\d
    | .{1,5}
    """,
    re.VERBOSE,
)
# As in "pass --password interactively".
DESCRIPTION = re.compile(
    r"[a-z]{3,}(?:ly|ed|ing|tion|ment)|instead|without|before|unless|should|switch|parameter|options?"
)
NAMING_ATTRIBUTE = re.compile(r"""\b(?:name|key)=["'][\w:/]*\Z""", re.IGNORECASE)
# Names of secrets that a person chooses, rather than a service.
CHOSEN = re.compile("pass|pw|psk|secret", re.IGNORECASE)
TEST_OR_OPTION = re.compile("Test|test_|-")
# In Kubernetes and Docker, these fields hold the name of a stored secret.
OBJECT_FIELDS = ("secret", "--secret")
OBJECT_NAME = re.compile(r"[a-z0-9]+(?:[-/][a-z0-9]+)+")
KUBERNETES_NAME = re.compile(r"[a-z]{2,15}(?:[-.][a-z]{1,15})+(?:[-.][a-z0-9]{1,10}){0,2}")
IMAGE_DIGEST = re.compile(r"(?:[\w./:-]*@)?sha(?:256|512):[0-9a-f]{32,}")
# Before a name, these make the next word its value.
SETTER = re.compile(
    r"""
    \b(?: ENV | setenv | setx | define
        | set(?:[ ]-{1,2}[A-Za-z]+)+  # fish
        | (?:config|configure|secrets)[ ]set | CONFIG[ ]SET | git[ ]config(?:[ ]--\w+)?
    )[ ]+\S*\Z
    """,
    re.VERBOSE,
)
LINE_START = re.compile(r"[\s\d→|>*#+-]*(?:export )?[\"'`]?")
LINE_END = re.compile(r"[ \t]*(?:[\r\n]|\\n|\Z)|[ \t]+#")

MAX_NAME_CHARS = 80
CONTEXT_CHARS = 80
MAX_LABEL_CHARS = 14
VALUE_FIRST_CHARS = 300

NAME_BEFORE = re.compile(r"(?<![\w.-])(?:(?<=\\)[nrt])?(?P<name>[\w.-]*+)\Z", re.ASCII)
FIRST_WORD_OF_LABEL = re.compile(r"\b[A-Za-z]{2,12} \Z")  # as in "API key"


def find_assigned(text: str, lower: str) -> Iterator[Span]:
    """Yield each secret that stands beside its name. `lower` is the same text in lower case."""
    scanned_to = 0
    for word in SECRET_NAME.finditer(lower):
        if word.start() < scanned_to:
            continue
        name = _name_ending_at(text, word.end())
        if not name:
            continue
        value = _secret_after(text, name) or _secret_before(text, name)
        if value:
            span = whole_span(text, value)
            scanned_to = span.end
            yield span


def _name_ending_at(text: str, end: int) -> Name | None:
    """Return the whole name that ends here, or None if a name like it never holds a secret."""
    match = NAME_BEFORE.search(text, max(end - MAX_NAME_CHARS, 0), end)
    if not match:
        return None
    start = match.start("name")
    if match["name"].lower() in ("key", "token"):
        first_word = FIRST_WORD_OF_LABEL.search(text, max(start - MAX_LABEL_CHARS, 0), start)
        if first_word:
            start = first_word.start()
    name = text[start:end]
    threshold = threshold_for_name(name)
    if threshold is None:
        return None
    return Name(name, start, line_before(text, start, CONTEXT_CHARS), threshold)


def _secret_after(text: str, name: Name) -> Value | None:
    """Return the value that follows a name, if it is a secret."""
    separator = SEPARATOR.match(text, name.end)
    if not separator:
        return None
    wrapper = WRAPPER.match(text, separator.end())
    value: Value | None
    if separator["element"]:
        value = Value(separator["content"].rstrip(), separator.end(), is_quoted=True)
    else:
        value = value_at(text, (wrapper or separator).end())
    if not value:
        return None
    threshold = name.threshold
    if wrapper and not wrapper["conversion"]:  # the string may only be the key that a call looks up
        threshold = Rating.RANDOM
    rating = rate_value(value.text)
    if rating < threshold:
        return None
    assignment = Assignment(text, name, separator, value)
    if assignment.is_secret(rating):
        return value
    return None


def _secret_before(text: str, name: Name) -> Value | None:
    """Return a secret that comes before its name, as in {"value": "…", "name": "DB_PASSWORD"}."""
    if not name.before.endswith('"'):
        return None
    earliest = max(name.start - VALUE_FIRST_CHARS, 0)
    separator = VALUE_FIRST.search(text, earliest, name.start)
    if not separator:
        return None
    value = value_at(text, separator.end())
    threshold = max(name.threshold, Rating.MIXED)
    if value and rate_value(value.text) >= threshold:
        return value
    return None


@dataclass(frozen=True)
class Assignment:
    """A name, a value, and the syntax between them.

    `PASSWORD=x` is clearly an assignment, so a plain word is removed. `password x` may be prose, so its value must look
    more like a secret.
    """

    text: str
    name: Name
    separator: re.Match[str]  # a match of SEPARATOR, whose last group names the syntax
    value: Value

    def is_secret(self, rating: Rating) -> bool:
        if rating < self._threshold() or self._is_identifier() or self._is_kubernetes_name():
            return False
        if rating <= Rating.WORDS and self._is_too_short_for_key():
            return False
        if self._is_shell_line():
            return not FETCHING.match(self.value.text)
        if repeats_name(self.name.text, self.value.text):
            return False
        return not self._is_code()

    def _threshold(self) -> Rating:
        """Return the lowest rating at which a value is a secret in this syntax."""
        match self.separator.lastgroup:
            case "assigned":
                return self._threshold_when_assigned()
            case "element":
                return self._threshold_in_element()
            case "pair":
                return self._threshold_in_pair()
            case "call":
                return self._threshold_in_call()
            case "fallback":
                return self._threshold_of_fallback()
            case "comparison":  # `token == "if"` is usually a parser's code
                return Rating.MIXED if self.name.is_password else Rating.RANDOM
            case "cell":  # bars with no spaces are usually a regular expression
                return Rating.MIXED if " " in self.separator[0] else Rating.RANDOM
            case "spaced":
                return self._threshold_after_space()
            case "prose":
                return self._threshold_in_prose()
        return Rating.WORDS

    def _threshold_when_assigned(self) -> Rating:
        if self._is_test_verdict() or self._is_grep_output() or self._is_object_name():
            return Rating.RANDOM
        if self.value.is_quoted:
            return self._threshold_of_string()
        return self._threshold_of_bare_word()

    def _threshold_of_string(self) -> Rating:
        opening_quote = self.text[self.value.start - 1]
        if opening_quote == "`":
            is_command = self.separator[0] == "=" and " " in self.value.text
            if is_command or self._is_variable_or_description():
                return Rating.MIXED
        if self.separator["sign"] == "=":
            return Rating.MESSAGE
        return Rating.WORDS  # after a colon, a message is likely to be from a file of translations

    def _threshold_of_bare_word(self) -> Rating:
        if self.separator["next_line"]:
            is_password = self.name.is_password and not self._is_variable_or_description()
            return Rating.MIXED if is_password else Rating.RANDOM
        if self._is_shell_line() or self.name.before.endswith("${"):  # or Spring's ${NAME:default}
            return Rating.WORDS
        if self._is_variable_or_description():
            return Rating.RANDOM
        is_label = " " in self.name.text
        is_indented = self.name.before.endswith(("    ", "\t"))
        is_statement = is_indented and self.separator[0] == " = "
        if is_label or is_statement or self._is_argument():
            return Rating.MIXED
        # A plain word is a secret in a line of settings, and the start of a message anywhere else.
        if self._is_whole_line() or self.separator[0] == "=":
            return Rating.WORDS
        return Rating.MIXED

    def _threshold_in_element(self) -> Rating:
        is_named_by_tag = self.separator["sibling"] or self.separator["tag"].endswith(self.name.text)
        if is_named_by_tag or NAMING_ATTRIBUTE.search(self.name.before):
            return Rating.WORDS
        return Rating.RANDOM  # it may be a link's text, or a generic type

    def _threshold_in_pair(self) -> Rating:
        value = self.value.text
        if VARIABLE.fullmatch(value) and not value.isalpha():  # the next field in a list
            return Rating.RANDOM
        before_quote = self.name.before[:-1]
        if self.name.text.isupper() and before_quote.endswith("("):  # define("DB_PASSWORD", "…")
            return Rating.WORDS
        return Rating.MIXED

    def _threshold_in_call(self) -> Rating:
        _, _, method_name = self.name.text.rpartition(".")
        method = snake_case(method_name)
        is_setter = method.startswith(("set_", "with_")) or method == "password"
        if not is_setter:
            return Rating.RANDOM
        return Rating.WORDS if self.name.is_password else Rating.MIXED

    def _threshold_of_fallback(self) -> Rating:
        if self.name.text.isupper() or "." in self.name.text:
            return Rating.WORDS
        return Rating.MIXED  # it may be prose, as in: a token or "none"

    def _threshold_after_space(self) -> Rating:
        is_option = self.name.text.startswith("-")
        if is_option:
            if self.name.is_password and not self._is_variable_or_description():
                return Rating.WORDS
            return Rating.MIXED
        if SETTER.search(self.name.before):
            return Rating.WORDS
        return self._threshold_in_prose()

    def _threshold_in_prose(self) -> Rating:
        if self.name.is_password and self.name.threshold <= Rating.WORDS:
            return Rating.MIXED
        return Rating.RANDOM

    def _is_test_verdict(self) -> bool:
        if self.name.text == "PASS" and self.separator["sign"] == ":":
            return True
        return self.name.text.lower() == "pass" and bool(TEST_OR_OPTION.match(self.value.text))

    def _is_grep_output(self) -> bool:
        """Whether the name is a file's, as in `src/token:12:error`."""
        return self.separator["sign"] == ":" and self.name.before.endswith("/")

    def _is_object_name(self) -> bool:
        if self.name.text not in OBJECT_FIELDS or self.value.is_quoted:
            return False
        return bool(OBJECT_NAME.fullmatch(self.value.text))

    def _is_kubernetes_name(self) -> bool:
        """Whether the value only names a stored secret. Such a name may end in a hash, and so look generated."""
        if not KUBERNETES_NAME.fullmatch(self.value.text):
            return False
        words = snake_case(self.name.text)
        if words not in ("secret", "secrets"):
            return bool(STORED_SECRET_PREFIX.search(words.removesuffix("secret")))
        is_in_message = self.separator.lastgroup == "spaced"  # as in: secret "db-login" not found
        return is_in_message == self.value.is_quoted

    def _is_identifier(self) -> bool:
        """Whether this is an image's digest, a UUID or hash under a vague name, or a commit beside its branch."""
        name = self.name
        if IMAGE_DIGEST.fullmatch(self.value.text):
            return not name.is_password
        if not IDENTIFIER.fullmatch(self.value.text) or name.text.isupper():
            return False
        is_branch = self.separator.lastgroup == "spaced" and name.before.endswith("/")
        if is_branch:
            return True
        is_in_query = name.before.endswith(("?", "&"))
        if is_in_query or name.threshold != Rating.RANDOM:
            return False
        last_word = name.text.lower().split()[-1]
        return last_word in ("key", "auth")

    def _is_too_short_for_key(self) -> bool:
        """Whether the name is a key's or a token's, and the value is shorter than any that a service issues."""
        is_short = len(self.value.text) < MIN_KEY_CHARS
        return is_short and not CHOSEN.search(self.name.text)

    def _is_shell_line(self) -> bool:
        if self.value.is_quoted or self.separator[0] != "=":
            return False
        return self.name.text.isupper() and not self._is_argument()

    def _is_whole_line(self) -> bool:
        if not LINE_START.fullmatch(self.name.before):
            return False
        return bool(LINE_END.match(self.text, self.value.end))

    def _is_argument(self) -> bool:
        return self.text.startswith((",", ")"), self.value.end)

    def _is_variable_or_description(self) -> bool:
        value = self.value.text
        return bool(VARIABLE.fullmatch(value) or DESCRIPTION.fullmatch(value))

    def _is_code(self) -> bool:
        """Whether a bare value fetches the secret, and is not the secret itself."""
        value = self.value.text
        if self.value.is_quoted or not CODE.match(value):
            return False
        if SYMBOL_IN_WORD.search(value) and is_random(value):
            return False
        runs = ALPHANUMERIC.findall(value)
        return not any(map(is_random, runs))
