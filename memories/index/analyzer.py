"""Turns text into the terms of the index, and a query into terms and literals. Both must agree, so both are here."""

import re
from dataclasses import dataclass, replace

from memories.text import letters, snippets
from memories.text.letters import STOP_WORDS, WORD, index_text, normalize_text, split_words, strip_accents

MAX_TERMS = 48
MAX_LITERALS = 12
MAX_LITERAL_CHARS = 200
MAX_PHRASE_CHUNKS = 4  # of a command, or of words in another script, that is taken as typed
SHORT_HASH_CHARS = 7
MAX_STARTS = 3
MIN_START_CHARS = 3  # fewer begin too many words
MAX_FOREIGN_SHARE = 0.05  # of a text's letters that may be in a script which the model cannot read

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
# With these and small talk alone, a prompt says to go on, or how it went.
GO_AHEAD_WORDS = frozenset(
    """add afternoon agree agreed approve approved both broken change changes check didn doesn error evening everything
    explain failed failing fails finish fix fixed give implement issue issues left ll look make maybe more morning not
    off one plan problem proposed re recommended resume same ship start still take things think understand ve way well
    work worked working""".split()  # noqa: SIM905
)
UNIMPORTANT_WORDS = STOP_WORDS | SMALL_TALK | GO_AHEAD_WORDS


@dataclass(frozen=True)
class Query:
    text: str
    words: tuple[str, ...]  # normalized, each once, and without stop words
    literals: tuple[str, ...]  # identifiers, paths and quoted phrases, to be found letter for letter
    is_exact: bool  # the literals are the whole query, so similar text will not do
    is_latin: bool  # most of its words are in the Latin script
    starts: tuple[str, ...] = ()  # those of its words that also match as the start of a longer one


def parse_query(text: str) -> Query:
    text = TRACE_NOISE.sub(" ", text)
    words = significant_words(text)
    if len(words) > MAX_TERMS:  # a stack trace has its message at one end or the other
        half = MAX_TERMS // 2
        words = words[:half] + words[-half:]
    latin_words = [word for word in words if word.isascii()]
    is_latin = len(latin_words) > len(words) / 2
    typed_literals, is_exact = _find_literals(text, is_latin)
    normalized = [normalize_text(literal) for literal in typed_literals if split_words(literal)]
    literals = tuple(dict.fromkeys(normalized))
    return Query(
        text=text,
        words=tuple(words),
        literals=literals[-MAX_LITERALS:],
        is_exact=is_exact and bool(literals),
        is_latin=is_latin,
    )


def with_word_starts(query: Query) -> Query:
    """Return a short query with its words taken as possibly unfinished. Text in quotes is finished."""
    if len(query.words) > MAX_STARTS or QUOTED.search(query.text):
        return query
    return replace(query, starts=tuple(word for word in query.words if len(word) >= MIN_START_CHARS))


def important_words(words: list[str]) -> list[str]:
    """Return those of a prompt's `significant_words` that say what it is about."""
    return [word for word in words if word not in UNIMPORTANT_WORDS and len(word) > 1 and not word.isdigit()]


def significant_words(text: str) -> list[str]:
    """Return a text's words, normalized and each once. Stop words are left out unless there are no others."""
    typed = split_words(text)
    words: list[str] = []
    for word in typed + _subwords(typed):
        if letters.is_unspaced(word):
            words += letters.grams_to_find(word)
        else:
            words.append(word.casefold())
    significant = [word for word in words if word not in STOP_WORDS]
    return list(dict.fromkeys(significant or words))


def _subwords(words: list[str]) -> list[str]:
    """Return the pieces of camelCase words, and the short form of hashes."""
    pieces = []
    for word in words:
        if word.isalpha() and (word.islower() or word.istitle()):
            continue
        if len(word) > SHORT_HASH_CHARS and HASH.fullmatch(word.lower()):
            pieces.append(word[:SHORT_HASH_CHARS])
            continue
        camel_parts = CAMEL_CASE_BOUNDARY.split(word)
        if len(camel_parts) > 1:
            pieces += camel_parts
    return pieces


def _find_literals(text: str, is_latin: bool) -> tuple[list[str], bool]:
    """Return what must be found letter for letter, and whether that is the whole query or a clue in a sentence."""
    quoted = QUOTED.findall(text)
    unquoted = QUOTED.sub(" ", text)
    chunks = [chunk.strip(PUNCTUATION).rstrip(".") for chunk in unquoted.split()]
    code = [chunk for chunk in chunks if len(chunk) <= MAX_LITERAL_CHARS and CODE.search(chunk)]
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


def index_terms(text: str) -> str:
    """Return a text as FTS5 stores it: its words in order, for phrases, and then further terms to find it by."""
    words = split_words(text)
    in_order = index_text(words + _subwords(words))
    if in_order.isascii():
        return in_order
    terms = [in_order]
    for word in words:
        if letters.is_unspaced(word):
            terms += letters.grams_to_index(word)
    return " ".join(terms)


def fts_phrase(text: str) -> str:
    """Quote a text as an FTS5 phrase. Only letters, digits and spaces get inside, so any text is a valid query."""
    return f'"{index_text(split_words(text))}"'


def indexed_form(literal: str) -> str:
    """Return what to look a literal up by. A hash is indexed by its short form, however long a text has it."""
    if HASH.fullmatch(literal):
        return literal[:SHORT_HASH_CHARS]
    return literal


def is_english_enough(text: str) -> bool:
    """Whether the English model can embed a text. To that model, all text in another script means the same."""
    return letters.non_latin_share(text) <= MAX_FOREIGN_SHARE


def has_literal(normalized_text: str, literal: str) -> bool:
    """Whether a normalized text has the literal, and not merely a longer name that contains it."""
    if HASH.fullmatch(literal):  # either side may have the shorter form
        hashes = re.findall(rf"\b{literal[:SHORT_HASH_CHARS]}[0-9a-f]*", normalized_text)
        return any(other.startswith(literal) or literal.startswith(other) for other in hashes)
    if literal not in normalized_text:
        return False
    pattern = re.escape(literal)
    if _needs_a_boundary(literal[0]):
        pattern = rf"(?<!\w){pattern}"
    if _needs_a_boundary(literal[-1]):
        pattern = rf"{pattern}(?!\w)"
    return bool(re.search(pattern, normalized_text, re.ASCII))


def _needs_a_boundary(letter: str) -> bool:
    return letter.isalnum() and not letters.is_unspaced(letter)


def highlight_pattern(query: Query) -> re.Pattern[str] | None:
    """Return a pattern that finds the query's words in a text, roughly as the stemmer would."""
    exact = [*query.literals, *_as_typed(query)]
    patterns = [re.escape(text) for text in exact]
    for word in query.words:
        stem = ENDING.sub("", word)
        patterns.append(WORD_START + stem + ANY_ENDING if stem.isascii() else stem)
    if not patterns:
        return None
    patterns.sort(key=len, reverse=True)
    return re.compile("|".join(patterns), re.IGNORECASE)


def _as_typed(query: Query) -> list[str]:
    """Return the query's words as typed, where the index spells them otherwise, such as résumé or настройки."""
    changed = [word for word in WORD.findall(query.text) if strip_accents(word) != word][:MAX_TERMS]
    grams = []
    for word in changed:
        if letters.is_unspaced(word):
            grams += letters.grams_to_find(word)
    return changed + grams[:MAX_TERMS]


def query_snippet(text: str, query: Query, length: int = snippets.SNIPPET_CHARS) -> str:
    """Return the part of a text where most of the query's words are, with any ending."""
    stems = [ENDING.sub("", word) for word in query.words]
    return snippets.cut_snippet(text, [*query.literals, *stems], length)
