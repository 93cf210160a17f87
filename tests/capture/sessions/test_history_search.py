"""Searching the history."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.evidence import bounds
from capture.sessions import evidence_kind
from memories import render
from pilot_site.erasure import retention
from tests.support.search import import_titles


def found(pilot, cwd, query, **options):
    return [row["snippet"] for row in pilot.search(cwd, query, **options) if row["kind"] == "evidence"]


def test_distilled_evidence_stays_searchable(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "Implement partial refunds")
    pilot.cli("flush")
    retention.prune_expired_data()
    [row] = pilot.search(shop, "refunds")
    assert (row["status"], row["session"], row["session_id"], row["branch"]) == ("done", "s1", "s1", "main")


def test_a_row_of_evidence_names_its_source(pilot, shop):
    pilot.tell(shop, "Implement partial refunds")
    [row] = pilot.search(shop, "refunds")
    assert re.search(
        r"refunds \(pending evidence, prompt, s1, other, main, 20\d\d-\d\d-\d\d \d\d:\d\d\)", render.format_row(row)
    )


def test_the_memories_scope_has_only_evidence_that_is_pending(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "refunds first")
    pilot.cli("flush")
    pilot.tell(shop, "refunds second")
    assert pilot.titles(shop, "refunds", scope="memories") == ["refunds second"]


def test_the_history_scope_has_no_memories(pilot, shop):
    pilot.save(shop, "Refunds are cents")
    pilot.tell(shop, "refunds")
    assert pilot.titles(shop, "refunds", scope="history") == ["refunds"]


@pytest.mark.parametrize(("limit", "room"), [(1, 0), (2, 1), (5, 2), (10, 3)])
def test_a_page_keeps_its_last_rows_for_the_history(pilot, shop, limit, room):
    import_titles(pilot, shop, [f"Cache step {number}" for number in range(12)])
    for number in range(5):
        pilot.tell(shop, f"cache note {number}", session=str(number))
    kinds = [row["kind"] for row in pilot.search(shop, "cache", limit=limit)]
    assert kinds == ["memory"] * (limit - room) + ["evidence"] * room


def test_no_session_takes_more_than_two_rows_of_the_first_page(pilot, shop):
    pilot.tell(shop, *(f"cache cache cache {number}" for number in range(150)), session="loud")
    pilot.tell(shop, "A long remark that names the cache only once, in passing", session="quiet")
    assert [row["session"] for row in pilot.search(shop, "cache")] == ["loud", "loud", "quiet"]


def test_later_pages_hold_the_rest_once(pilot, shop):
    pilot.save(shop, "Cache")
    pilot.tell(shop, *(f"cache {number}" for number in range(25)))
    ids = []
    have_more = []
    for offset in (0, 10, 20, 30):
        page = pilot.ok("GET", "/search", cwd=shop, query="cache", offset=offset)
        ids += [row["id"] for row in page["results"]]
        have_more.append(page["has_more"])
    assert len(ids) == len(set(ids)) == 26
    assert have_more == [True, True, True, False]


def test_a_snippet_shows_a_match_deep_in_a_long_reply(pilot, shop):
    filler = "The pipeline ran as it usually does. " * 300
    pilot.tell(shop, f"{filler}The vault rotates on Tuesdays. {filler}", kind="reply")
    assert "vault rotates on Tuesdays" in found(pilot, shop, "vault rotation")[0]


def test_an_old_flag_is_found_among_many_uses_of_its_word(pilot, shop):
    pilot.tell(shop, "$ git push --force\nrejected", kind="command", session="old")
    pilot.tell(shop, *(f"force {number}" for number in range(500)))
    assert "--force" in found(pilot, shop, "--force")[0]


@pytest.mark.parametrize(
    "error", ["could not obtain a lock on the relation because it is in use", "lock before relation"]
)
def test_a_pasted_error_finds_itself_before_talk_about_it(pilot, shop, error):
    pilot.post(shop, ("command", f"$ ./migrate\n{error}", True), session="failed")
    for number in range(5):
        pilot.tell(shop, f"Obtain the relation lock, use the lock, obtain the relation {number}", session=str(number))
    assert pilot.search(shop, error)[0]["session"] == "failed"


def test_a_filter_needs_no_query(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "On main")
    pilot.git(shop, "switch", "-c", "feature")
    pilot.tell(shop, "On the feature branch", session="s2")
    pilot.cli("flush")
    assert pilot.tool(shop, "search", branch="feature").startswith("e2 On the feature branch (")
    assert pilot.titles(shop, branch="main") == ["On main"]


def test_the_history_is_found_by_meaning(model, pilot, shop):
    pilot.tell(shop, "Customers were billed twice for one purchase", "The logo is blurry on phones")
    pilot.cli("reindex")
    assert found(pilot, shop, "duplicate payment charges")[0].startswith("Customers")


def test_the_english_model_leaves_other_scripts_to_their_words(model, pilot, shop):
    for number, text in enumerate(["React の state を useEffect で更新する", "React の認証トークンは一時間で失効する"]):
        pilot.tell(shop, text, session=str(number))
    pilot.tell(shop, "React hooks and React state", session="english")
    assert "1 vectors" in pilot.cli("reindex")
    assert "認証" in found(pilot, shop, "React hooks state の認証トークン失効")[0]


@pytest.fixture
def pruned(pilot, shop, monkeypatch):
    pilot.provider("claude")
    pilot.post(shop, ("prompt", "build it " * 5), ("command", "$ build failing", True))
    pilot.post(shop, ("command", "$ build older " + "x" * 30), ("command", "$ build newer"))
    pilot.cli("flush")
    monkeypatch.setattr(bounds, "HISTORY_BYTES", 100)
    retention.prune_expired_data()


def test_at_the_bound_old_tool_output_goes_first(pilot, shop, pruned):
    assert not found(pilot, shop, "older")
    assert found(pilot, shop, "newer")
    assert found(pilot, shop, "failing")


def test_what_the_bound_drops_is_counted(pilot, pruned):
    assert pilot.status()["dropped_evidence"] == 1


def test_another_projects_history_is_not_found(pilot, shop):
    pilot.tell(shop, "Secret plans")
    assert pilot.search(pilot.repository("elsewhere"), "plans") == []


PIECES = ["word ", "a sentence. ", "\n", "\n\n", "x" * 300, "語。"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=200).map("".join)


@given(TEXTS)
def test_short_passages_cover_any_text(text):
    covered = 0
    for passage in evidence_kind.split_into_passages(text):
        assert len(passage) <= evidence_kind.PASSAGE_CHARS + evidence_kind.OVERLAP_CHARS
        start = text.rindex(passage, 0, covered + len(passage))
        covered = start + len(passage)
    assert covered == len(text)
