import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture import bounds, passages
from pilot_site import retention
from pilot_site.client import render, tools


def found(pilot, cwd, query, **options):
    return [row["snippet"] for row in pilot.search(cwd, query, **options) if row["kind"] == "evidence"]


def test_distilled_evidence_stays_searchable(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "Implement partial refunds")
    pilot.cli("flush")
    retention.prune()
    [row] = pilot.search(shop, "refunds")
    assert (row["status"], row["session"], row["session_id"], row["branch"]) == ("done", "s1", "s1", "main")
    assert re.search(r"refunds \(prompt, s1, other, main, 20\d\d-\d\d-\d\d \d\d:\d\dZ\)", render.row(row))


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
def test_memories_come_first_and_leave_the_history_room(pilot, shop, limit, room):
    for number in range(12):
        pilot.save(shop, f"Cache step {number}")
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
    pages = [pilot.ok("GET", "/search", cwd=shop, query="cache", offset=offset) for offset in range(0, 40, 10)]
    ids = [row["id"] for page in pages for row in page["results"]]
    assert len(ids) == len(set(ids)) == 26 and [page["has_more"] for page in pages] == [True, True, True, False]


def test_a_sentence_deep_in_a_long_reply_is_found_and_shown(pilot, shop):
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


def test_at_the_bound_old_tool_output_goes_first_and_is_counted(pilot, shop, monkeypatch):
    pilot.provider("claude")
    pilot.post(shop, ("prompt", "build it " * 5), ("command", "$ build failing", True))
    pilot.post(shop, ("command", "$ build older " + "x" * 30), ("command", "$ build newer"))
    pilot.cli("flush")
    monkeypatch.setattr(bounds, "HISTORY_BYTES", 100)
    retention.prune()
    assert pilot.status()["dropped_evidence"] == 1
    assert not found(pilot, shop, "older") and found(pilot, shop, "newer") and found(pilot, shop, "failing")


def test_evidence_opens_with_its_neighbours_and_without_reads(pilot, shop):
    pilot.post(shop, ("prompt", "one"), ("command", "$ ls"), ("reply", "two"), ("reply", "three"), ("reply", "four"))
    pilot.tell(shop, "elsewhere", session="s2")
    opened = pilot.ok("GET", "/memories/e3", context=5)
    assert [(one["id"], one["kind"], one["text"]) for one in opened["before"]] == [("e1", "prompt", "one")]
    assert [one["text"] for one in opened["after"]] == ["three", "four"]


def test_every_source_of_a_memory_is_listed_with_its_id(pilot, shop):
    pilot.provider("claude", findings=[{"type": "bugfix", "title": "T", "narrative": "", "evidence": [*range(1, 8)]}])
    pilot.tell(shop, *(f"Attempt {number}" for number in range(7)))
    pilot.cli("flush")
    assert re.findall(r"Source (e\d)", pilot.tool(shop, "get_observations", ids=[1000001])) == [
        f"e{number}" for number in range(1, 8)
    ]


def test_a_long_text_is_reachable_in_bounded_replies(pilot, shop):
    pilot.tell(shop, "word " * 6000 + "FINALE")
    first = pilot.tool(shop, "get_observations", ids=["e1"])
    offset = int(re.search(r"offset (\d+)", first)[1])
    assert len(first) <= render.MAX_REPLY_CHARS and "FINALE" not in first
    assert "FINALE" in pilot.tool(shop, "get_observations", ids=["e1"], offset=offset)


def test_many_ids_stay_within_one_reply(pilot, shop):
    pilot.tell(shop, *(f"{number} " + "word " * 3000 for number in range(5)))
    reply = pilot.tool(shop, "get_observations", ids=[f"e{number}" for number in range(1, 6)])
    assert len(reply) <= render.MAX_REPLY_CHARS and reply.endswith("Ask again for: e3, e4, e5")


def test_a_bad_offset_is_explained(pilot, shop):
    with pytest.raises(tools.ToolError, match="offset"):
        pilot.tool(shop, "get_observations", ids=["e1"], offset=-1)


@pytest.mark.parametrize("uid", ["0a1b2c3d4e5f", "e12345678901", "123456789012"])
def test_a_memory_opens_by_the_start_of_its_uid(pilot, shop, uid):
    pilot.save(shop, "Cents")
    pilot.sql(f"UPDATE memories_memory SET uid = '{uid}'")
    assert pilot.json("show", uid[:8])["title"] == "Cents"
    assert pilot.api("GET", f"/memories/{uid[:7]}").status_code == 404


def test_another_projects_history_stays_closed(pilot, shop):
    pilot.tell(shop, "Secret plans")
    elsewhere = pilot.repository("elsewhere")
    for method in ("GET", "DELETE"):
        for path in ("/memories/e1", "/memories/s1", "/sessions/s1"):
            assert pilot.api(method, path, cwd=elsewhere).status_code == 404
    assert not pilot.search(elsewhere, "plans")


@given(st.lists(st.sampled_from(["word ", "a sentence. ", "\n", "\n\n", "x" * 300, "語。"]), max_size=200).map("".join))
def test_passages_are_short_and_leave_nothing_out(text):
    covered = 0
    for passage in passages.of(text):
        assert len(passage) <= passages.PASSAGE_CHARS + passages.OVERLAP_CHARS
        covered = text.rindex(passage, 0, covered + len(passage)) + len(passage)
    assert covered == len(text)
