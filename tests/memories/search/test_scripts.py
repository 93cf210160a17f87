"""Searching text in scripts other than Latin."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.index import analyzer, bm25
from memories.text import letters
from tests.support.search import import_titles

TEXTS = {
    "thai": "การทดสอบระบบชำระเงินต้องใช้ฐานข้อมูลจริง",
    "lao": "ລະບົບຊຳລະເງິນຕ້ອງໃຊ້ຖານຂໍ້ມູນ",
    "khmer": "ការសាកល្បងប្រព័ន្ធទូទាត់ត្រូវការទិន្នន័យ",
    "burmese": "ငွေပေးချေမှုစနစ်ကိုစမ်းသပ်ရန်",
    "hindi": "ताला लगाने के बाद ही सूची बदलें",
    "tamil": "தரவுத்தளம் மெதுவாக உள்ளது",
    "arabic": "قَاعِدَةُ البَيَانَاتِ بطيئة",
    "persian": "كتاب جديد",
    "hebrew": "מסד הַנְּתוּנִים איטי",
    "greek": "Η ΒΑΣΗ ΔΕΔΟΜΕΝΩΝ είναι αργός κόμβος",
    "japanese": "時々useEffectが無限ループする",
}
FOUND = {
    "ชำระเงิน": "thai",
    "ใช้": "thai",
    "ทำไมระบบชำระเงินถึงช้า": "thai",
    "ຖານຂໍ້ມູນ": "lao",
    "ទូទាត់": "khmer",
    "စနစ်": "burmese",
    "ताला": "hindi",
    "தரவுத்தளம்": "tamil",
    "البيانات": "arabic",
    "کتاب": "persian",
    "הנתונים": "hebrew",
    "δεδομένων": "greek",
    "ΚΟΜΒΟΣ": "greek",
    "時々": "japanese",
    "useEffect": "japanese",
}
ABSENT = ["तेल", "சதம்", "ขนมปัง", "ใช่"]


@pytest.fixture
def texts(pilot, shop):
    import_titles(pilot, shop, TEXTS.values())


def test_a_word_is_found_in_any_script(pilot, shop, texts):
    for word, key in FOUND.items():
        assert pilot.titles(shop, word) == [TEXTS[key]], word


def test_a_word_that_only_shares_letters_is_not_found(pilot, shop, texts):
    for word in ABSENT:
        assert pilot.titles(shop, word) == [], word


@given(st.text(st.characters(max_codepoint=0xD7FF), max_size=30))
def test_a_text_has_every_term_that_it_asks_for(text):
    asked = bm25.stem_words(analyzer.significant_words(text))
    indexed = bm25.stem_words([analyzer.index_terms(text)])
    assert set(asked) <= set(indexed)


@given(st.text(st.characters(max_codepoint=127, exclude_characters="#+")))
def test_ascii_is_split_as_any_other_text(text):
    assert letters.split_words(text) == letters.WORD.findall(text)


MIXED = [
    "決済 webhook の再送は idempotency key で防ぐ",
    "Stripe webhook retry の間隔は三日まで伸びる",
    "ログイン画面の session cookie が Safari で消える",
    "The payment provider notifies us again when a callback times out",
    "Callbacks from the billing service are delivered more than once",
    "A webhook is an HTTP callback",
    "Browsers drop third-party login tokens",
]


def test_mixed_japanese_and_english_ranks_no_lower_than_by_words_alone(pilot, shop, request):
    def places():
        found = {}
        for query in ("webhook retry", "payment webhook", "cookie が消える session"):
            for place, title in enumerate(pilot.titles(shop, query)):
                found[query, title] = place
        return found

    import_titles(pilot, shop, MIXED)
    by_words = places()
    request.getfixturevalue("model")
    with_meaning = places()
    assert with_meaning != by_words
    for (query, title), place in by_words.items():
        if not title.isascii():
            assert with_meaning[query, title] <= place


CHANGED_BY_NORMALIZING = ["настройки", "ชำระ", "résumé", "được", "ｻｰﾊﾞｰ", "Straße"]


def among_filler(word):
    """Normalizing makes the filler before it longer."""
    return "ﬁller ß " * 60 + word + " filler" * 60


def test_a_word_whose_letters_are_normalized_is_in_its_snippet(pilot, shop):
    for word in CHANGED_BY_NORMALIZING:
        pilot.save(shop, "Late", among_filler(word))
        [row] = pilot.search(shop, word)
        assert word in row["snippet"]


@pytest.mark.parametrize("word", CHANGED_BY_NORMALIZING)
def test_a_word_whose_letters_are_normalized_is_marked_as_typed(word):
    marker = analyzer.highlight_pattern(analyzer.parse_query(word))
    assert marker.findall(among_filler(word)) == [word]


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("money.py", "money.pyを読みやすく直してください"),
        ("money.py", "请帮我修改money.py的计算逻辑"),
        ("請求書.py", "請求書.pyを読みやすく直してください"),
        ("बिल.py", "please tidy up and simplify बिल.py"),
    ],
)
def test_a_file_that_a_prompt_names_in_any_script_is_hinted(pilot, shop, name, prompt):
    pilot.commit(shop, {name: "CENTS = 100\n"})
    pilot.save(shop, "Whole cents", files=[name])
    assert "Whole cents" in pilot.context(shop, prompt=prompt)


@pytest.mark.parametrize("prompt", ["はい", "続けて", "да"])
def test_a_short_answer_in_another_script_gets_no_hint(pilot, shop, prompt):
    pilot.save(shop, "はい、と答えたら続けて入力する", "Ответ да открывает форму")
    assert pilot.context(shop, prompt=prompt) == ""
