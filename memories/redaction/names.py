"""Which names hold secrets, and how much like a secret the value of each must look."""

import re
from typing import NamedTuple

from memories.lib import caches
from memories.redaction.values import PIECE, Rating

CACHED_NAMES = 4096

# The quick first search of a lower-case text, from a word such as "token" to the end of the name that contains it.
# A new word in SECRET_WORDS must be found by this too. For speed, it skips "passed", "author" and "keyword".
SECRET_NAME = re.compile(
    r"(?:pass(?!e[sd]|ing)|pw|psk|pepper|secret|salt|token|cred|auth(?!en|or(?!iz))|key(?!word))[a-z0-9_-]*+"
)

# The other patterns read a name as its words in lower case, joined by underscores: dbPass is db_pass.
SECRET_WORDS = re.compile(
    r"""
      (?P<password> pass_?(?:word|wd|phrase|code) | (?:store|key|require|ssh|root|db|smtp|admin|user|src|dest)pass
                  | (?:root|bind)pw | masterauth | (?<![a-z])psk )
    | (?P<secret> secret )
    | (?P<short> (?<![a-z])(?:pass|pwd|pw) )
    | (?P<token> token )
    | (?P<key> (?:api|access|secret|private|signing|encryption|master|licen[sc]e|account|auth|app|client|service
                  |subscription|shared|admin|jwt|hmac|aes)_?key )
    | (?P<credentials> credentials? | (?<![a-z])creds )
    | (?P<vague> key | (?<![a-z])(?:authorization|auth|salt|pepper) )
    """,
    re.VERBOSE,
)
# What may follow the secret's word when the name is still that of the secret itself.
SECRET_SUFFIX = re.compile(
    r"""(?:_?(?:key|base|value|string|data|text|plain|raw|b_64|base_64|hex|confirm(?:ation)?
              |prod|production|staging|dev|test|live|local|old|new|\d+))*""",
    re.VERBOSE,
)
# Suffixes of settings that are only about a secret, such as TOKEN_ID. Their values stay even if they look generated.
PLAIN_SUFFIX = re.compile(
    r"""_(?:file|path|dir|url|uri|endpoint|host|name|id|uid|uuid|arn|ref|type|header|field|re|regex|pattern|prefix|version
          |hasher|validator|error|message|label|audience|issuer|address|fingerprint|sha|checksum|digest|chars|alphabet|domain|tenant|user|username)s?(?![a-z])""",
    re.VERBOSE,
)
# A name that starts like this is a question, a count or a function.
QUESTION_PREFIX = re.compile(
    r"(?:is|has|use|show|hide|allow|require|need|no|min|max|num|get|find|read|load|generate|check|on|handle)s?_"
)
# Before "pass" or "pw", these make it a password.
PASSWORD_PREFIX = re.compile(
    r"(?:db|database|sql|pg|postgres|redis|mongo|rabbitmq|smtp|mail|ftp|ssh|ldap|proxy|wifi|admin|root|user|auth|default)_\Z"
)
# Before "token", these make it a credential.
TOKEN_PREFIX = re.compile(
    r"(?:api|access|auth|refresh|bearer|bot|private|secret|service|admin|github|gh|npm|slack|vault)_?\Z"
)
# Before "secret", these make it the name of a stored secret.
STORED_SECRET_PREFIX = re.compile(r"(?:existing|tls|pull|cert|kubernetes|k_8_s)_\Z")
# Under these names, even a value that reads like a sentence is a secret.
PASSPHRASE = re.compile(r"(?:passphrase|secret_key|(?:jwt|session|cookie|app)_secret|(?:db|admin|root)_password)\Z")
# Before "key" or "token", these make it no secret at all.
NOT_SECRET = re.compile(
    r"""(?:cache|public|pub|publishable|site|host|idempotency|primary|foreign|sort|partition|row|object|s_3|dedupe?|lock
          |storage|query|item|group|page|next|continuation|gpg|hot|mon|tur)_?\Z""",
    re.VERBOSE,
)
LABEL = re.compile(r"[A-Za-z_ ./:-]{1,80}")


class Name(NamedTuple):
    text: str
    start: int
    before: str  # the text before it on its line
    threshold: Rating

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_password(self) -> bool:
        lower = self.text.lower()
        return "pass" in lower or "pw" in lower


@caches.memoize(CACHED_NAMES)
def threshold_for_name(name: str) -> Rating | None:
    """Return the lowest rating at which a value of this name is a secret, or None if it never is one."""
    thresholds = []
    for match in SECRET_WORDS.finditer(snake_case(name)):
        threshold = _threshold_for_word(match, name)
        if threshold is not None:
            thresholds.append(threshold)
    return min(thresholds, default=None)


def _threshold_for_word(match: re.Match[str], name: str) -> Rating | None:
    """Return the threshold that one secret word in a name sets, given the words around it."""
    words = match.string
    before = words[: match.start()]
    after = words[match.end() :]
    kind = match.lastgroup
    if kind in ("token", "vague") and NOT_SECRET.search(before):
        return None
    if not SECRET_SUFFIX.fullmatch(after):
        return _threshold_with_suffix(kind, after, name)
    if kind == "vague":
        return Rating.RANDOM
    if kind != "secret" and after.endswith("key"):  # TOKEN_KEY is often what a token is stored under
        return Rating.MIXED
    if QUESTION_PREFIX.match(before) or kind == "credentials":
        return Rating.MIXED
    if kind == "short":
        if PASSWORD_PREFIX.search(before):
            return Rating.WORDS
        return Rating.MIXED  # it may be a test's verdict, a compiler's pass or the shell's PWD
    if kind == "token":
        if TOKEN_PREFIX.search(before) or name.isupper():
            return Rating.WORDS
        return Rating.MIXED  # it may be a parser's token, or a language model's
    if kind == "secret" and STORED_SECRET_PREFIX.search(before):
        return Rating.RANDOM
    if PASSPHRASE.search(words):
        return Rating.MESSAGE
    return Rating.WORDS


def _threshold_with_suffix(kind: str | None, suffix: str, name: str) -> Rating | None:
    """Return the threshold for a name that goes on after its secret word, and so may be about something else."""
    if suffix == "s" and kind != "vague":  # a plural
        return Rating.RANDOM
    is_longer_word = not suffix.startswith("_")  # tokenizer, keyboard
    if is_longer_word or PLAIN_SUFFIX.search(suffix):
        return None
    # DB_PASSWORD_REPLICA is a secret and PASSWORD_POLICY is not. Only their values tell them apart.
    if kind in ("password", "key") and name.isupper():
        return Rating.MIXED
    return Rating.RANDOM


def repeats_name(name: str, value: str) -> bool:
    """Whether a value only repeats the name, as in ACCESS_TOKEN = "access_token"."""
    _, _, last_part = value.rpartition("/")  # it may have a namespace, as in auth/RESET_PASSWORD
    value_words = snake_case(last_part)
    if not LABEL.fullmatch(value) or not SECRET_WORDS.search(value_words):
        return False
    name_letters = snake_case(name).replace("_", "")
    value_letters = value_words.replace("_", "")
    return name_letters.endswith(value_letters)


def snake_case(name: str) -> str:
    """Return a name's words in lower case, joined by underscores: dbPass becomes db_pass."""
    return "_".join(PIECE.findall(name)).lower()
