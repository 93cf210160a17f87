"""Passwords after a one-letter option, which means that only to some tools."""

import re
from collections.abc import Iterator

from memories.redaction.spans import Span, Value, value_at, whole_span
from memories.redaction.values import Look, look_of

COMMAND_CHARS = 300

# For each option, the tools that take a password with it.
TOOLS = {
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
TAKES_PASSWORD = {option: re.compile(rf"(?<![\w-])(?:{tools})(?![\w/.-])") for option, tools in TOOLS.items()}
# These take it only with no space after -p: what follows a space is a database.
TAKES_JOINED_PASSWORD = re.compile(r"\b(?:mysql\w*|mariadb[\w-]*) ")
# For any other tool, -p beside a user is likely a password, though it may be a port.
NAMES_USER = re.compile(r" (?:-[uU]|--user(?:name)?)[ =]\S")

# Options whose value is a user and a password, with what is between the two.
USER_TOOLS = r"curl|https?|xh|lftp|wget|etcdctl|smb\w+|rpcclient|net"
TAKES_USER_AND_PASSWORD = re.compile(rf"\b(?:{USER_TOOLS}) ")
USER_OPTIONS = {"-u", "-U", "-a", "--user", "--proxy-user", "--auth"}
USER = re.compile(r"[\w.@\\/${}-]{0,100}+[:%,](?!//|\Z)")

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


def secrets(text: str) -> Iterator[Span]:
    done = 0
    for found in OPTION.finditer(text):
        if found.start() < done or not (value := value_at(text, found.end())):
            continue
        command = COMMAND_BREAK.split(text[max(found.start() - COMMAND_CHARS, 0) : found.start()])[-1] + " "
        if password := _password(command, found, value):
            span = whole_span(text, password)
            done = span.end
            yield span


def _password(command: str, found: re.Match[str], value: Value) -> Value | None:
    needed = _look_needed(command, found["option"], is_joined=not found["gap"])
    if needed is not None and look_of(value.text) >= needed and not PORT.fullmatch(value.text):
        return value
    if found["option"] in USER_OPTIONS and TAKES_USER_AND_PASSWORD.search(command):
        return _after_user(value)
    return None


def _look_needed(command: str, option: str, is_joined: bool) -> Look | None:
    if option == "-p" and TAKES_JOINED_PASSWORD.search(command):
        return Look.WORDS if is_joined else Look.RANDOM
    if option in TAKES_PASSWORD and TAKES_PASSWORD[option].search(command):
        return Look.WORDS
    if option == "--value" and "put-parameter" in command:  # its type may come later
        return Look.RANDOM
    if option in ("-p", "-P") and not is_joined and NAMES_USER.search(command):
        return Look.MIXED
    return None


def _after_user(value: Value) -> Value | None:
    user = USER.match(value.text)
    if not user:  # some services take their key as the user, with no password
        return value if look_of(value.text) == Look.RANDOM else None
    password = Value(value.text[user.end() :], value.start + user.end(), value.is_quoted)
    is_example = password.text in ("pass", "password")
    return password if look_of(password.text) >= Look.WORDS and not is_example else None
