"""Secrets with no name, recognised by where they stand: in a URL, a header, SQL, a call or a command line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memories.redaction.values import Rating, Span, Value, rate_value, value_at, whole_span


class Place(NamedTuple):
    """A pattern over lower-case text. The secret is its group `secret`, or else the value that follows the match."""

    word: str  # the pattern runs only on a text that has this
    threshold: Rating
    pattern: re.Pattern[str]


def _place(word: str, threshold: Rating, pattern: str) -> Place:
    return Place(word, threshold, re.compile(pattern, re.VERBOSE | re.MULTILINE))


ARGUMENT = r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|[^\s"',()]{1,200}+)"""
STRING_AHEAD = r"""(?=[bn]?["'])"""

ADDRESSES = [
    # A port is not a password, though an @ may come later in the path or in a list.
    _place(
        "://",
        Rating.WORDS,
        r"""://[^\s:/@"'\[]{0,200}+:(?!\d{1,5}[/?\#,;])(?P<secret>[^\s"']{1,300})(?=@(?!sha256:)[\w\[])""",
    ),
    _place("://", Rating.RANDOM, r"://(?P<secret>[\w-]{16,200}+)(?::(?:x-oauth-basic)?)?@"),
    # Signed addresses, and the fields of a query that are secret only there.
    _place("sig", Rating.MIXED, r"sig(?:(?<=[?&;-]sig)|(?<=[?&;_-]sig)nature)=(?P<secret>[\w%+/=~.-]{12,}+)"),
    _place(
        "?", Rating.RANDOM, r"\?(?:[^\s?]{0,2000}?[&;])?(?:code|appid|hmac|jwt|ticket|sid)=(?P<secret>[\w%+/=~.-]++)"
    ),
    # Webhooks, whose path is the secret.
    _place(
        "hooks",
        Rating.MIXED,
        r"hooks(?:\.slack\.com/(?:services|workflows|triggers)|(?<=/api/webhooks))/(?P<secret>[\w/-]{20,}+)",
    ),
    _place("/webhookb2/", Rating.RANDOM, r"/webhookb2/(?P<secret>[\w@/-]{20,}+)"),
    _place("/bot", Rating.MIXED, r"/bot\d{6,12}:(?P<secret>[\w-]{30,}+)"),
    # With no scheme: Go's user:…@tcp(host), Oracle's user/…@host, and a line of .pgpass.
    _place("@tcp(", Rating.WORDS, r""":(?P<secret>[^\s:"']{1,100})@tcp\("""),
    _place(
        "@",
        Rating.MIXED,
        r""":(?<=\w:)(?P<secret>[^\s:/@"'`]{6,100}+)@(?:[a-z][\w.-]{0,100}+(?::\d{2,5}|/\w)|\d{1,3}(?:\.\d{1,3}){3})""",
    ),
    _place("@", Rating.RANDOM, r""":(?<=\w:)(?P<secret>[^\s:/@"'`]{12,100}+)@[a-z][\w.-]{0,100}+(?!:)"""),
    _place("jdbc:oracle", Rating.WORDS, r"jdbc:oracle:\w{1,10}:\w{1,60}/(?P<secret>[^\s@]{1,100}+)@"),
    _place(":", Rating.WORDS, r":(?:[56]43\d|(?<=\*:)\*):[a-z*][\w-]{0,63}:[a-z*][\w.-]{0,63}:(?P<secret>\S{1,200}+)$"),
]
HEADERS = [
    _place(
        "authorization",
        Rating.WORDS,
        r"""authorization\\?["']?\]?[ \t]{0,8}(?:=>|[:=,]|(?=["']))[ \t]{0,8}\\?["']?
            (?:bearer|basic|token|digest|api-?key|key|bot|ssws|negotiate|ntlm)[ \t]{1,8}
            (?!(?:token|header|auth\w*|scheme|credentials)\b(?![\w.-]))(?P<secret>[\w.~+/=:-]{4,}+)""",
    ),
    _place("bearer", Rating.MIXED, r"bearer\s{1,20}(?P<secret>[\w.~+/=-]{16,}+)"),
    _place("cookie:", Rating.WORDS, r"""cookie:[ \t]{0,8}(?P<secret>[\w.-]{1,100}=[^\n"']{8,}+)"""),
    _place("sess", Rating.RANDOM, r"sess(?:ion)?_?(?:id)?=(?P<secret>[\w%.]{16,}+)(?!-)"),  # not a UUID
]
FILES = [
    # A password's hash, as in .htpasswd and /etc/shadow.
    _place("$", Rating.MIXED, r"\$(?:apr1|2[aby]|[156y]|argon2(?:id|i|d))\$(?P<secret>[\w./$=,+]{20,}+)"),
    _place("login", Rating.WORDS, r"machine[ ]\S{1,100}+\s{1,20}login[ ]\S{1,100}+\s{1,20}password[ ]"),  # .netrc
]
# SQL. These words are also prose, so each rule needs a quote, a user or a value that looks like a secret.
STATEMENTS = [
    _place(
        "password",
        Rating.WORDS,
        r"""password[ ](?=[ne]?'[^'\s]{1,200}+'(?:[;"]|$|[ ](?:valid|login|create|super|no)))""",
    ),
    _place("password", Rating.WORDS, rf"password[ ]for[ ]\S{{1,100}}+[ ]?=[ ]?{STRING_AHEAD}"),
    _place(
        " password ", Rating.WORDS, rf"(?:create|alter)[ ](?:user|role)[ ][^;\n]{{1,120}}?[ ]password[ ]{STRING_AHEAD}"
    ),
    _place("identified ", Rating.WORDS, r"identified[ ](?:with[ ]\w{1,40}[ ])?by\s{1,20}(?:password[ ])?(?=')"),
    _place("identified by", Rating.WORDS, r"user[ ]\S{1,100}+[ ]identified[ ]by[ ]"),
    _place("identified by", Rating.MIXED, r"identified[ ]by[ ]"),
]
CALLS = [
    # A user and then a password.
    _place("auth", Rating.WORDS, rf"auth[ ]?=[ ]?[(\[]{ARGUMENT},[ ]?{STRING_AHEAD}"),
    _place("auth", Rating.MIXED, rf"auth(?:enticat(?:e|ion))?(?:token)?\({ARGUMENT},[ ]?{STRING_AHEAD}"),
    _place("credential", Rating.MIXED, rf"credentials?(?:\.\w{{1,10}})?\({ARGUMENT},[ ]?{STRING_AHEAD}"),
    _place("login(", Rating.MIXED, rf"login\({ARGUMENT},[ ]?{STRING_AHEAD}"),
    _place("connect", Rating.MIXED, rf"connect(?:ion)?\({ARGUMENT},[ ]?{ARGUMENT},[ ]?{STRING_AHEAD}"),
    _place(", pass", Rating.MIXED, rf",[ ]pass(?:word|wd)?[ ]:?=[ ]{ARGUMENT},[ ]?{STRING_AHEAD}"),
    # A signing key, or a password that is being hashed.
    _place("hmac", Rating.MIXED, rf"hmac(?:\.new\(|\({ARGUMENT},[ ]?){STRING_AHEAD}"),
    _place("fernet(", Rating.RANDOM, r"fernet\("),
    _place(
        "jwt.",
        Rating.WORDS,
        rf"jwt\.(?:sign|verify|encode|decode)\((?:\{{[^{{}}]{{0,200}}+\}}|{ARGUMENT}),[ ]?{STRING_AHEAD}",
    ),
    _place("crypt", Rating.MIXED, rf"crypt(?:\.hash\w{{0,4}})?\({STRING_AHEAD}"),
]
# A password as a command's plain argument, or piped into it. Those that follow an option are in PASSWORD_OPTIONS.
COMMANDS = [
    _place(
        "vault ", Rating.MIXED, r"vault[ ](?:login|(?:operator[ ])?unseal)[ ](?:-\S{1,80}+[ ]){0,4}+(?![a-z_]{1,20}=)"
    ),
    _place(
        "htpasswd ", Rating.WORDS, r"htpasswd[ ](?=[^\n]{0,20}?-[a-z]{0,4}b)(?:[^\s|;&>]{1,200}+[ ]){2,6}(?=[^\s|;&>])"
    ),
    _place("rabbitmqctl", Rating.WORDS, r"rabbitmqctl[ ](?:add_user|change_password)[ ]\S{1,100}+[ ]"),
    _place("wpa_passphrase", Rating.MIXED, rf"wpa_passphrase[ ]{ARGUMENT}[ ]"),
    _place("mysqladmin", Rating.WORDS, r"mysqladmin[ ][^\n]{0,100}?[ ]password[ ]"),
    _place("net use", Rating.MIXED, r"net[ ]use(?:r|[ ][^\n]{1,100}?[ ]/user:)[ ]?\S{1,100}+[ ]"),
    _place("/u:", Rating.WORDS, r"/u:\S{1,100}+[ ]/p:"),  # a remote desktop
    _place("mc alias", Rating.WORDS, r"mc[ ]alias[ ]set[ ](?:\S{1,200}+[ ]){3}"),
    _place("sqlplus", Rating.WORDS, r"sqlplus[ ](?:-\w[ ])?\w{1,60}/(?P<secret>[^\s@]{1,100}+)"),
    _place("pass:", Rating.WORDS, r"""-pass(?:in|out|word)?[ ]["']?pass:"""),
    _place("-securestring", Rating.WORDS, rf"convertto-securestring[ ](?:-\w{{1,12}}[ ]){{0,3}}+{STRING_AHEAD}"),
    _place("secrets set ", Rating.RANDOM, r"secrets[ ]set[ ](?:\S{1,200}+[ ]){0,10}?\w{1,80}+=(?=\w{12})"),
    _place("--from-literal", Rating.RANDOM, r"""--from-literal[ =]["']?[\w.-]{1,80}+="""),
    _place(
        "chpasswd",
        Rating.WORDS,
        r"""echo[ ]["']?\w{1,40}:(?P<secret>[^\s"']{1,200}+)["']?[ ]?\|[ ]?(?:sudo[ ])?chpasswd""",
    ),
    _place(
        "echo ",
        Rating.WORDS,
        rf"""echo[ ](?:-n[ ])?(?={ARGUMENT}[ ]?\|
             [^\n|;]{{0,200}}?(?:--password-stdin|--with-token|sudo[ ]-s[ ]|secret[ ](?:set|put|create)[ ]))""",
    ),
]
PLACES = [*ADDRESSES, *HEADERS, *FILES, *STATEMENTS, *CALLS, *COMMANDS]

COMMAND_CHARS = 300

# What an option such as -p means depends on the tool. These tools take a password with it. Add a new option to OPTION.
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


def _by_clue(places: list[Place]) -> dict[str, list[Place]]:
    """Group places by a symbol in their word, or else by the word. One quick search can then rule out a whole group."""
    groups: dict[str, list[Place]] = {}
    for place in places:
        symbol = re.search(r"[^a-z ]", place.word)
        clue = symbol[0] if symbol else place.word
        groups.setdefault(clue, []).append(place)
    return groups


BY_CLUE = _by_clue(PLACES)


def find_in_places(text: str, lower: str) -> Iterator[Span]:
    """Yield each secret that one of PLACES matches. `lower` is the same text in lower case."""
    for place in possible_places(lower):
        for match in place.pattern.finditer(lower):
            if match.lastgroup == "secret":
                span = Span(*match.span("secret"))
            elif value := value_at(text, match.end()):
                span = whole_span(text, value)
            else:
                continue
            if rate_value(text[span.start : span.end]) >= place.threshold:
                yield span


def possible_places(lower: str) -> list[Place]:
    """Return the places whose word occurs in a text, which are the only ones worth trying."""
    possible = []
    for clue in BY_CLUE:
        if clue not in lower:
            continue
        for place in BY_CLUE[clue]:
            if place.word in lower:
                possible.append(place)
    return possible


def find_after_options(text: str) -> Iterator[Span]:
    """Yield each password that follows a command-line option, as in `redis-cli -a …`."""
    scanned_to = 0
    for match in OPTION.finditer(text):
        if match.start() < scanned_to:
            continue
        value = value_at(text, match.end())
        if not value:
            continue
        earliest = max(match.start() - COMMAND_CHARS, 0)
        commands = COMMAND_BREAK.split(text[earliest : match.start()])
        command = commands[-1] + " "  # the patterns for tools expect a space after the name
        password = _option_password(command, match, value)
        if password:
            span = whole_span(text, password)
            scanned_to = span.end
            yield span


def _option_password(command: str, match: re.Match[str], value: Value) -> Value | None:
    """Return the part of an option's value that is a password, if any is."""
    option = match["option"]
    threshold = _option_threshold(command, option, is_joined=not match["gap"])
    if threshold is not None and rate_value(value.text) >= threshold and not PORT.fullmatch(value.text):
        return value
    if option in USER_OPTIONS and TAKES_USER_AND_PASSWORD.search(command):
        return _password_after_user(value)
    return None


def _option_threshold(command: str, option: str, is_joined: bool) -> Rating | None:
    """Return the lowest rating at which this option's value is a password, or None if the tool takes none there."""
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
    """Return the password in a value such as `user:password`."""
    user = USER.match(value.text)
    if not user:  # some services take their key as the user, with no password
        return value if rate_value(value.text) == Rating.RANDOM else None
    password = value.text[user.end() :]
    if password in EXAMPLE_PASSWORDS or rate_value(password) < Rating.WORDS:
        return None
    return Value(password, value.start + user.end(), value.is_quoted)
