"""Whether a name and a value make a secret. The looser their tie, the more the value must look like one."""

import re
from dataclasses import dataclass

from memories.redaction.names import Name, is_echo, words_of
from memories.redaction.spans import Value
from memories.redaction.values import ALPHANUMERIC, IDENTIFIER, Look, is_random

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
# In a shell line, a.b.c is a password, but these are still code.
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
CHOSEN = re.compile("pass|pw|psk|secret", re.IGNORECASE)
TEST_OR_OPTION = re.compile("Test|test_|-")
# What Kubernetes and Docker call a secret.
OBJECT_FIELDS = ("secret", "--secret")
OBJECT_NAME = re.compile(r"[a-z0-9]+(?:[-/][a-z0-9]+)+")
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
    link: re.Match[str]  # of `links.LINK`
    value: Value

    def gives_secret(self, look: Look) -> bool:
        if look < self._look_needed() or self._is_identifier():
            return False
        if look <= Look.WORDS and self._is_too_short_for_key():
            return False
        if self._is_shell_line():
            return not FETCHING.match(self.value.text)
        return not (is_echo(self.name.text, self.value.text) or self._is_code())

    def _look_needed(self) -> Look:
        name = self.name
        match self.link.lastgroup:
            case "assigned" if self._is_about_something_else():
                return Look.RANDOM
            case "assigned" if self.value.is_quoted:
                return self._needed_of_string()
            case "assigned":
                return self._needed_of_bare_word()
            case "element":  # or else a link's text, or a generic type
                is_named = self.link["sibling"] or self.link["tag"].endswith(name.text)
                return Look.WORDS if is_named or NAMING_ATTRIBUTE.search(name.before) else Look.RANDOM
            case "pair":
                return self._needed_in_pair()
            case "call":
                return self._needed_in_call()
            case "fallback":  # or else a choice, in prose
                return Look.WORDS if name.text.isupper() or "." in name.text else Look.MIXED
            case "comparison":  # or else a parser at work
                return Look.MIXED if name.is_password else Look.RANDOM
            case "cell":  # with no spaces, more often the branches of a regular expression
                return Look.MIXED if " " in self.link[0] else Look.RANDOM
            case "spaced" if name.text.startswith("-"):
                return Look.WORDS if name.is_password and not self._is_variable_or_description() else Look.MIXED
            case "spaced" if SETTER.search(name.before):
                return Look.WORDS
            case "spaced" | "told":
                return Look.MIXED if name.is_password and name.needed <= Look.WORDS else Look.RANDOM
        return Look.WORDS

    def _needed_of_string(self) -> Look:
        is_inline_code = self.text[self.value.start - 1] == "`"
        is_command = is_inline_code and self.link[0] == "=" and " " in self.value.text
        if is_command or (is_inline_code and self._is_variable_or_description()):
            return Look.MIXED
        return Look.MESSAGE if self.link["sign"] == "=" else Look.WORDS  # a file of translations has colons

    def _needed_of_bare_word(self) -> Look:
        if self.link["next_line"]:
            return Look.RANDOM
        if self._is_shell_line() or self.name.before.endswith("${"):  # or Spring's ${NAME:default}
            return Look.WORDS
        if self._is_variable_or_description():
            return Look.RANDOM
        is_label = " " in self.name.text
        is_statement = self.link[0] == " = " and self.name.before.endswith(("    ", "\t"))  # indented, as code is
        if is_label or is_statement or self._is_argument():
            return Look.MIXED
        # A plain word is a secret in a line of settings, and the start of a message anywhere else.
        is_own_line = LINE_START.fullmatch(self.name.before) and LINE_END.match(self.text, self.value.end)
        return Look.WORDS if is_own_line or self.link[0] == "=" else Look.MIXED

    def _needed_in_pair(self) -> Look:
        if VARIABLE.fullmatch(self.value.text) and not self.value.text.isalpha():  # the next field in a list
            return Look.RANDOM
        is_setting = self.name.text.isupper() and self.name.before[:-1].endswith("(")
        return Look.WORDS if is_setting else Look.MIXED

    def _needed_in_call(self) -> Look:
        method = words_of(self.name.text.rpartition(".")[2])
        if method.startswith(("set_", "with_")) or method == "password":
            return Look.WORDS if self.name.is_password else Look.MIXED
        return Look.RANDOM

    def _is_about_something_else(self) -> bool:
        name, value = self.name.text, self.value.text
        has_colon = self.link["sign"] == ":"
        is_verdict = (name == "PASS" and has_colon) or (name.lower() == "pass" and TEST_OR_OPTION.match(value))
        is_file = has_colon and self.name.before.endswith("/")  # as grep names it
        is_object = name in OBJECT_FIELDS and not self.value.is_quoted and OBJECT_NAME.fullmatch(value)
        return bool(is_verdict or is_file or is_object)

    def _is_identifier(self) -> bool:
        """Whether this is an id under a vague name, or a commit beside its branch."""
        if not IDENTIFIER.fullmatch(self.value.text) or self.name.text.isupper():
            return False
        is_branch = self.link.lastgroup == "spaced" and self.name.before.endswith("/")
        is_in_query = self.name.before.endswith(("?", "&"))
        is_vague = self.name.needed == Look.RANDOM and self.name.text.lower().split()[-1] in ("key", "auth")
        return is_branch or (is_vague and not is_in_query)

    def _is_too_short_for_key(self) -> bool:
        """People choose short passwords, but no service issues a short word."""
        return len(self.value.text) < MIN_KEY_CHARS and not CHOSEN.search(self.name.text)

    def _is_shell_line(self) -> bool:
        return self.link[0] == "=" and self.name.text.isupper() and not (self.value.is_quoted or self._is_argument())

    def _is_argument(self) -> bool:
        return self.text.startswith((",", ")"), self.value.end)

    def _is_variable_or_description(self) -> bool:
        return bool(VARIABLE.fullmatch(self.value.text) or DESCRIPTION.fullmatch(self.value.text))

    def _is_code(self) -> bool:
        """Whether a bare value fetches the secret, and is not the secret itself."""
        if self.value.is_quoted or not CODE.match(self.value.text):
            return False
        if SYMBOL_IN_WORD.search(self.value.text) and is_random(self.value.text):
            return False
        return not any(map(is_random, ALPHANUMERIC.findall(self.value.text)))
