"""What a name says about its value: how much like a secret the value must look to be taken for one."""

import re
from functools import lru_cache
from typing import NamedTuple

from memories.redaction.values import PIECE, Look

# These patterns read a name as its words in lower case, joined by underscores: dbPass is db_pass.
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
# What follows it in a setting that is only about a secret, and whose value may well look generated.
PLAIN_SUFFIX = re.compile(
    r"""_(?:file|path|dir|url|uri|endpoint|host|name|id|uid|uuid|arn|ref|type|header|field|re|regex|pattern|prefix|version
          |hasher|validator|error|message|label|audience|issuer|address|fingerprint|sha|checksum|digest|chars|alphabet|domain|tenant|user|username)s?(?![a-z])""",
    re.VERBOSE,
)
# A name that starts like this is a question, a count or a function.
ASKING = re.compile(
    r"(?:is|has|use|show|hide|allow|require|need|no|min|max|num|get|find|read|load|generate|check|on|handle)s?_"
)
# The word before: what makes a short or common word a credential, and what makes it something else.
ACCOUNT = re.compile(
    r"(?:db|database|sql|pg|postgres|redis|mongo|rabbitmq|smtp|mail|ftp|ssh|ldap|proxy|wifi|admin|root|user|auth|default)_\Z"
)
ISSUED = re.compile(
    r"(?:api|access|auth|refresh|bearer|bot|private|secret|service|admin|github|gh|npm|slack|vault)_?\Z"
)
STORED = re.compile(r"(?:existing|tls|pull|cert|kubernetes|k_8_s)_\Z")
# People set these to a sentence, and seldom name a message so.
PASSPHRASE = re.compile(r"(?:passphrase|secret_key|(?:jwt|session|cookie|app)_secret|(?:db|admin|root)_password)\Z")
NOT_SECRET = re.compile(
    r"""(?:cache|public|pub|publishable|site|host|idempotency|primary|foreign|sort|partition|row|object|s_3|dedupe?|lock
          |storage|query|item|group|page|next|continuation|gpg|hot|mon|tur)_?\Z""",
    re.VERBOSE,
)
LABEL = re.compile(r"[A-Za-z_ ./:-]{1,80}")


class Name(NamedTuple):
    text: str
    start: int
    before: str  # what leads up to it on its line
    needed: Look

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_password(self) -> bool:
        return "pass" in self.text.lower() or "pw" in self.text.lower()


def words_of(name: str) -> str:
    return "_".join(PIECE.findall(name)).lower()


@lru_cache(maxsize=4096)
def look_needed(name: str) -> Look | None:
    """The least that a value of this name must look like to be a secret, or None if it never is one."""
    words = words_of(name)
    looks = [_needed_after(found, name) for found in SECRET_WORDS.finditer(words)]
    return min((look for look in looks if look is not None), default=None)


def _needed_after(found: re.Match[str], name: str) -> Look | None:
    before, after = found.string[: found.start()], found.string[found.end() :]
    kind = found.lastgroup
    if kind in ("token", "vague") and NOT_SECRET.search(before):
        return None
    if not SECRET_SUFFIX.fullmatch(after):
        is_longer_word = not after.startswith("_")  # tokenizer, keyboard
        if is_longer_word or PLAIN_SUFFIX.search(after):
            return Look.RANDOM if after == "s" and kind != "vague" else None
        # DB_PASSWORD_REPLICA is a secret and PASSWORD_HASHER is not, which only their values can tell.
        return Look.MIXED if kind in ("password", "key") and name.isupper() else Look.RANDOM
    if kind == "vague":
        return Look.RANDOM
    if kind != "secret" and after.endswith("key"):  # TOKEN_KEY is often what a token is stored under
        return Look.MIXED
    if ASKING.match(before) or kind == "credentials":
        return Look.MIXED
    if kind == "short":  # or else a test's verdict, a compiler's pass or the shell's folder
        return Look.WORDS if ACCOUNT.search(before) else Look.MIXED
    if kind == "token":  # or else a parser's or a language model's
        return Look.WORDS if ISSUED.search(before) or name.isupper() else Look.MIXED
    if kind == "secret" and STORED.search(before):  # the name that it is kept under
        return Look.RANDOM
    return Look.MESSAGE if PASSPHRASE.search(found.string) else Look.WORDS


def is_echo(name: str, value: str) -> bool:
    """Whether a value only says the name again, as a label or a constant does."""
    said = words_of(value.rpartition("/")[2])  # an action's type may have a namespace
    if not LABEL.fullmatch(value) or not SECRET_WORDS.search(said):
        return False
    return words_of(name).replace("_", "").endswith(said.replace("_", ""))
