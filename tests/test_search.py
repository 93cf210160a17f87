import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from memories import caches
from memories.models import Project
from memories.search import embedding, index, postings, reach, vectors
from memories.search.filters import Where
from tests.machine import archive_line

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


@pytest.fixture(params=["words", "words and meaning"])
def corpus(request, pilot, shop):
    if "meaning" in request.param:
        request.getfixturevalue("model")
    for title in CORPUS.values():
        pilot.save(shop, title)


def test_what_programmers_type_ranks_first(pilot, shop, corpus):
    assert {query: pilot.titles(shop, query)[0] for query in QUERIES} == {q: CORPUS[key] for q, key in QUERIES.items()}
    assert CORPUS["lookup"] in pilot.titles(shop, "user id")[:2]
    assert [pilot.titles(shop, nonsense) for nonsense in ("xqzvw kjhgfd", "asdfghjkl", "?!", "天气")] == [[]] * 4


def test_any_text_is_a_valid_query(pilot, shop):
    pilot.save(shop, "Something")

    @given(
        st.text() | st.lists(st.sampled_from(['"', "*", "AND", "NEAR(", "x:y", "-", "^", "\0", "ⅷ", "゙"])).map(" ".join)
    )
    def check(query):
        assert pilot.api("GET", "/search", cwd=shop, query=query, file=query[:9]).status_code == 200

    check()


def test_meaning_finds_what_words_miss_and_a_changed_model_rebuilds(pilot, shop, model, monkeypatch):
    pilot.save(shop, "Customers were billed twice for one purchase")
    pilot.save(shop, "The logo is blurry on large screens")
    assert pilot.titles(shop, "duplicate payment charge") == ["Customers were billed twice for one purchase"]
    monkeypatch.setattr(embedding, "RECIPE", "next")
    caches.clear()
    monkeypatch.setattr(vectors, "SCALE", -vectors.SCALE)  # such vectors point the other way
    assert pilot.titles(shop, "duplicate payment charge") == []
    assert "2 vectors" in pilot.cli("reindex") and pilot.status()["semantic_search"]


def test_without_the_model_status_says_so(pilot):
    assert "words alone" in pilot.cli("reindex") and "words only" in pilot.cli("status")


def test_pruning_in_a_large_project_keeps_the_best(pilot, shop, model, monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_SCAN", 10)
    monkeypatch.setattr(vectors, "SHORTLIST", 8)
    for title in ["The build cache hides a stale header", *(f"The build of part {n} is slow" for n in range(20))]:
        pilot.save(shop, title)
    assert pilot.titles(shop, "stale build")[0] == "The build cache hides a stale header"


def test_filters_paging_and_inactive_memories(pilot, shop):
    old = pilot.save(shop, "Queue on Redis", type="decision", files=[str(shop / "src/jobs.py")])
    assert pilot.titles(shop, "queue", file="src") == pilot.titles(shop, "queue", file="jobs.py") == ["Queue on Redis"]
    new = pilot.save(shop, "Queue on SQLite", supersedes=[old["id"]])
    gone = pilot.save(shop, "Queue on paper")
    assert pilot.ok("DELETE", f"/memories/{gone['id']}", reason="A joke")["retraction"]["reason"] == "A joke"
    assert pilot.titles(shop, "queue", author="DEV@", until=new["created_at"][:10]) == ["Queue on SQLite"]
    assert pilot.ok("GET", f"/memories/{old['id']}")["superseded_by"] == [new["id"]]
    for options in ({"type": "decision"}, {"author": "nobody"}, {"since": "2999-01-01"}, {"file": "obs.py"}):
        assert not pilot.titles(shop, "queue", **options)
    page = pilot.ok("GET", "/search", cwd=shop, query="queue", include_inactive=True, limit=2)
    assert page["has_more"] and len(pilot.search(shop, "queue", include_inactive=True, offset=2)) == 1
    assert "since" in pilot.api("GET", "/search", cwd=shop, query="x", since="01/02/2026").json()["detail"]


def test_the_timeline_and_pending_evidence(pilot, shop):
    ids = [pilot.save(shop, f"Cache step {n}")["id"] for n in range(12)]
    around = pilot.ok("GET", "/timeline", cwd=shop, anchor=ids[2], depth_before=1, depth_after=2)
    assert [row["id"] for row in around["results"]] == ids[1:5]
    pilot.tell(shop, "cache cache cache")
    assert [row["kind"] for row in pilot.search(shop, "cache")] == ["memory"] * 9 + ["evidence"]


@pytest.mark.parametrize("damage", ["delete", "empty", "overwrite", "scribble"])
def test_a_lost_index_is_rebuilt(pilot, shop, damage):
    pilot.save(shop, "Cents")
    assert pilot.titles(shop, "cents")
    path = pilot.data / "index.sqlite3"
    content = path.read_bytes()
    if damage == "delete":
        path.unlink()
    else:
        scribbled = content[:24] + b"\xff" * 4 + content[28:4096] + b"\xff" * (len(content) - 4096)
        path.write_bytes({"empty": b"", "overwrite": b"x" * 9000, "scribble": scribbled}[damage])
    assert pilot.titles(shop, "cents") == ["Cents"]


def test_an_internal_error_is_not_an_empty_result(pilot, shop, monkeypatch):
    pilot.save(shop, "Cents")
    monkeypatch.setattr(reach, "where", lambda *arguments: Where("not sql", [], is_narrow=False))
    assert pilot.api("GET", "/search", cwd=shop, query="cents").status_code >= 500


def test_freshness_follows_edits_renames_and_removals(pilot, shop):
    def freshness():
        return pilot.ok("GET", f"/memories/{memory['id']}", cwd=shop)["freshness"]

    memory = pilot.save(shop, "Rounding discount", "`apply_discount` rounds, unlike other_name.", files=["cart.py"])
    assert pilot.save(shop, "Rounding of everything else, such as a discount")["freshness"] is None
    assert freshness() == "unchanged"
    pilot.git(shop, "mv", "cart.py", "basket.py")
    assert freshness() == "unchanged"
    pilot.commit(shop)
    (shop / "basket.py").write_text("def apply_discount(cents): ...\n")
    assert freshness() == "changed" and pilot.search(shop, "rounding discount")[0]["id"] == memory["id"]
    (pilot.bin / "git").unlink()
    assert freshness() == "changed"  # the rename is known without Git
    (shop / "basket.py").write_text("def apply_discount_v2(cents): ...\n")
    assert [row["freshness"] for row in pilot.search(shop, "rounding discount")] == [None, "gone"]


def test_nothing_outside_the_checkout_is_read(pilot, shop):
    (outside := pilot.folder / "outside.py").write_text("secret_name = 1")
    (shop / "link.py").symlink_to(outside)
    pilot.save(shop, "About secret_name", files=["link.py", "../outside.py", str(outside)])
    assert pilot.sql("SELECT anchors FROM memories_memory") == [("{}",)]


def test_hints_come_once_and_only_on_a_strong_match(pilot, shop, model):
    def hint(prompt, session="s1"):
        return pilot.ok("POST", "/context", {"cwd": shop, "agent": "claude", "session": session, "prompt": prompt})[
            "text"
        ]

    title = "Payment webhooks arrive twice, so check the idempotency key"
    memory = pilot.save(shop, title)
    pilot.save(shop, "Yes, continue with the tests")
    assert [hint(prompt) for prompt in ("yes", "continue", "yes please continue", "make the logo bigger and blue")] == [
        ""
    ] * 4
    assert hint("why do payment webhooks arrive twice?").splitlines()[1:] == [f"#{memory['id']} {title}"]
    assert hint("payment webhooks still arrive twice") == ""
    assert hint("payment webhooks still arrive twice", session="s2")

    pilot.provider(
        "claude",
        findings=[{"type": "bugfix", "title": "Thumbnails leak file handles", "narrative": "", "evidence": [1]}],
    )
    pilot.tell(shop, "Look at thumbnails", agent="claude", session="s3")
    pilot.cli("flush")
    assert not hint("thumbnails leak file handles", session="s3") and hint("thumbnails leak file handles")


def test_pages_do_not_overlap_and_a_long_concept_hides_nothing(pilot, shop):
    (archive := pilot.home / "a.jsonl").write_text(
        "".join(archive_line(f"u{n}", "Kafka " + "lag " * n) for n in range(130))
    )
    pilot.cli("import_memories", archive, "--project", shop)
    body = "".join(f"# Kafka {n}\n\n{'Kafka topics. ' * 30}\n\n" for n in range(120))
    pilot.ok("PUT", "/knowledge/kafka", {"type": "Note", "title": "Kafka", "body": body}, cwd=shop)
    ids = [row["id"] for offset in range(0, 140, 20) for row in pilot.search(shop, "kafka", limit=20, offset=offset)]
    assert len(ids) == len(set(ids)) == 131


def test_an_error_in_a_query_leaves_the_index_alone(pilot, shop, monkeypatch):
    pilot.save(shop, "Cents")
    pilot.search(shop, "cents")
    build = index.part(Project.objects.get()).build
    monkeypatch.setattr(reach, "where", lambda *arguments: Where("no_such_column", [], is_narrow=False))
    pilot.api("GET", "/search", cwd=shop, query="cents")
    assert index.part(Project.objects.get()).build == build


@pytest.mark.parametrize("table", ["texts", "words_1", "words_1_data"])
def test_an_index_that_has_lost_a_table_is_rebuilt(pilot, shop, table):
    pilot.save(shop, "Cents in v2")
    pilot.search(shop, "cents")
    index.connect().execute(f"DROP TABLE {table}")
    index.close()
    assert pilot.titles(shop, "v2") == ["Cents in v2"]


def test_indexing_a_save_does_not_look_at_other_projects(pilot, shop):
    def queries_after_a_save():
        vectors.build_all()
        pilot.save(shop, "Cents")
        with CaptureQueriesContext(connection) as captured:
            vectors.build_all()
        return len(captured)

    alone = queries_after_a_save()
    for number in range(3):
        pilot.save(pilot.repository(f"other-{number}"), "Cents")
    assert queries_after_a_save() == alone


def test_a_gone_memory_with_the_words_in_its_title_stays_above_loose_matches(pilot, shop, model):
    gone = pilot.save(shop, "Invoice rounding is half-even", files=["cart.py"])
    for number in range(8):
        pilot.save(shop, f"Invoice totals, part {number}", "An invoice's total is subject to rounding.")
    (shop / "cart.py").unlink()
    assert pilot.search(shop, "invoice rounding")[0]["id"] == gone["id"]


@pytest.fixture
def crashes(pilot, shop):
    pilot.save(shop, "Release notes mention x86_64", "They list each platform and its maintainers. " * 5)
    pilot.save(shop, "Editor crashes when saving", "On x86 with 64 bits.")


def test_an_identifier_decides_when_it_is_the_query(pilot, shop, crashes):
    assert pilot.titles(shop, "x86_64")[0] == "Release notes mention x86_64"


def test_an_identifier_is_only_a_clue_in_a_sentence(pilot, shop, crashes):
    assert pilot.titles(shop, "editor crashes saving on x86_64")[0] == "Editor crashes when saving"


def test_a_common_word_finds_what_was_saved_since_it_was_last_asked_for(pilot, shop, monkeypatch):
    monkeypatch.setattr(postings, "COMMON", 1)
    pilot.save(shop, "Cents in the cart")
    pilot.search(shop, "cents")
    pilot.save(shop, "Invoices show cents")
    assert len(pilot.titles(shop, "cents")) == 2
