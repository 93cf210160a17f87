"""Secrets with a format of their own, such as a vendor's prefix. They are removed wherever they stand."""

import re
import string
from collections.abc import Iterator

from memories.redaction.values import Span

# Add a new vendor's token here, as one more alternative. Its first MIN_TOKEN_CHARS characters must be letters, digits
# or `_.:+/-`, or the quick checks below will skip it.
TOKENS = re.compile(
    r"""
    (?:(?<![\w-])|(?<=\\[nrt])|(?<=%[23][0-9A-Fa-f]))  # the start of a word, also after an escaped break or sign
    (?:
      # Models
        sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{12,}
      | sk-(?=[\w-]{0,60}[A-Z0-9])(?=[\w-]{0,40}[A-Za-z0-9]{16})[\w-]{20,}
      | (?:hf|gsk|r8)_[A-Za-z0-9]{30,} | (?:xai|pplx)-[A-Za-z0-9]{30,} | nvapi-[\w-]{30,}
      | lsv2_(?:pt|sk)_\w{30,} | pcsk_\w{30,} | tvly-[\w-]{30,}
      # Code hosts and registries
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | gl(?:pat|rt|dt|ptt|cbt|oas|soat|agent)-[\w.-]{16,}
      | AT(?:ATT|CTT|BB)[\w=-]{28,} | (?:CCIPAT|bkua|sq[apu])_\w{30,}
      | (?:npm|rubygems)_[A-Za-z0-9]{30,} | pypi-Ag[\w-]{30,} | dckr_(?:pat|oat)_[\w-]{20,} | AKCp[A-Za-z0-9]{40,}
      # Clouds and databases
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | LTAI[A-Za-z0-9]{16,}
      | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | (?:sbp|do[por]_v1|nfp|rnd)_[A-Za-z0-9]{28,} | sb_secret_[\w-]{20,} | pscale_(?:tkn|pw|oauth)_[\w.-]{20,}
      | dapi[0-9a-f]{32}[\w-]* | fo1_[\w-]{30,} | HRKU-[\w-]{30,} | pul-[0-9a-f]{40} | tskey-[a-z]+-[\w-]{20,}
      # Secret stores
      | hv[sbr]\.[\w-]{24,} | dp\.(?:pt|st|ct|sa)\.[\w.-]{30,} | ops_eyJ[\w+/=-]{30,} | AGE-SECRET-KEY-1[A-Z0-9]{50,}
      # Payments and shops
      | [sr]k_(?:live|test)_\w{10,} | whsec_\w{20,} | shp(?:at|ss|ca|pa)_[A-Za-z0-9]{30,} | sq0(?:atp|csp)-[\w-]{20,}
      # Messages, monitoring and work tools
      | xox[abcdeprs]-[\w-]{10,} | xapp-\d-[\w-]{10,}
      | SG\.[\w-]{16,64}\.[\w-]{16,} | key-[0-9a-f]{32}\b | xkeysib-[\w-]{30,} | [0-9a-f]{32}-us\d{1,2}\b
      | gl(?:sa|c)_[\w+/=]{30,} | sntry[su]_[\w+/=]{30,} | NR(?:AK|II)-[\w-]{24,} | PMAK-[\w-]{30,}
      | (?:lin_api|ntn|phx)_[A-Za-z0-9]{30,} | secret_[A-Za-z0-9]{43}\b | figd_[\w-]{30,}
      | \d{8,10}:AA[\w-]{33}\b  # a Telegram bot's
      | [MN][A-Za-z0-9]{23,27}\.[\w-]{6}\.[\w-]{27,}  # a Discord bot's
      # Formats
      | eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*  # a JWT
      | LS0tLS1CRUdJTiB(?:SU0EgUFJJ|FQyBQUkl|QUklWQVRF|PUEVOU1NI)[\w+/=]*  # a private key, in Base64 once more
      | eyJhdXRocyI6[\w+/=]*  # Docker's logins, as Kubernetes keeps them
    )
    """,
    re.VERBOSE | re.ASCII,
)
# A module or function that only begins like a token, such as sk_test_payment_helpers. No generator makes words.
NAME_IN_CODE = re.compile(r"[a-z]+(?:_(?:[a-z]{1,14}\d{0,2}|\d{1,4})){2,}")
MIN_TOKEN_CHARS = 15
# Several times quicker than TOKENS alone: the engine skips to the character before a word, and few words are so long.
TOKEN_IN_TEXT = re.compile(
    rf"[^\w-](?=[\w.:+/-]{{{MIN_TOKEN_CHARS}}}) (?P<escape>(?<=\\)[nrt]|(?<=%)[23][0-9A-Fa-f]|) {TOKENS.pattern}",
    re.VERBOSE | re.ASCII,
)
# A quick check for whether a text has so long a word at all: turn every word character into x, and look for a run.
WORD_BYTES = f"{string.ascii_letters}{string.digits}_.:+/-".encode()
CROSSED_OUT = bytes.maketrans(WORD_BYTES, b"x" * len(WORD_BYTES))
LONG_WORD = b"x" * MIN_TOKEN_CHARS

PRIVATE_KEY = re.compile(
    r"""
    -----BEGIN[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
    (?: (?:(?!-----).){0,20000}+ -----END[ ][A-Z0-9 ]{0,40}-----
      # Output is often cut short, so a key with no END line loses the Base64 that follows its BEGIN.
      | (?: (?:[\s\d|:>→-]|\\[nr]){0,30}+  # line breaks, and the numbers that a viewer puts in front
            (?:(?:Proc-Type|DEK-Info)[^\n\\]{0,80}+|[A-Za-z0-9+/=]{16,}+)
        )*+
    )
    """,
    re.VERBOSE | re.DOTALL,
)


def find_tokens(text: str) -> Iterator[Span]:
    """Yield each private key, and each token that has one of the formats in TOKENS."""
    if "PRIVATE KEY" in text:
        for key in PRIVATE_KEY.finditer(text):
            yield Span(*key.span())
    crossed_out = text.encode("ascii", "replace").translate(CROSSED_OUT)
    if LONG_WORD not in crossed_out:
        return
    for match in TOKEN_IN_TEXT.finditer(f" {text}"):  # so that the first word too has a character before it
        token = Span(match.end("escape") - 1, match.end() - 1)
        if not NAME_IN_CODE.fullmatch(text, *token):
            yield token
