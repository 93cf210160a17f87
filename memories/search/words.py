"""Turning what programmers type into FTS5 terms. Both the index and the query go through here."""

import re
import unicodedata
from dataclasses import dataclass

MAX_TERMS = 48
MAX_LITERALS = 12
SNIPPET_CHARS = 200
MAX_FOREIGN_SHARE = 0.05  # of a text's letters

UNSPACED = "\u1100-\u11ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
WORD = re.compile(f"[{UNSPACED}]+|[^\\W_{UNSPACED}]+")
HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
SYMBOLIC = re.compile(r"(?<=[A-Za-z])(\+\+|#)(?![A-Za-z])")
ACCENT = re.compile("[\u0300-\u036f]")
PLAIN_LETTERS = str.maketrans({"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "ı": "i"})
QUOTED = re.compile(r'["“`]([^"“”`\n]{1,200})["”`]')
TRACE_NOISE = re.compile(
    r'Traceback \(most recent call last\):|File "(?:[^"\n]{0,300}/)?(?=[^"/\n]{1,100}", line )'
    r'|(?:\.py)?", line \d+(?:, in <module>)?'
)
HASH = re.compile(r"(?=[a-f]*\d)[0-9a-f]{7,64}")
CODE = re.compile(
    r"\w[_./:\\]+\w|[a-z][A-Z]|[A-Za-z]-?\d|\d-?[A-Za-z]|\d-\d|\w(?:\+\+|#)|^--?\w|^\.\w|^[A-Z]{5,}$|\d{5}"
)
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being but by can could did do does doing
    for from had has have having he her here him his how i if in into is it its just me my of on or our s she should
    so some such t than that the their them then there these they this those to too us was we were what when where
    which while who whom why will with would you your""".split()  # noqa: SIM905
)
# What people and agents say to keep a session going.
SMALL_TALK = frozenset(
    """again ahead alright anything bye carry clear commit continue cool correct done else fine go going good got great
    hello help hey hi keep let lgtm looks ls next nice no nope now ok okay perfect please proceed push ready retry
    right run saved sounds status stop sure test tests thank thanks today try welcome works yeah yep yes""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]  # FTS5 phrases, already quoted
    words: tuple[str, ...]  # the same as plain words, for marking
    literals: tuple[str, ...]  # identifiers, paths and quoted phrases, to be found letter for letter
    is_exact: bool  # whoever typed this wants the literals, not something like them
    is_latin: bool


def fold(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(PLAIN_LETTERS)


def split(text: str) -> list[str]:
    """Words, with C++ and C# spelled out so that they stay apart from C."""
    return WORD.findall(SYMBOLIC.sub(lambda found: "sharp " if found[1] == "#" else "plusplus ", fold(text)))


def parts(words: list[str]) -> list[str]:
    """The pieces of camelCase words, and the short form of hashes."""
    pieces = []
    for word in words:
        if len(word) > 7 and HASH.fullmatch(word.lower()):
            pieces.append(word[:7])
        elif not word.islower() and len(humps := HUMP.split(word)) > 1:
            pieces += humps
    return pieces


def spaced(words: list[str]) -> str:
    """Chinese, Japanese and Korean go in a letter at a time, so that a phrase finds a word of any length."""
    text = " ".join(words)
    return text if text.isascii() else UNSPACED_LETTER.sub(r" \g<0> ", text)


def for_index(text: str) -> str:
    words = split(text)
    return spaced([*words, *parts(words)])


def phrase(text: str) -> str:
    """Only letters, digits and spaces get inside the quotes, which makes any text a valid query."""
    return f'"{spaced(split(text))}"'


def parse(text: str) -> Query:
    text = TRACE_NOISE.sub(" ", text)
    typed = split(text)
    words: list[str] = []
    for word in [*typed, *parts(typed)]:
        if UNSPACED_LETTER.match(word):
            words += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
        else:
            words.append(word.lower())
    words = list(dict.fromkeys([word for word in words if word not in STOP_WORDS] or words))
    if len(words) > MAX_TERMS:  # a stack trace has its message at one end or the other
        words = words[: MAX_TERMS // 2] + words[-MAX_TERMS // 2 :]

    chunks = [chunk.strip("\"'`“”()[]{}<>,;:!?").rstrip(".") for chunk in QUOTED.sub(" ", text).split()]
    quoted = QUOTED.findall(text)
    literals = [*quoted, *(chunk for chunk in chunks if len(chunk) <= 200 and CODE.search(chunk))]
    is_latin = sum(word.isascii() for word in words) * 2 > len(words)
    is_whole = len(text) <= 200 and (len(chunks) == 1 or (len(chunks) <= 4 and (" -" in text or not is_latin)))
    if is_whole and not quoted and (literals or len(typed) > 1 or not is_latin):  # rm -rf, x-request-id
        literals = [" ".join(chunks), *literals]
    literals = list(dict.fromkeys(flatten(literal) for literal in literals if split(literal)))[-MAX_LITERALS:]
    is_exact = bool(literals) and (is_whole or len(chunks) <= 6)
    return Query(text, tuple(map(phrase, words)), tuple(words), tuple(literals), is_exact, is_latin)


def is_english_enough(text: str) -> bool:
    """Whether the English model can stand for a text. It takes all text in another script to mean the same."""
    if text.isascii():
        return True
    letters = [letter for letter in fold(text) if letter.isalpha()]
    return sum(not letter.isascii() for letter in letters) <= len(letters) * MAX_FOREIGN_SHARE


def flatten(text: str) -> str:
    return " ".join(fold(text).lower().split())


def holds(flat_text: str, literal: str) -> bool:
    """Whether a flattened text has the literal, and not merely a longer name that contains it."""
    if HASH.fullmatch(literal):  # either side may have the short form
        found = re.findall(rf"\b{literal[:7]}[0-9a-f]*", flat_text)
        return any(one.startswith(literal) or literal.startswith(one) for one in found)
    if literal not in flat_text:
        return False
    before = r"(?<!\w)" if literal[0].isalnum() else ""
    after = r"(?!\w)" if literal[-1].isalnum() else ""
    return bool(re.search(before + re.escape(literal) + after, flat_text, re.ASCII))


def marker(query: Query) -> re.Pattern[str] | None:
    """Finds the query's words in a text, roughly as the stemmer would."""
    stems = [re.sub(r"(?<=\w{4})(ing|ed|es|s)$", "", word) for word in query.words]
    patterns = [re.escape(literal) for literal in query.literals]
    patterns += [rf"(?:\b|_|(?-i:(?=[A-Z]))){stem}(?-i:[a-z]{{0,4}})" if stem.isascii() else stem for stem in stems]
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)), re.IGNORECASE) if patterns else None


def snippet(text: str, query: Query | None = None) -> str:
    """The stretch of a text where most of the query's words are."""
    flat = " ".join(text.split())
    start = 0
    if query and len(flat) > SNIPPET_CHARS:
        lower = flat.lower()
        places = [place for word in (*query.literals, *query.words) if (place := lower.find(word)) >= 0]
        best = max(sorted(places), key=lambda at: sum(0 <= other - at < 150 for other in places), default=0)
        start = flat.find(" ", best - 40, best) + 1 or best if best > 60 else 0
    end = start + SNIPPET_CHARS
    return ("…" if start else "") + flat[start:end] + ("…" if end < len(flat) else "")
