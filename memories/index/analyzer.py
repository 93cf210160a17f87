"""Turning what programmers type into FTS5 terms. Both the index and the query go through here."""

import re
from dataclasses import dataclass

from memories.text import letters, strings
from memories.text.letters import STOP_WORDS, WORD, index_text, normalize_text, split_words, strip_accents

MAX_TERMS = 48
MAX_LITERALS = 12
MAX_LITERAL_CHARS = 200
MAX_PHRASE_CHUNKS = 4  # of a command, or of words in another script, that is taken as typed
SHORT_HASH_CHARS = 7
MAX_FOREIGN_SHARE = 0.05  # of a text's letters

CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
FLAG = re.compile(r" --?\w")
QUOTED = re.compile(r'["“`]([^"“”`\n]{1,200})["”`]')
TRACE_NOISE = re.compile(
    r'Traceback \(most recent call last\):|File "(?:[^"\n]{0,300}/)?(?=[^"/\n]{1,100}", line )'
    r'|(?:\.py)?", line \d+(?:, in <module>)?'
)
HASH = re.compile(r"(?=[a-f]*\d)[0-9a-f]{7,64}")
CODE = re.compile(
    r"\w[_./:\\]+\w"  # snake_case, a path or a qualified name
    r"|[a-z][A-Z]"  # camelCase
    r"|[A-Za-z]-?\d|\d-?[A-Za-z]|\d-\d"  # v2, utf-8, 2026-03-14
    r"|\w(?:\+\+|#)"  # C++, C#
    r"|^--?\w|^\.\w"  # --force, .env
    r"|^[A-Z]{5,}$|\d{5}"  # ECONNRESET, a long number
)
WORD_START = r"(?:\b|_|(?-i:(?=[A-Z])))"  # also inside snake_case and camelCase
PUNCTUATION = "\"'`“”()[]{}<>,;:!?"
ENDING = re.compile(r"(?<=\w{4})(ing|ed|es|s)$")
ANY_ENDING = "(?-i:[a-z]{0,4})"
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
    is_exact: bool  # the literals are the whole query, so similar text will not do
    is_latin: bool


def subwords(words: list[str]) -> list[str]:
    """The pieces of camelCase words, and the short form of hashes."""
    pieces = []
    for word in words:
        if word.isalpha() and (word.islower() or word.istitle()):
            continue
        if len(word) > SHORT_HASH_CHARS and HASH.fullmatch(word.lower()):
            pieces.append(word[:SHORT_HASH_CHARS])
            continue
        humps = CAMEL_CASE_BOUNDARY.split(word)
        if len(humps) > 1:
            pieces += humps
    return pieces


def index_terms(text: str) -> str:
    """Its words in order, for phrases, and then the further terms that it can be found by."""
    words = split_words(text)
    in_order = index_text(words + subwords(words))
    if in_order.isascii():
        return in_order
    terms = [in_order]
    for word in words:
        if letters.is_unspaced(word):
            terms += letters.grams_to_index(word)
    return " ".join(terms)


def fts_phrase(text: str) -> str:
    """Only letters, digits and spaces get inside the quotes, which makes any text a valid query."""
    return f'"{index_text(split_words(text))}"'


def indexed_form(literal: str) -> str:
    """What to look a literal up by. A hash is indexed by its short form, whatever length a text has it in."""
    if HASH.fullmatch(literal):
        return literal[:SHORT_HASH_CHARS]
    return literal


def parse_query(text: str) -> Query:
    text = TRACE_NOISE.sub(" ", text)
    words = significant_words(text)
    if len(words) > MAX_TERMS:  # a stack trace has its message at one end or the other
        half = MAX_TERMS // 2
        words = words[:half] + words[-half:]
    latin_words = [word for word in words if word.isascii()]
    is_latin = len(latin_words) > len(words) / 2
    typed_literals, is_exact = _literals(text, is_latin)
    flattened = [normalize_text(literal) for literal in typed_literals if split_words(literal)]
    literals = tuple(dict.fromkeys(flattened))
    return Query(
        text=text,
        terms=tuple(map(fts_phrase, words)),
        words=tuple(words),
        literals=literals[-MAX_LITERALS:],
        is_exact=is_exact and bool(literals),
        is_latin=is_latin,
    )


def significant_words(text: str) -> list[str]:
    """Each once, as the index has them, and without stop words unless there are no others."""
    typed = split_words(text)
    words: list[str] = []
    for word in typed + subwords(typed):
        if letters.is_unspaced(word):
            words += letters.grams_to_find(word)
        else:
            words.append(word.casefold())
    telling = [word for word in words if word not in STOP_WORDS]
    return list(dict.fromkeys(telling or words))


def _literals(text: str, is_latin: bool) -> tuple[list[str], bool]:
    """What is to be found letter for letter, and whether that is all of the query or only a clue in a sentence."""
    quoted = QUOTED.findall(text)
    unquoted = QUOTED.sub(" ", text)
    chunks = [_without_punctuation(chunk) for chunk in unquoted.split()]
    code = [chunk for chunk in chunks if _is_code(chunk)]
    is_short = len(text) <= MAX_LITERAL_CHARS and len(chunks) <= MAX_PHRASE_CHUNKS
    if is_short and not quoted:
        whole = " ".join(chunks)
        if not is_latin:
            return [whole], True
        is_compound = len(chunks) == 1 and len(split_words(text)) > 1  # x-request-id
        if is_compound or FLAG.search(text):  # rm -rf
            return [whole, *code], True
    is_only_code = len(code) == len(chunks)
    return quoted + code, is_only_code


def _without_punctuation(chunk: str) -> str:
    return chunk.strip(PUNCTUATION).rstrip(".")


def _is_code(chunk: str) -> bool:
    return len(chunk) <= MAX_LITERAL_CHARS and bool(CODE.search(chunk))


def is_english_enough(text: str) -> bool:
    """Whether the English model can embed a text. To that model, all text in another script means the same."""
    return letters.non_latin_share(text) <= MAX_FOREIGN_SHARE


def has_literal(flat_text: str, literal: str) -> bool:
    """Whether a flattened text has the literal, and not merely a longer name that contains it."""
    if HASH.fullmatch(literal):
        return _holds_hash(flat_text, literal)
    if literal not in flat_text:
        return False
    pattern = re.escape(literal)
    if _needs_a_boundary(literal[0]):
        pattern = rf"(?<!\w){pattern}"
    if _needs_a_boundary(literal[-1]):
        pattern = rf"{pattern}(?!\w)"
    return bool(re.search(pattern, flat_text, re.ASCII))


def _holds_hash(flat_text: str, wanted: str) -> bool:
    """Either side may have the shorter form."""
    short = wanted[:SHORT_HASH_CHARS]
    found = re.findall(rf"\b{short}[0-9a-f]*", flat_text)
    return any(one.startswith(wanted) or wanted.startswith(one) for one in found)


def _needs_a_boundary(letter: str) -> bool:
    return letter.isalnum() and not letters.is_unspaced(letter)


def highlight_pattern(query: Query) -> re.Pattern[str] | None:
    """A pattern that finds the query's words in a text, roughly as the stemmer would."""
    exact = [*query.literals, *_as_typed(query)]
    patterns = [re.escape(text) for text in exact]
    patterns += map(_any_form_of, query.words)
    if not patterns:
        return None
    patterns.sort(key=len, reverse=True)
    return re.compile("|".join(patterns), re.IGNORECASE)


def _any_form_of(word: str) -> str:
    stem = ENDING.sub("", word)
    if not stem.isascii():
        return stem
    return WORD_START + stem + ANY_ENDING


def _as_typed(query: Query) -> list[str]:
    """Its words that the index spells otherwise, such as résumé or настройки."""
    typed = WORD.findall(query.text)
    changed = [word for word in typed if strip_accents(word) != word]
    changed = changed[:MAX_TERMS]
    grams = []
    for word in changed:
        if letters.is_unspaced(word):
            grams += letters.grams_to_find(word)
    return changed + grams[:MAX_TERMS]


def query_snippet(text: str, query: Query | None = None) -> str:
    """The part of a text where most of the query's words are."""
    if not query:
        return strings.cut_snippet(text)
    return strings.cut_snippet(text, query.literals + query.words)
