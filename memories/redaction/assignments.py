"""Finding the value that goes with a secret's name: in code, settings, records, markup, options and labels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memories.redaction.names import STORED_SECRET_PREFIX, Name, repeats_name, snake_case, threshold_for_name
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

# JOINED: Whether a name and a value make a secret, given the syntax between them.  `PASSWORD=x` is clearly an
# JOINED: assignment, so a plain word is removed. `password x` may be prose, so its value must look more like a
# JOINED: secret.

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
# In a shell line, a.b.c counts as a password. These are code that fetches one, even there.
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


@dataclass(frozen=True)
class Assignment:
    text: str
    name: Name
    link: re.Match[str]  # of `separators.SEPARATOR`
    value: Value

    def gives_secret(self, look: Rating) -> bool:
        if look < self._look_needed() or self._is_identifier() or self._is_kubernetes_name():
            return False
        if look <= Rating.WORDS and self._is_too_short_for_key():
            return False
        if self._is_shell_line():
            return not FETCHING.match(self.value.text)
        if repeats_name(self.name.text, self.value.text):
            return False
        return not self._is_code()

    def _look_needed(self) -> Rating:
        match self.link.lastgroup:
            case "assigned":
                return self._needed_when_assigned()
            case "element":
                return self._needed_in_element()
            case "pair":
                return self._needed_in_pair()
            case "call":
                return self._needed_in_call()
            case "fallback":
                return self._needed_of_fallback()
            case "comparison":  # `token == "if"` is usually a parser's code
                return Rating.MIXED if self.name.is_password else Rating.RANDOM
            case "cell":  # bars with no spaces are usually a regular expression
                return Rating.MIXED if " " in self.link[0] else Rating.RANDOM
            case "spaced":
                return self._needed_after_space()
            case "told":
                return self._needed_in_prose()
        return Rating.WORDS

    def _needed_when_assigned(self) -> Rating:
        if self._is_test_verdict() or self._is_grep_output() or self._is_object_name():
            return Rating.RANDOM
        if self.value.is_quoted:
            return self._needed_of_string()
        return self._needed_of_bare_word()

    def _needed_of_string(self) -> Rating:
        opening_quote = self.text[self.value.start - 1]
        if opening_quote == "`":
            is_command = self.link[0] == "=" and " " in self.value.text
            if is_command or self._is_variable_or_description():
                return Rating.MIXED
        if self.link["sign"] == "=":
            return Rating.MESSAGE
        return Rating.WORDS  # after a colon, a message is likely to be from a file of translations

    def _needed_of_bare_word(self) -> Rating:
        if self.link["next_line"]:
            is_password = self.name.is_password and not self._is_variable_or_description()
            return Rating.MIXED if is_password else Rating.RANDOM
        if self._is_shell_line() or self.name.before.endswith("${"):  # or Spring's ${NAME:default}
            return Rating.WORDS
        if self._is_variable_or_description():
            return Rating.RANDOM
        is_label = " " in self.name.text
        is_indented = self.name.before.endswith(("    ", "\t"))
        is_statement = is_indented and self.link[0] == " = "
        if is_label or is_statement or self._is_argument():
            return Rating.MIXED
        # A plain word is a secret in a line of settings, and the start of a message anywhere else.
        if self._is_whole_line() or self.link[0] == "=":
            return Rating.WORDS
        return Rating.MIXED

    def _needed_in_element(self) -> Rating:
        is_named_by_tag = self.link["sibling"] or self.link["tag"].endswith(self.name.text)
        if is_named_by_tag or NAMING_ATTRIBUTE.search(self.name.before):
            return Rating.WORDS
        return Rating.RANDOM  # it may be a link's text, or a generic type

    def _needed_in_pair(self) -> Rating:
        value = self.value.text
        if VARIABLE.fullmatch(value) and not value.isalpha():  # the next field in a list
            return Rating.RANDOM
        before_quote = self.name.before[:-1]
        if self.name.text.isupper() and before_quote.endswith("("):  # define("DB_PASSWORD", "…")
            return Rating.WORDS
        return Rating.MIXED

    def _needed_in_call(self) -> Rating:
        _, _, method_name = self.name.text.rpartition(".")
        method = snake_case(method_name)
        is_setter = method.startswith(("set_", "with_")) or method == "password"
        if not is_setter:
            return Rating.RANDOM
        return Rating.WORDS if self.name.is_password else Rating.MIXED

    def _needed_of_fallback(self) -> Rating:
        if self.name.text.isupper() or "." in self.name.text:
            return Rating.WORDS
        return Rating.MIXED  # it may be prose, as in: a token or "none"

    def _needed_after_space(self) -> Rating:
        is_option = self.name.text.startswith("-")
        if is_option:
            if self.name.is_password and not self._is_variable_or_description():
                return Rating.WORDS
            return Rating.MIXED
        if SETTER.search(self.name.before):
            return Rating.WORDS
        return self._needed_in_prose()

    def _needed_in_prose(self) -> Rating:
        if self.name.is_password and self.name.needed <= Rating.WORDS:
            return Rating.MIXED
        return Rating.RANDOM

    def _is_test_verdict(self) -> bool:
        if self.name.text == "PASS" and self.link["sign"] == ":":
            return True
        return self.name.text.lower() == "pass" and bool(TEST_OR_OPTION.match(self.value.text))

    def _is_grep_output(self) -> bool:
        """The name is a file's, as in `src/token:12:error`."""
        return self.link["sign"] == ":" and self.name.before.endswith("/")

    def _is_object_name(self) -> bool:
        if self.name.text not in OBJECT_FIELDS or self.value.is_quoted:
            return False
        return bool(OBJECT_NAME.fullmatch(self.value.text))

    def _is_kubernetes_name(self) -> bool:
        """Such a name may end in a hash, which would make it look generated."""
        if not KUBERNETES_NAME.fullmatch(self.value.text):
            return False
        words = snake_case(self.name.text)
        if words not in ("secret", "secrets"):
            return bool(STORED_SECRET_PREFIX.search(words.removesuffix("secret")))
        is_in_message = self.link.lastgroup == "spaced"  # as in: secret "db-login" not found
        return is_in_message == self.value.is_quoted

    def _is_identifier(self) -> bool:
        """Whether this is an image's digest, a UUID or hash under a vague name, or a commit beside its branch."""
        name = self.name
        if IMAGE_DIGEST.fullmatch(self.value.text):
            return not name.is_password
        if not IDENTIFIER.fullmatch(self.value.text) or name.text.isupper():
            return False
        is_branch = self.link.lastgroup == "spaced" and name.before.endswith("/")
        if is_branch:
            return True
        is_in_query = name.before.endswith(("?", "&"))
        if is_in_query or name.needed != Rating.RANDOM:
            return False
        last_word = name.text.lower().split()[-1]
        return last_word in ("key", "auth")

    def _is_too_short_for_key(self) -> bool:
        """People choose short passwords, but no service issues a short key or token."""
        is_short = len(self.value.text) < MIN_KEY_CHARS
        return is_short and not CHOSEN.search(self.name.text)

    def _is_shell_line(self) -> bool:
        if self.value.is_quoted or self.link[0] != "=":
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


MAX_NAME_CHARS = 80
CONTEXT_CHARS = 80
MAX_LABEL_CHARS = 14
VALUE_FIRST_CHARS = 300

# Matches lower-case text, from a word such as "token" to the end of the name that contains it.
# Common words with the same start ("passed", "author", "keyword") are excluded, for speed.
SECRET_NAME = re.compile(
    r"(?:pass(?!e[sd]|ing)|pw|psk|pepper|secret|salt|token|cred|auth(?!en|or(?!iz))|key(?!word))[a-z0-9_-]*+"
)
NAME_BEFORE = re.compile(r"(?<![\w.-])(?:(?<=\\)[nrt])?(?P<name>[\w.-]*+)\Z", re.ASCII)
FIRST_WORD_OF_LABEL = re.compile(r"\b[A-Za-z]{2,12} \Z")  # as in "API key"


def find_assigned(text: str, lower: str) -> Iterator[Span]:
    done = 0
    for word in SECRET_NAME.finditer(lower):
        if word.start() < done:
            continue
        name = _name_ending_at(text, word.end())
        if not name:
            continue
        value = _secret_after(text, name) or _secret_before(text, name)
        if value:
            span = whole_span(text, value)
            done = span.end
            yield span


def _name_ending_at(text: str, end: int) -> Name | None:
    """The whole name, if it may be a secret's."""
    earliest = max(end - MAX_NAME_CHARS, 0)
    found = NAME_BEFORE.search(text, earliest, end)
    if not found:
        return None
    start = found.start("name")
    if found["name"].lower() in ("key", "token"):
        start = _start_of_label(text, start)
    name = text[start:end]
    needed = threshold_for_name(name)
    if needed is None:
        return None
    before = line_before(text, start, CONTEXT_CHARS)
    return Name(name, start, before, needed)


def _start_of_label(text: str, last_word_start: int) -> int:
    earliest = max(last_word_start - MAX_LABEL_CHARS, 0)
    first_word = FIRST_WORD_OF_LABEL.search(text, earliest, last_word_start)
    if first_word:
        return first_word.start()
    return last_word_start


def _secret_after(text: str, name: Name) -> Value | None:
    link = SEPARATOR.match(text, name.end)
    if not link:
        return None
    wrapper = WRAPPER.match(text, link.end())
    value = _linked_value(text, link, wrapper)
    if not value:
        return None
    needed = name.needed
    if wrapper and not wrapper["conversion"]:  # the string may only be the key that a call looks up
        needed = Rating.RANDOM
    look = rate_value(value.text)
    if look < needed:
        return None
    assignment = Assignment(text, name, link, value)
    if assignment.gives_secret(look):
        return value
    return None


def _linked_value(text: str, link: re.Match[str], wrapper: re.Match[str] | None) -> Value | None:
    if link["element"]:
        content = link["content"].rstrip()
        return Value(content, link.end(), is_quoted=True)
    if wrapper:
        return value_at(text, wrapper.end())
    return value_at(text, link.end())


def _secret_before(text: str, name: Name) -> Value | None:
    """As in {"value": "…", "name": "DB_PASSWORD"}."""
    if not name.before.endswith('"'):
        return None
    earliest = max(name.start - VALUE_FIRST_CHARS, 0)
    link = VALUE_FIRST.search(text, earliest, name.start)
    if not link:
        return None
    value = value_at(text, link.end())
    needed = max(name.needed, Rating.MIXED)
    if value and rate_value(value.text) >= needed:
        return value
    return None
