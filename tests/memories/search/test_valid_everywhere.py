"""Memories that are valid in all of a user's projects."""

import pytest

from capture.client.saved_hints import GitLocation, saved_start_hint
from capture.hints import saved_hints
from memories.models import Change
from tests.support.machine import archive_line

UV = "I use uv, never pip"


@pytest.fixture
def blog(pilot):
    return pilot.repository("blog")


@pytest.fixture
def habit(pilot, shop):
    return pilot.save(shop, UV, everywhere=True, rule=True)


def test_a_memory_stays_in_its_project_unless_the_user_says_otherwise(pilot, shop, blog):
    pilot.save(shop, UV, personal=True, rule=True)
    assert pilot.titles(blog, "uv") == []
    assert pilot.context(blog) == ""


def test_what_is_valid_everywhere_is_found_once_in_every_project(pilot, shop, blog, habit):
    for folder in (shop, blog, pilot.home):
        assert pilot.titles(folder, "pip") == [UV], folder


def test_it_is_ranked_among_a_projects_own(pilot, blog, habit):
    for number in range(12):
        pilot.save(blog, f"Never cache page {number}")
    assert pilot.titles(blog, "never pip")[0] == UV


def test_it_is_found_by_meaning(pilot, shop, blog, model):
    pilot.save(shop, "Customers were billed twice for one purchase", everywhere=True)
    assert pilot.titles(blog, "duplicate payment charge")


def test_opened_in_another_project_it_is_marked(pilot, blog, habit):
    assert "in all projects" in pilot.tool(blog, "get_observations", ids=[habit["id"]])


def test_its_rule_is_named_at_every_start(pilot, blog, habit):
    assert UV in pilot.context(blog)


def test_it_is_hinted_at_a_prompt(pilot, shop, blog):
    pilot.save(shop, "Docker needs the colima daemon", everywhere=True)
    assert "colima" in pilot.context(blog, prompt="docker needs colima daemon")


def test_it_is_hinted_at_its_error(pilot, shop, blog):
    error = "error: externally-managed-environment refuses installation"
    pilot.save(shop, UV, everywhere=True, errors=[error])
    assert UV in pilot.context(blog, command="pip install x", output=error)


def test_a_correction_from_another_project_holds_everywhere(pilot, shop, blog, habit):
    new = pilot.save(blog, "I use pixi, never pip", supersedes=[habit["id"]])
    assert pilot.ok("GET", f"/memories/{habit['id']}")["superseded_by"] == [new["id"]]
    assert pilot.titles(shop, "pip") == pilot.titles(blog, "pip") == [new["title"]]


def test_a_correction_can_narrow_it_to_the_asking_project(pilot, shop, blog, habit):
    pilot.save(blog, "The blog uses uv", supersedes=[habit["id"]], everywhere=False)
    assert pilot.titles(shop, "uv") == []
    assert pilot.titles(blog, "uv") == ["The blog uses uv"]


def test_it_can_be_forgotten_from_another_project(pilot, shop, blog, habit):
    assert pilot.titles(blog, "pip")
    pilot.tool(blog, "forget_memory", id=habit["id"])
    assert pilot.titles(shop, "pip") == pilot.titles(blog, "pip") == []


def test_purging_it_leaves_no_word_in_the_index(pilot, shop, blog):
    memory = pilot.save(shop, "About zanzibar", everywhere=True)
    assert pilot.titles(blog, "zanzibar")
    pilot.cli("forget", memory["id"], "--purge")
    assert not pilot.files_holding("zanzibar")


def test_it_is_never_shared(pilot, shop):
    memory = pilot.save(shop, UV, everywhere=True, personal=False)
    pilot.ok("PUT", "/sharing", {"cwd": shop, "enabled": True})
    refusal = pilot.api("PUT", f"/memories/{memory['id']}/sharing", {"shared": True})
    assert "never shared" in refusal.json()["detail"]
    assert not list(shop.glob(".pilot/memories/*/*"))


def test_a_committed_line_cannot_claim_it(pilot, shop, blog):
    pilot.commit(shop, {".pilot/memories/a/2026-01-01.jsonl": archive_line("a", UV, everywhere=True, rule=True)})
    assert pilot.titles(shop, "pip") == [UV]
    assert pilot.titles(blog, "pip") == []


def test_saying_it_outside_any_project_does_not_make_that_folder_one(pilot, blog):
    pilot.save(pilot.home, UV, everywhere=True)
    assert pilot.titles(blog, "pip") == [UV]
    assert pilot.sql("SELECT path FROM memories_checkout") == [(str(blog),)]


def test_the_console_can_make_a_memory_valid_everywhere(pilot, shop, blog):
    old = pilot.save(shop, UV)
    pilot.browser().post(f"/memories/{old['id']}/correct/", {"type": "decision", "title": UV, "everywhere": "on"})
    assert pilot.titles(blog, "pip") == pilot.titles(shop, "pip") == [UV]


def test_a_finding_in_one_project_does_not_replace_what_holds_in_all(pilot, shop, blog, habit):
    finding = {"type": "decision", "title": "Use pip here", "narrative": "", "evidence": [1]}
    pilot.provider("claude", findings=[finding | {"supersedes": [habit["id"]]}])
    pilot.tell(shop, "Use pip here, as uv is not installed", agent="claude")
    pilot.cli("flush")
    assert "Use pip here" in pilot.titles(shop, "pip")
    assert pilot.titles(blog, "pip") == [UV]


@pytest.mark.parametrize(("author", "found"), [("dev@example.com", [UV]), ("other@example.com", [])])
def test_only_ones_own_export_keeps_it_valid_everywhere(pilot, shop, blog, author, found):
    export = pilot.write("export.jsonl", archive_line("a", UV, author=author, personal=True, everywhere=True))
    pilot.cli("import_memories", export, "--project", shop)
    assert pilot.titles(blog, "pip") == found


def test_an_export_marks_it(pilot, shop, habit):
    export = pilot.home / "export.jsonl"
    pilot.cli("export_memories", export, "--project", shop)
    assert '"everywhere":true' in export.read_text()


def test_a_change_in_one_project_updates_only_its_saved_start_hint(pilot, shop, blog):
    pilot.save(blog, "Write in British English", rule=True)
    saved_hints.save_hook_files()
    before = Change.objects.latest("pk").pk
    pilot.save(shop, "Totals are cents", rule=True)
    saved_hints.save_hook_files(since=before)
    assert "Totals are cents" in saved_start_hint(str(pilot.data), GitLocation(str(shop))).text
    assert "British English" in saved_start_hint(str(pilot.data), GitLocation(str(blog))).text


def test_what_is_valid_everywhere_has_its_freshness_where_it_was_said(pilot, shop):
    pilot.save(shop, UV, everywhere=True, files=["cart.py"])
    for query in ("pip", ""):
        [row] = pilot.search(shop, query)
        assert row["freshness"] == "unchanged"


def test_as_an_anchor_it_is_not_compared_with_another_projects_files(pilot, shop, blog):
    pilot.commit(shop, {"uv.toml": "offline = true\n"})
    anchor = pilot.save(shop, UV, everywhere=True, files=["uv.toml"])
    [row] = pilot.ok("GET", "/timeline", cwd=blog, anchor=anchor["id"])["results"]
    assert row["freshness"] == "unchanged"
