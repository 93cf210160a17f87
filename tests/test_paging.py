import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memories.search import find, history_ranking, ranking
from tests.machine import archive_line

TOPICS = ["rounding", "export", "currency", "footer", "reminder"]
AUTHORS = ["ann@example.com", "joann@example.com"]
COUNT = 45
ROW = re.compile(r'href="/memories/(\d+)/"')


def invoice(number):
    return {
        "title": f"Invoice {TOPICS[number % 5]} rule {number}",
        "narrative": "It matters. " * (number % 7),
        "type": "decision" if number % 3 else "bugfix",
        "author": AUTHORS[number % 2],
        "filesModified": ["removed.py" if number % 4 == 0 else "cart.py"],
    }


def load(pilot, shop, count):
    pilot.commit(shop, {"removed.py": "b = 2\n"})
    archive = pilot.write("a.jsonl", "".join(archive_line(f"u{n}", **invoice(n)) for n in range(count)))
    pilot.cli("import_memories", archive, "--project", shop)
    (shop / "removed.py").unlink()


@pytest.fixture
def shallow(monkeypatch):
    """So that a few memories go through every pool."""
    monkeypatch.setattr(ranking, "POOLS", (6, 20, 100))
    monkeypatch.setattr(history_ranking, "POOLS", (6, 20, 100))


def paged(pilot, shop, limits, by_rows=False, **options):
    rows, offset = [], 0
    for limit in limits:
        page = pilot.ok("GET", "/search", cwd=shop, limit=limit, offset=offset, **options)
        rows += page["results"]
        offset += len(page["results"]) if by_rows else limit
        if not page["has_more"]:
            return rows
    raise AssertionError("The pages do not end.")


def is_match(number, options):
    memory = invoice(number)
    state = "gone" if memory["filesModified"] == ["removed.py"] else "unchanged"
    return (
        options.get("type", memory["type"]) == memory["type"]
        and options.get("author", "") in memory["author"]
        and options.get("file", memory["filesModified"][0]) in memory["filesModified"]
        and options.get("freshness", state) == state
    )


FILTERS = st.fixed_dictionaries(
    {"query": st.sampled_from(["invoice", "invoice export", ""])},
    optional={
        "type": st.sampled_from(["decision", "bugfix"]),
        "author": st.sampled_from(AUTHORS),
        "file": st.sampled_from(["cart.py", "removed.py"]),
        "freshness": st.sampled_from(["gone", "unchanged"]),
        "scope": st.sampled_from(["all", "memories"]),
    },
)


@pytest.mark.parametrize("with_model", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_any_paging_of_any_filter_gives_each_match_once(pilot, shop, shallow, with_model, request):
    if with_model:
        request.getfixturevalue("model")
    load(pilot, shop, COUNT)
    pilot.cli("reindex")

    @settings(max_examples=15)
    @given(FILTERS, st.lists(st.integers(3, 30), min_size=1, max_size=3))
    def check(options, limits):
        rows = paged(pilot, shop, limits * COUNT, **options)
        assert sorted(row["uid"] for row in rows) == sorted(f"u{n}" for n in range(COUNT) if is_match(n, options))

    check()


def test_any_paging_of_memories_and_history_gives_each_once(pilot, shop, shallow):
    load(pilot, shop, 7)
    for session, count in enumerate([12, 5, 1]):
        pilot.tell(shop, *(f"invoice note {number}" for number in range(count)), session=str(session))

    @settings(max_examples=15)
    @given(st.integers(1, 30), st.booleans(), st.sampled_from([("all", 25), ("history", 18), ("memories", 25)]))
    def check(limit, by_rows, scope_and_count):
        scope, count = scope_and_count
        ids = [row["id"] for row in paged(pilot, shop, [limit] * 40, by_rows, query="invoice", scope=scope)]
        assert len(ids) == len(set(ids)) == count

    check()


def test_the_last_page_says_when_matches_were_left_out(pilot, shop, monkeypatch):
    monkeypatch.setattr(ranking, "POOLS", (3, 6))
    load(pilot, shop, 10)
    assert pilot.ok("GET", "/search", cwd=shop, query="invoice", freshness="gone")["notices"] == [find.CUT_SHORT]


def console_ids(pilot, **query):
    browser, ids = pilot.browser(), []
    for page in range(1, 10):
        text = browser.get("/", query | {"page": page}).text
        ids += ROW.findall(text)
        if 'rel="next"' not in text:
            return ids
    raise AssertionError("The pages do not end.")


def test_the_consoles_pages_hold_each_match_once(pilot, shop):
    load(pilot, shop, 90)
    pilot.tell(shop, "An invoice that waits to be distilled")
    ids = console_ids(pilot, q="invoice")
    assert len(ids) == len(set(ids)) == 90


def test_the_consoles_freshness_filter_covers_all_matches(pilot, shop):
    load(pilot, shop, 160)
    assert len(set(console_ids(pilot, q="invoice", freshness="gone"))) == 40


def test_the_consoles_author_filter_is_exact(pilot, shop):
    load(pilot, shop, 6)
    assert len(console_ids(pilot, q="invoice", author="ann@example.com")) == 3
