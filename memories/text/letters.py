"""Splitting text into words for search, in any script, including those written without spaces."""

import re
import unicodedata
from itertools import chain

# Chinese, Japanese and Korean, where a word is one letter or a few.
SYLLABIC = (
    "\u1100-\u11ff\u3005-\u3007\u3040-\u312f\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua48f\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# Thai, Lao, Burmese, Khmer and their neighbours: alphabets that are written without spaces.
ALPHABETIC = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"
UNSPACED = SYLLABIC + ALPHABETIC
SHORTEST_GRAM = 2
SYLLABIC_GRAM = 2
ALPHABETIC_GRAM = 3  # any two letters of an alphabet are in too many words

# Vowel signs and tone marks, which `\w` leaves out.
MARK_BLOCKS = chain(range(0x0300, 0x3100), range(0xA600, 0xAC00))
MARKS = "".join(letter for letter in map(chr, MARK_BLOCKS) if unicodedata.category(letter).startswith("M"))

UNSPACED_LETTER = re.compile(rf"(?=\w)[{UNSPACED}][{MARKS}]*")
ALPHABETIC_LETTER = re.compile(f"[{ALPHABETIC}]")
WORD = re.compile(rf"(?:{UNSPACED_LETTER.pattern})+|(?:[^\W_{UNSPACED}]+[{MARKS}]*)+")
SYMBOL_NAMES = {"#": "sharp ", "++": "plusplus "}
SYMBOLIC = re.compile(r"(?<=[A-Za-z])(\+\+|#)(?![A-Za-z])")
# What a writer may leave out: accents, Hebrew and Arabic vowel points, soft hyphens, joiners and variant forms.
ACCENT = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670\u200d\ufe00-\ufe0f]"
)
PERSIAN_FORMS = {"\u06a9": "\u0643", "\u06cc": "\u064a"}  # of kaf and yeh, which keyboards mix with the Arabic ones
PLAIN_LETTERS = str.maketrans(
    {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "ı": "i", **PERSIAN_FORMS}
)
ASCII_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum()}
LATIN_LETTER = re.compile("[A-Za-z]")
NON_LATIN_LETTER = re.compile(r"[^\W\d\x00-\x7f]")
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being but by can could did do does doing
    for from had has have having he her here him his how i if in into is it its just me my of on or our s she should
    so some such t than that the their them then there these they this those to too us was we were what when where
    which while who whom why will with would you your""".split()  # noqa: SIM905
)


def strip_accents(text: str) -> str:
    """Remove accents and replace variant forms of letters. Upper and lower case are kept."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    without_accents = ACCENT.sub("", decomposed)
    composed = unicodedata.normalize("NFC", without_accents)
    return composed.translate(PLAIN_LETTERS)


def normalize_text(text: str) -> str:
    """Return the text without accents, in lower case and on one line, for comparing."""
    lower = strip_accents(text).casefold()
    return " ".join(lower.split())


def split_words(text: str) -> list[str]:
    """Return a text's words, without accents. A run in a script that has no spaces counts as one word.

    C++ and C# are spelled out, so that they stay apart from C.
    """
    text = strip_accents(text)
    if "#" in text or "++" in text:
        text = SYMBOLIC.sub(lambda symbol: SYMBOL_NAMES[symbol[1]], text)
    if text.isascii():  # the same words, in a fifth of the time
        return text.translate(ASCII_SEPARATORS).split()
    return WORD.findall(text)


def index_text(words: list[str]) -> str:
    """Join words for the index. Scripts without spaces are split into letters, so that a phrase finds any word."""
    text = " ".join(words)
    if text.isascii():
        return text
    return UNSPACED_LETTER.sub(r" \g<0> ", text).casefold()  # the index folds the case of ASCII by itself


def is_unspaced(word: str) -> bool:
    """Return whether a word is in a script that is written without spaces."""
    return not word.isascii() and bool(UNSPACED_LETTER.match(word))


def grams_to_find(run: str) -> list[str]:
    """Return the overlapping pieces by which to search for a run of letters that cannot be split into words."""
    return _grams(run, _gram_size(run)) or [run]


def grams_to_index(run: str) -> list[str]:
    """Return every piece of a run that `grams_to_find` can ask for, except single letters."""
    grams = []
    for size in range(SHORTEST_GRAM, _gram_size(run) + 1):
        grams += _grams(run, size)
    return grams


def _gram_size(run: str) -> int:
    if ALPHABETIC_LETTER.match(run):
        return ALPHABETIC_GRAM
    return SYLLABIC_GRAM


def _grams(run: str, size: int) -> list[str]:
    letters = UNSPACED_LETTER.findall(run)
    starts = range(len(letters) - size + 1)
    return ["".join(letters[start : start + size]) for start in starts]


def non_latin_share(text: str) -> float:
    """Return the share of a text's letters that are not Latin, from 0 to 1."""
    if text.isascii():
        return 0
    unaccented = strip_accents(text)
    non_latin = len(NON_LATIN_LETTER.findall(unaccented))
    if not non_latin:
        return 0
    latin = len(LATIN_LETTER.findall(unaccented))
    return non_latin / (non_latin + latin)
