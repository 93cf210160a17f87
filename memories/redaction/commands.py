"""Passwords after a command-line option such as -p, whose meaning depends on the tool."""

import re
from collections.abc import Iterator

from memories.redaction.spans import Span, Value, value_at, whole_span
from memories.redaction.values import Rating, rate_value

COMMAND_CHARS = 300

# For each option, the tools that take a password with it.
PASSWORD_OPTIONS = {
    "-p": (
        r"(?:docker|podman|registry|az|oc|cf) login|mongo\w*|cqlsh|twine|7z[az]?|(?:un)?rar"
        r"|useradd|usermod|\w+-keychain|sshpass(?= *\Z)"  # a later -p is the port for ssh
    ),
    "-P": r"sqlcmd|bcp|[io]sql|(?:un)?zip|mosquitto_[ps]ub|ipmitool|ssh-keygen",
    "-a": r"(?:redis|valkey|keydb)-(?:cli|benchmark)",
    "-b": r"gh secret set",
    "-c": r"snmp(?:bulk)?(?:walk|get|set)",
    "-t": r"doctl",
    "-k": r"openssl",
    "-w": r"ldap[a-z]+|add-(?:generic|internet)-password",
    "-N": r"ssh-keygen",
    "-s": r"slappasswd",
    "--body": r"gh secret set",
    "--value": r"secret set|SecureString",
    "--secret-string": r"secretsmanager",
}
TAKES_PASSWORD = {
    option: re.compile(rf"(?<![\w-])(?:{tools})(?![\w/.-])") for option, tools in PASSWORD_OPTIONS.items()
}
# These tools take a password only with no space after -p. What follows a space is the database's name.
TAKES_JOINED_PASSWORD = re.compile(r"\b(?:mysql\w*|mariadb[\w-]*) ")
# For any other tool, -p beside a user is likely a password, though it may be a port.
NAMES_USER = re.compile(r" (?:-[uU]|--user(?:name)?)[ =]\S")

# Tools and options that take a user and a password in one value, as in `curl -u user:password`.
USER_TOOLS = r"curl|https?|xh|lftp|wget|etcdctl|smb\w+|rpcclient|net"
TAKES_USER_AND_PASSWORD = re.compile(rf"\b(?:{USER_TOOLS}) ")
USER_OPTIONS = {"-u", "-U", "-a", "--user", "--proxy-user", "--auth"}
USER = re.compile(r"[\w.@\\/${}-]{0,100}+[:%,](?!//|\Z)")
EXAMPLE_PASSWORDS = ("pass", "password")

OPTION = re.compile(
    r"""
    [ ](?P<option>
        -[pPuU]  # only these may be joined to their value
      | (?:-[abcktwNs]|--(?:body|value|secret-string|user|proxy-user|auth))(?=[ ='"])
    )
    (?P<gap>[ =]?)(?![\s-])
    """,
    re.VERBOSE,
)
PORT = re.compile(r"\d{1,5}")
COMMAND_BREAK = re.compile(r"(?<!\\)\n|&&|[|;`]")


def find_after_options(text: str) -> Iterator[Span]:
    done = 0
    for found in OPTION.finditer(text):
        if found.start() < done:
            continue
        value = value_at(text, found.end())
        if not value:
            continue
        command = _command_before(text, found.start())
        password = _option_password(command, found, value)
        if password:
            span = whole_span(text, password)
            done = span.end
            yield span


def _command_before(text: str, position: int) -> str:
    """The command up to an option, ending in a space."""
    earliest = max(position - COMMAND_CHARS, 0)
    commands = COMMAND_BREAK.split(text[earliest:position])
    return commands[-1] + " "


def _option_password(command: str, found: re.Match[str], value: Value) -> Value | None:
    option = found["option"]
    needed = _option_threshold(command, option, is_joined=not found["gap"])
    if needed is not None and rate_value(value.text) >= needed:
        if not PORT.fullmatch(value.text):
            return value
    if option in USER_OPTIONS and TAKES_USER_AND_PASSWORD.search(command):
        return _password_after_user(value)
    return None


def _option_threshold(command: str, option: str, is_joined: bool) -> Rating | None:
    if option == "-p" and TAKES_JOINED_PASSWORD.search(command):
        return Rating.WORDS if is_joined else Rating.RANDOM
    if option in TAKES_PASSWORD and TAKES_PASSWORD[option].search(command):
        return Rating.WORDS
    if option == "--value" and "put-parameter" in command:  # its type may come later
        return Rating.RANDOM
    if option in ("-p", "-P") and not is_joined and NAMES_USER.search(command):
        return Rating.MIXED
    return None


def _password_after_user(value: Value) -> Value | None:
    user = USER.match(value.text)
    if not user:  # some services take their key as the user, with no password
        return value if rate_value(value.text) == Rating.RANDOM else None
    password = value.text[user.end() :]
    if password in EXAMPLE_PASSWORDS or rate_value(password) < Rating.WORDS:
        return None
    return Value(password, value.start + user.end(), value.is_quoted)
