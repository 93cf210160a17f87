"""Turning what programmers type into FTS5 terms. Both the index and the query go through here."""

import re
from dataclasses import dataclass

from memories import letters, snippets
from memories.letters import ACCENT as ACCENT
from memories.letters import PLAIN_LETTERS as PLAIN_LETTERS
from memories.letters import STOP_WORDS as STOP_WORDS
from memories.letters import SYMBOLIC as SYMBOLIC
from memories.letters import UNSPACED as UNSPACED
from memories.letters import UNSPACED_LETTER as UNSPACED_LETTER
from memories.letters import WORD as WORD
from memories.letters import flatten as flatten
from memories.letters import fold as fold
from memories.letters import spaced as spaced
from memories.letters import split as split
from memories.snippets import SNIPPET_CHARS as SNIPPET_CHARS

MAX_TERMS = 48
MAX_LITERALS = 12
MAX_LITERAL_CHARS = 200
MAX_PHRASE_CHUNKS = 4  # of a command, or of words in another script, that is taken as typed
SHORT_HASH_CHARS = 7
MAX_FOREIGN_SHARE = 0.05  # of a text's letters

HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
FLAG = re.compile(r" --?\w")
QUOTED = re.compile(r'["“`]([^"“”`\n]{1,200})["”`]')
TRACE_NOISE = re.compile(
    r'Traceback \(most recent call last\):|File "(?:[^"\n]{0,300}/)?(?=[^"/\n]{1,100}", line )'
    r'|(?:\.py)?", line \d+(?:, in <module>)?'
)
HASH = re.compile(r"(?=[a-f]*\d)[0-9a-f]{7,64}")
CODE = re.compile(
    r"\w[_./:\\]+\w|[a-z][A-Z]|[A-Za-z]-?\d|\d-?[A-Za-z]|\d-\d|\w(?:\+\+|#)|^--?\w|^\.\w|^[A-Z]{5,}$|\d{5}"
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


def parts(words: list[str]) -> list[str]:
    """The pieces of camelCase words, and the short form of hashes."""
    pieces = []
    for word in words:
        if word.isalpha() and (word.islower() or word.istitle()):
            continue
        if len(word) > SHORT_HASH_CHARS and HASH.fullmatch(word.lower()):
            pieces.append(word[:SHORT_HASH_CHARS])
        elif len(humps := HUMP.split(word)) > 1:
            pieces += humps
    return pieces


def for_index(text: str) -> str:
    """Its words in order, for phrases, and then the further terms that it can be found by."""
    words = split(text)
    in_order = spaced([*words, *parts(words)])
    if in_order.isascii():
        return in_order
    grams = [gram for word in words if letters.is_unspaced(word) for gram in letters.grams_to_index(word)]
    return " ".join([in_order, *grams])


def phrase(text: str) -> str:
    """Only letters, digits and spaces get inside the quotes, which makes any text a valid query."""
    return f'"{spaced(split(text))}"'


def parse(text: str) -> Query:
    text = TRACE_NOISE.sub(" ", text)
    words = telling_words(text)
    if len(words) > MAX_TERMS:  # a stack trace has its message at one end or the other
        words = words[: MAX_TERMS // 2] + words[-MAX_TERMS // 2 :]
    is_latin = sum(word.isascii() for word in words) * 2 > len(words)
    literals, is_exact = _literals(text, is_latin)
    flat = dict.fromkeys(flatten(literal) for literal in literals if split(literal))
    return Query(
        text=text,
        terms=tuple(map(phrase, words)),
        words=tuple(words),
        literals=tuple(flat)[-MAX_LITERALS:],
        is_exact=is_exact and bool(flat),
        is_latin=is_latin,
    )


def telling_words(text: str) -> list[str]:
    """Each once, as the index has them, and without stop words unless there are no others."""
    typed = split(text)
    words: list[str] = []
    for word in [*typed, *parts(typed)]:
        if letters.is_unspaced(word):
            words += letters.grams_to_find(word)
        else:
            words.append(word.casefold())
    telling = [word for word in words if word not in STOP_WORDS]
    return list(dict.fromkeys(telling or words))


def _literals(text: str, is_latin: bool) -> tuple[list[str], bool]:
    """What is to be found letter for letter, and whether that is all of the query or only a clue in a sentence."""
    quoted = QUOTED.findall(text)
    chunks = [chunk.strip("\"'`“”()[]{}<>,;:!?").rstrip(".") for chunk in QUOTED.sub(" ", text).split()]
    code = [chunk for chunk in chunks if len(chunk) <= MAX_LITERAL_CHARS and CODE.search(chunk)]
    is_short = not quoted and len(text) <= MAX_LITERAL_CHARS and len(chunks) <= MAX_PHRASE_CHUNKS
    whole = " ".join(chunks)
    if is_short and not is_latin:
        return [whole], True
    is_compound = len(chunks) == 1 and len(split(text)) > 1  # x-request-id
    if is_short and (is_compound or FLAG.search(text)):  # rm -rf
        return [whole, *code], True
    return [*quoted, *code], len(code) == len(chunks)


def is_english_enough(text: str) -> bool:
    """Whether the English model can stand for a text. It takes all text in another script to mean the same."""
    return letters.foreign_share(text) <= MAX_FOREIGN_SHARE


def holds(flat_text: str, literal: str) -> bool:
    """Whether a flattened text has the literal, and not merely a longer name that contains it."""
    if HASH.fullmatch(literal):  # either side may have the short form
        found = re.findall(rf"\b{literal[:7]}[0-9a-f]*", flat_text)
        return any(one.startswith(literal) or literal.startswith(one) for one in found)
    if literal not in flat_text:
        return False
    before = r"(?<!\w)" if _needs_a_boundary(literal[0]) else ""
    after = r"(?!\w)" if _needs_a_boundary(literal[-1]) else ""
    return bool(re.search(before + re.escape(literal) + after, flat_text, re.ASCII))


def _needs_a_boundary(letter: str) -> bool:
    return letter.isalnum() and not letters.is_unspaced(letter)


def marker(query: Query) -> re.Pattern[str] | None:
    """Finds the query's words in a text, roughly as the stemmer would."""
    stems = [re.sub(r"(?<=\w{4})(ing|ed|es|s)$", "", word) for word in query.words]
    patterns = [re.escape(literal) for literal in (*query.literals, *_as_typed(query))]
    patterns += [rf"(?:\b|_|(?-i:(?=[A-Z]))){stem}(?-i:[a-z]{{0,4}})" if stem.isascii() else stem for stem in stems]
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)), re.IGNORECASE) if patterns else None


def _as_typed(query: Query) -> list[str]:
    """Its words that the index spells otherwise, such as résumé or настройки."""
    changed = [word for word in WORD.findall(query.text) if fold(word) != word][:MAX_TERMS]
    grams = [gram for word in changed if letters.is_unspaced(word) for gram in letters.grams_to_find(word)]
    return [*changed, *grams[:MAX_TERMS]]


def snippet(text: str, query: Query | None = None) -> str:
    """The part of a text where most of the query's words are."""
    if not query:
        return snippets.cut(text)
    return snippets.cut(text, query.literals + query.words)
