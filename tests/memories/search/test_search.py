"""What a search finds, and in which order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.index import bm25, vectors
from tests.support.search import import_titles

CORPUS = {
    "lookup": "getUserById returns None for deleted accounts",
    "users": "Each user has an id, and you get a user by asking for that id",
    "cpp": "The C++ parser needs exceptions",
    "c": "The C parser is plain C",
    "clean": "Never run rm -rf in the build folder",
    "path": "The import cycle starts in src/a.py",
    "paths": "A src folder holds each py file, a py file per src module",
    "date": "The outage of 2026-03-14 was DNS",
    "dates": "Between 2026-04-03 and 2026-05-14 nothing happened",
    "accent": "Le café est déjà prêt",
    "chinese": "我们的数据库连接很慢",
    "japanese": "キャッシュの設定を変更した",
    "korean": "서버가 재시작되었습니다",
    "hash": "Broken since 52b8c4e9430d1edc4ffc0a473e8882aed41d624b",
    "error": "ECONNRESET means that the proxy dropped an idle socket",
    "phrase": "The lock is held too long by the worker",
    "words": "A long worker held the lock, a lock too long held",
}
QUERIES = {
    "getUserById": "lookup",
    "why does getUserById fail": "lookup",
    "C++": "cpp",
    "rm -rf": "clean",
    "src/a.py": "path",
    "2026-03-14": "date",
    "cafe deja": "accent",
    "数据": "chinese",
    "設定": "japanese",
    "서버": "korean",
    "52b8c4e": "hash",
    "econnreset": "error",
    '"held too long"': "phrase",
    'Traceback (most recent call last):\n  File "x.py", line 3, in <module>\nOSError: [Errno 104] ECONNRESET': "error",
}
NONSENSE = ["xqzvw kjhgfd", "asdfghjkl", "?!", "天气"]
FTS5_SYNTAX = ['"', "*", "AND", "NEAR(", "x:y", "-", "^", "\0", "ⅷ", "゙"]


@pytest.fixture(params=["words", "words and meaning"])
def corpus(request, pilot, shop):
    if request.param == "words and meaning":
        request.getfixturevalue("model")
    import_titles(pilot, shop, CORPUS.values())


def test_what_programmers_type_ranks_first(pilot, shop, corpus):
    for query, key in QUERIES.items():
        assert pilot.titles(shop, query)[0] == CORPUS[key], query


def test_nonsense_finds_nothing(pilot, shop, corpus):
    for query in NONSENSE:
        assert pilot.titles(shop, query) == [], query


def test_an_identifier_is_found_by_its_words(pilot, shop):
    pilot.save(shop, CORPUS["lookup"])
    assert pilot.titles(shop, "user id") == [CORPUS["lookup"]]


def test_any_text_is_a_valid_query(pilot, shop):
    pilot.save(shop, "Something")
    operators = st.lists(st.sampled_from(FTS5_SYNTAX)).map(" ".join)

    @given(st.text() | operators)
    def check(query):
        response = pilot.api("GET", "/search", cwd=shop, query=query, file=query[:9])
        assert response.status_code == 200

    check()


def test_meaning_finds_what_words_miss(pilot, shop, model):
    import_titles(pilot, shop, ["Customers were billed twice for one purchase", "The logo is blurry on large screens"])
    assert pilot.titles(shop, "duplicate payment charge") == ["Customers were billed twice for one purchase"]


def test_the_shortlist_of_a_large_project_keeps_the_best(pilot, shop, model, monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_SCAN", 10)
    monkeypatch.setattr(vectors, "SHORTLIST", 8)
    best = "The build cache hides a stale header"
    others = [f"The build of part {number} is slow" for number in range(20)]
    import_titles(pilot, shop, [best, *others])
    assert pilot.titles(shop, "stale build")[0] == best


@pytest.fixture
def crashes(pilot, shop):
    pilot.save(shop, "Release notes mention x86_64", "They list each platform and its maintainers. " * 5)
    pilot.save(shop, "Editor crashes when saving", "On x86 with 64 bits.")


def test_an_identifier_decides_when_it_is_the_query(pilot, shop, crashes):
    assert pilot.titles(shop, "x86_64")[0] == "Release notes mention x86_64"


def test_an_identifier_is_only_a_clue_in_a_sentence(pilot, shop, crashes):
    assert pilot.titles(shop, "editor crashes saving on x86_64")[0] == "Editor crashes when saving"


def test_a_common_word_finds_what_was_saved_since_it_was_last_asked_for(pilot, shop, monkeypatch):
    monkeypatch.setattr(bm25, "MIN_DOCUMENTS_TO_CACHE", 1)
    pilot.save(shop, "Cents in the cart")
    pilot.search(shop, "cents")
    pilot.save(shop, "Invoices show cents")
    assert len(pilot.titles(shop, "cents")) == 2


def test_pending_evidence_has_a_row_after_the_memories(pilot, shop):
    import_titles(pilot, shop, [f"Cache step {number}" for number in range(12)])
    pilot.tell(shop, "cache cache cache")
    kinds = [row["kind"] for row in pilot.search(shop, "cache")]
    assert kinds == ["memory"] * 9 + ["evidence"]
