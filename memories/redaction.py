"""Best-effort removal of secrets.

Every pattern starts at a literal or a word boundary and either consumes what it scans or scans a bounded stretch,
so the time is linear in the text.
"""

import re

MARK = "[REDACTED]"

TOKENS = re.compile(
    r"""(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))(?:
        sk-(?:ant|proj|svcacct|admin|or)-[\w-]{12,}
      | sk-(?=[\w-]{0,60}[A-Z0-9])(?=[\w-]{0,40}[A-Za-z0-9]{16})[\w-]{20,}
      | [sr]k_(?:live|test)_\w{10,} | whsec_\w{20,}
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | gl(?:pat|rt|dt|ptt)-[\w.-]{16,}
      | xox[abeprs]-[\w-]{10,} | xapp-\d-[\w-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | (?:npm|hf|gsk|r8|shpat|shpss|sbp|lin_api|do[por]_v1)_[A-Za-z0-9]{30,}
      | (?:xai|pplx)-[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | dckr_pat_[\w-]{20,} | hvs\.[\w-]{24,}
      | SG\.[\w-]{16,64}\.[\w-]{16,} | AGE-SECRET-KEY-1[A-Z0-9]{50,}
      | eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
# Output is often cut short, so a key with no END line loses the Base64 that follows its BEGIN.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).){0,20000}+-----END [A-Z0-9 ]{0,40}-----|"
    r"(?:(?:[\s\d|:>→-]|\\[nr]){0,30}+(?:(?:Proc-Type|DEK-Info)[^\n\\]{0,80}+|[A-Za-z0-9+/=]{16,}+))*+)",
    re.DOTALL,
)
# Each has a cheap test for a word that it needs, and keeps its first group.
PREFIXED = [
    ("://", re.compile(r"(://[^\s:/@\"']{0,200}+:)(?![$<{*\[]|\d{1,5}[/?#])[^\s\"']{1,300}(?=@[\w\[])")),
    ("://", re.compile(r"(https?://)(?=[a-zA-Z_-]{0,40}\d)[\w-]{24,200}(?=@)")),
    ("hooks", re.compile(r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]{20,}")),
    (
        "authorization",
        re.compile(
            r"(authorization\\?[\"']?[ \t]{0,8}[:=,][ \t]{0,8}\\?[\"']?(?:bearer|basic|token|digest|apikey)[ \t]{1,8})"
            r"[\w.~+/=:-]{4,}",
            re.IGNORECASE,
        ),
    ),
    ("bearer", re.compile(r"(\bbearer[ \t]{1,8})(?=[\w.~+/=-]{0,100}\d)[\w.~+/=-]{16,}", re.IGNORECASE)),
    ("cookie:", re.compile(r"(\bcookie:[ \t]{0,8})[\w.-]{1,100}=[^\n\"']{8,}", re.IGNORECASE)),
    ("curl", re.compile(r"(\s(?:-u|--user)[ =]?[\"']?[\w.@-]{1,100}:)(?![$<{\[]|\d+\s)[^\s\"']{3,}")),
    ("mysql", re.compile(r"(\bmysql\w{0,8} [^\n]{0,200}? -p[\"']?)(?![$<{\[])[^\s\"']{3,}")),
    ("sshpass", re.compile(r"(\bsshpass -p ?[\"']?)(?![$<{\[])[^\s\"']{3,}")),
    ("password", re.compile(r"(\b(?:WITH|ENCRYPTED|LOGIN) PASSWORD ')[^'\n]{1,200}(?=')", re.IGNORECASE)),
    ("identified by", re.compile(r"(\bIDENTIFIED BY ')[^'\n]{1,200}(?=')", re.IGNORECASE)),
    ("value:", re.compile(r"(name: \w{0,60}(?:PASSWORD|SECRET|TOKEN|_KEY)\s{1,40}value: [\"']?)(?![$<{\[])[^\s\"']+")),
    (": >", re.compile(r"((?:password|secret|token|api_?key): >-?\s{1,40})\S+", re.IGNORECASE)),
    (": |", re.compile(r"((?:password|secret|token|api_?key): \|-?\s{1,40})\S+", re.IGNORECASE)),
]

# Run on lower-case text, where it is several times quicker than with IGNORECASE.
SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth(?:orization)?|key)"
    r"(?=(?P<suffix>(?:[_-][a-z0-9]{1,12}){0,2}|\d)(?:\\?[\"']?\]?[ \t]{0,8}[:=]| ))"
)
NAME_BEFORE = re.compile(r"[\w.-]{0,60}\Z", re.ASCII)
SECRET_WORDS = re.compile(
    r"(?:password|passwd|passphrase|secret|token|credentials?|authorization|[_.-](?:pass|pwd|auth)"
    r"|(?:api|access|secret|private|signing|encryption|master|license|account|auth|app|client|service|session)[_.-]?key)\Z"
)
SECRET_SUFFIX = re.compile(r"(?:[_-]?(?:key|base|value|prod|production|staging|dev|test|\d))*\Z")
# What follows the secret's name in a setting that is only about it.
PLAIN_SUFFIX = re.compile(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|NAME|ID|TYPE|HEADER|FIELD|TTL|MIN|MAX|LEN|LENGTH"
    r"|EXP|EXPIR[A-Z]+|RESET|RE|REGEX)S?(?![A-Z])"
)
VALUE = re.compile(
    r"""(?P<sign>\\?["']?\]?[ \t]{0,8}(?::[ ]?str[ ]?=|:=|=>|[:=])[ \t]{0,8}|[ ])
    (?: \\"(?P<escaped>[^"\\\n]{1,4000})\\" | "(?P<double>(?:[^"\\\n]|\\.){1,4000}+)" | '(?P<single>[^'\n]{1,4000}+)'
      | ["']?(?P<bare>(?![=>:])[^\s"'`\\]{1,4000}+) )""",
    re.VERBOSE,
)
PLACEHOLDER = re.compile(
    r"\$\{?[A-Z_]+\b|\$[({]|\$[a-z_]+\Z|\{\{|[<{\[(]\W*\Z|<[\w -]+>?\Z|\{[\w.]+\}|\[\w+\]|%[s(]"
    r"|[\^~>=]*\d+\.\d+\.[\dx]+\Z"
    r"|(?:\*+|x+|\.+|true|false|null|none|nil|undefined|yes|no|same-origin|include|omit)\Z"
)
CODE = re.compile(r"[<{\[(]|[!*&]?[A-Za-z_][\w.:?]*[(\[<]|[A-Za-z_]+(?:(?:\??\.|->|::)[A-Za-z_]\w{0,30})+[!,;)}]*\Z")
WORD = re.compile(r"(?:[A-Za-z_]+|[a-z]+_[a-z_]+\d)[,;:.)}\]]*\Z|\d{1,5}[,;)}]*\Z")
ASCII_LOWER = {code: code + 32 for code in range(65, 91)}


def redact(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = PRIVATE_KEY.sub(MARK, text)
    text = TOKENS.sub(MARK, text)
    lower = text.lower()
    for word, pattern in PREFIXED:
        if word in lower:
            text = pattern.sub(rf"\g<1>{MARK}", text)
    return _redact_assignments(text)


def _redact_assignments(text: str) -> str:
    lower = text.lower()
    if len(lower) != len(text):  # a few letters grow when lowered
        lower = text.translate(ASCII_LOWER)
    pieces, done = [], 0
    for found in SECRET_NAME.finditer(lower):
        if found.start() < done or not (assigned := VALUE.match(text, found.end("suffix"))):
            continue
        before = NAME_BEFORE.search(text, max(found.start() - 60, 0), found.start())
        start = before.start() if before else found.start()
        group = assigned.lastgroup or "bare"
        value = assigned[group]
        if group == "bare" and text[start - 1 : start] in ("?", "&", ";"):
            value = re.split(r"[&;]", value)[0]  # one field of a query or a connection string
        on_own_line = not text[max(start - 40, 0) : start].rpartition("\n")[2].strip(" \t-+")
        on_own_line = on_own_line and text[assigned.end() : assigned.end() + 1] in ("", "\n", "\r")
        name, suffix = text[start : found.start("suffix")], text[slice(*found.span("suffix"))]
        if _names_a_secret(name, suffix, value) and _is_literal(
            name, assigned["sign"], value, group != "bare", on_own_line
        ):
            pieces += [text[done : assigned.start(group)], MARK]
            done = assigned.start(group) + len(value)
    return "".join([*pieces, text[done:]])


def _names_a_secret(name: str, suffix: str, value: str) -> bool:
    if not (SECRET_SUFFIX.match(suffix.lower()) or (name.isupper() and not PLAIN_SUFFIX.search(suffix))):
        return False
    if name.lower() in ("pass", "pwd"):  # or else a test's verdict, or the shell's folder
        return bool(re.search(r"\d", value)) and not value.startswith(("Test", "test", "/", "~")) and len(value) > 5
    if SECRET_WORDS.search(name.lower()):
        return True
    # These names are often innocent, so the value must look the part. CACHE_KEY never is a secret.
    is_vague = name == "auth" or (
        name.isupper() and name.endswith("_KEY") and not re.search("CACHE|PUBLIC|IDEMPOT", name)
    )
    return is_vague and bool(re.fullmatch(r"(?=.*[\d=])[\w+/=-]{16,}", value))


def _is_literal(name: str, sign: str, value: str, quoted: bool, on_own_line: bool) -> bool:
    """Whether a value is the secret itself, and not a placeholder, a type or code that fetches it."""
    if not value or PLACEHOLDER.match(value) or PLACEHOLDER.match(value.lower().rstrip(",;)}")):
        return False
    is_password = bool(re.search(r"pass|pwd|secret", name.lower()))
    if sign == " ":  # only as a command's option
        return (
            name.startswith("--")
            and value[0] != "-"
            and (quoted or not WORD.match(value) or (is_password and len(value) > 7))
        )
    if name.lower().endswith("authorization"):  # with a scheme, it has been dealt with
        return len(value) >= 16 and " " not in value and not CODE.match(value) and not WORD.match(value)
    if quoted:
        return is_password or (
            len(value) >= 8 and " " not in value and not (name == "token" and sign == ": " and value.isalpha())
        )
    if sign == "=" and (name.isupper() or name.startswith("--")):  # a shell or dotenv line
        return not value.endswith((",", ")", "(", "[")) and (is_password or len(value) >= 6)
    if CODE.match(value):
        return False
    if not WORD.match(value):
        return is_password or len(value) >= 8
    # A plain word is a variable or a type in code, and a secret in a YAML line.
    is_name = re.fullmatch(r"(?i)password|secret|token|string|number|boolean|.*[_,;:)}].*", value) or re.search(
        "[a-z][A-Z]", value
    )
    return on_own_line and sign.rstrip() in (":", "=") and len(value) >= 6 and not is_name
