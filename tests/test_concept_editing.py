"""Editing concepts through the Console's forms and the API, with the file changing meanwhile."""

import html
import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from django.core.cache import cache
from hypothesis import given
from hypothesis import strategies as st

from knowledge import concepts, lines
from memories.models import Checkout
from pilot_site.client import render

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
MONEY = "---\ntype: Decision\ntitle: Money\ntags: [a]\nowner: me  # ask\n---\n\nOne.\nTwo.\nThree.\n"
EDIT = "/knowledge/edit/money"


@pytest.fixture
def file(pilot, shop):
    (path := shop / ".pilot/knowledge/money.md").parent.mkdir(parents=True)
    path.write_text(MONEY)
    pilot.ok("GET", "/knowledge/money", cwd=shop)
    return path


@pytest.fixture
def console(pilot, file):
    cache.clear()
    return pilot.browser()


def text(response):
    return html.unescape(response.content.decode())


def fields(response, **typed):
    """What a browser would send from this page."""
    page = response.content.decode()
    found = dict(re.findall(r'<input type="\w+" name="(\w+)"(?: value="([^"]*)")?', page))
    found |= re.findall(r'<select name="(\w+)".*?value="([^"]*)" selected', page, re.DOTALL)
    found |= re.findall(r'<textarea name="(\w+)"[^>]*>\n(.*?)</textarea>', page, re.DOTALL)
    return {name: html.unescape(value) for name, value in found.items()} | typed


def change(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def named_file(response):
    return Path(re.search(r"<code>(/[^<]*put-aside[^<]*)</code>", text(response))[1])


def revise(pilot, shop, **given):
    revision = pilot.ok("GET", "/knowledge/money", cwd=shop)["revision"]
    return pilot.ok("PUT", "/knowledge/money", {"cwd": shop, "expected_revision": revision} | given)


def test_changes_that_do_not_overlap_are_merged_even_after_a_restart(console, file):
    form = fields(console.get(EDIT), tags="a, b", body="\r\nOne!\r\nTwo.\r\nThree.\r\n")
    change(file, "Money", "Cash")
    change(file, "Two.", "Two by hand.")
    cache.clear()
    assert "those changes are kept too" in text(console.post(EDIT, form, follow=True))
    assert "title: Cash\ntags: [a, b]\nowner: me  # ask\n" in file.read_text()
    assert file.read_text().endswith("---\n\nOne!\nTwo by hand.\nThree.\n")


def test_a_conflict_shows_only_the_overlap_and_keeps_both_versions(console, file, shop):
    form = fields(console.get(EDIT), title="Mine", body="One, mine.\nTwo.\nThree.")
    by_hand = MONEY.replace("Money", "Theirs").replace("Decision", "Rule").replace("One", "1").replace("Three", "3")
    file.write_text(by_hand)
    conflict = console.post(EDIT, form)
    assert (conflict.status_code, file.read_text()) == (409, by_hand)
    assert re.findall(r"<bdi>([^<]*)</bdi></(?:del|ins)>", text(conflict)) == ["Theirs", "Mine", "1.", "One, mine."]
    assert "One, mine." in named_file(conflict).read_text()
    kept = named_file(console.post(EDIT, fields(conflict), follow=True))
    assert kept.read_text() == by_hand and not kept.is_relative_to(shop)
    assert "type: Rule\ntitle: Mine\n" in file.read_text() and file.read_text().endswith("One, mine.\nTwo.\n3.\n")


@pytest.mark.parametrize("broken", [b"---\ntype: [\n---\nBy hand.", b"---\ntype: X\n---\n\xff", b"", None])
def test_a_file_that_broke_or_went_is_replaced_only_when_asked(console, file, broken):
    form = fields(console.get(EDIT), body="Mine.")
    file.unlink() if broken is None else file.write_bytes(broken)
    conflict = console.post(EDIT, form)
    assert conflict.status_code == 409
    assert (file.read_bytes() if file.exists() else None) == broken
    saved = console.post(EDIT, fields(conflict), follow=True)
    assert "title: Money\ntags: [a]\nowner: me  # ask\n" in file.read_text() and "Mine." in file.read_text()
    assert broken is None or named_file(saved).read_bytes() == broken


def test_text_whose_base_is_forgotten_overwrites_nothing(console, file):
    address = console.get(EDIT, headers={"Accept": "text/html"})["Location"]
    change(file, "Three.", "By hand.")
    cache.clear()
    conflict = console.post(address, fields(console.get(address), body="Mine.\nTwo.\nThree."))
    assert conflict.status_code == 409 and "By hand." in text(conflict) and "By hand." in file.read_text()


def test_untouched_text_keeps_its_bytes_in_the_console(console, file):
    head = f'---\ntype: X\ntitle: "a\\nb {"c" * 400}"\ntags: ["a, b", {SECRET}]\nstatus: Odd\nstale_after: soon\n'
    between = f"\r\ntoken = {SECRET}\n\x1b[1m\0 \r<private>x</private>\r\n"
    file.write_bytes(f"{head}---\nFirst.{between}Last.".encode())
    form = fields(console.get(EDIT))
    form["body"] = form["body"].replace("First", "1st").replace("Last", "End").replace("\n", "\r\n")
    assert console.post(EDIT, form).status_code == 302
    saved = file.read_bytes().decode()
    assert saved.startswith(head) and saved.endswith(f"1st.\n{between[2:]}End.\n")


def test_the_api_redacts_only_what_changed_and_says_so(pilot, shop, file):
    head = f"---\ntype: X\ntitle: key {SECRET}\nsources:\n  - resource: {SECRET}  # mine\n"
    file.write_bytes(f"{head}---\nFirst.\nold {SECRET}\r\nLast.\n".encode())
    read = pilot.ok("GET", "/knowledge/money", cwd=shop)
    body = f"1st.\nold {SECRET}\nnew {SECRET}\n"
    saved = revise(pilot, shop, title=read["title"], sources=read["sources"], description=SECRET, body=body)
    assert file.read_text().startswith(head) and saved["body"] == f"1st.\nold {SECRET}\r\nnew [REDACTED]\n"
    assert saved["redacted"] == [
        {"field": "description", "line": None, "text": "[REDACTED]"},
        {"field": "body", "line": 3, "text": "new [REDACTED]"},
    ]


def test_a_new_secret_between_untouched_lines_is_redacted(pilot, shop, file):
    block = "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\n"
    change(file, "Two.\n", block.format("..."))
    saved = revise(pilot, shop, body="One.\n" + block.format("MIIEow" * 10 + "\n" + "IBAAKC" * 10) + "Three.\n")
    assert saved["body"] == "\nOne.\n" + block.format("[REDACTED]") + "Three.\n"


@pytest.mark.parametrize("button", [{}, {"preview": ""}])
def test_a_redaction_is_shown_before_and_after_saving(console, file, button):
    shown = console.post(EDIT, fields(console.get(EDIT), body=f"Use {SECRET}") | button)
    assert "Use [REDACTED]</code>" in text(shown) and file.read_text() == MONEY
    assert "was redacted: line 2 of the body" in text(console.post(EDIT, fields(shown), follow=True))
    assert SECRET not in file.read_text()


@pytest.mark.parametrize(("name", "scope"), [("money", "project"), ("money.md", "personal"), ("MONEY", "project")])
def test_a_taken_id_is_refused_and_the_text_stays(pilot, shop, console, file, name, scope):
    revision = pilot.ok("GET", "/knowledge/money", cwd=shop)["revision"]
    form = fields(console.get("/knowledge/new/"), id=name, scope=scope, type="X", body="Mine.", revision=revision)
    for _ in range(2):
        refused = console.post("/knowledge/new/", form)
        form = fields(refused)
        assert "This id is taken by money" in text(refused) and form["body"] == "Mine."
    assert file.read_text() == MONEY


def test_the_api_refuses_an_id_that_differs_only_by_case(pilot, shop, file):
    refused = pilot.api("PUT", "/knowledge/Money", {"cwd": shop, "type": "X", "scope": "project"})
    assert refused.status_code == 409 and file.read_text() == MONEY


@pytest.mark.parametrize("address", [EDIT, "/knowledge/new/"])
def test_a_form_that_comes_twice_is_saved_once(console, file, address):
    form = fields(console.get(address), id="other", scope="project", type="X", body="One.\n\nNew.\n\nTwo.\nThree.")
    assert [console.post(address, form).status_code for _ in range(2)] == [302, 302]
    assert (file.parent / "log.md").read_text().count("* **") == 1


def test_two_clicks_that_arrive_together_are_both_told_that_it_was_saved(pilot, console):
    form = fields(console.get("/knowledge/new/"), id="other", scope="project", type="X")
    with ThreadPoolExecutor() as pool, concepts.saving(Checkout.objects.get()):
        clicks = [pool.submit(pilot.browser().post, "/knowledge/new/", form) for _ in range(2)]
        wait(clicks, timeout=0.5)  # both are held up by the lock
    assert [click.result().status_code for click in clicks] == [302, 302]


@pytest.mark.parametrize("action", ["verify", "deprecate"])
def test_a_mark_that_comes_twice_is_made_once(console, file, action):
    form = fields(console.get("/knowledge/read/money"), project=1, action=action)
    console.post("/knowledge/mark/money", form)
    once = file.read_text()
    assert (
        len(re.findall('role="status">Marked as', text(console.post("/knowledge/mark/money", form, follow=True)))) == 1
    )
    assert file.read_text() == once != MONEY


def test_text_that_was_not_read_is_not_verified(console, file):
    form = fields(console.get("/knowledge/read/money"), project=1, action="verify")
    console.post("/knowledge/mark/money", form)
    change(file, "Two.", "By hand.")
    assert "nothing was marked" in text(console.post("/knowledge/mark/money", form, follow=True))


def test_a_hand_edit_of_the_body_outdates_its_verification(pilot, shop, console, file):
    console.post("/knowledge/mark/money", fields(console.get("/knowledge/read/money"), project=1, action="verify"))
    file.write_bytes(file.read_bytes().replace(b"Money", b"Cash").replace(b"\n", b"\r\n"))
    assert not pilot.ok("GET", "/knowledge/money", cwd=shop)["changed_since_verified"]
    change(file, "Two.", "By hand.")
    assert pilot.ok("GET", "/knowledge/money", cwd=shop)["changed_since_verified"]
    for address in ("/knowledge/read/money", "/knowledge/", "/knowledge/?q=hand"):
        assert "changed since verified" in text(console.get(address)), address


def test_an_agent_is_told_that_a_concept_changed_since_it_was_verified(pilot, shop, file):
    change(file, "owner:", "verified: {by: 'human:a', at: 2020-01-01}\nowner:")
    assert "human-reviewed, changed since verified" in render.concept(revise(pilot, shop, body="Other."))


def test_another_tools_verification_is_compared_by_its_time(pilot, shop, file):
    change(file, "owner:", "verified: {by: 'human:a', at: 2020-01-01}\nowner:")
    assert not revise(pilot, shop, title="Cash")["changed_since_verified"]
    assert revise(pilot, shop, body="Other.")["changed_since_verified"]


@pytest.mark.parametrize(
    ("typed", "is_valid"),
    [("2030-01-02", True), ("2030-01-02T03:04:05+01:00", True), ("2030-01-02T03:04", False), ("soon", False)],
)
def test_stale_after_is_a_date_or_an_instant(console, file, typed, is_valid):
    response = console.post(EDIT, fields(console.get(EDIT), stale_after=typed))
    assert (response.status_code == 302) == (f"stale_after: {typed}" in file.read_text()) == is_valid


def test_the_api_leaves_a_stale_after_that_is_sent_back(pilot, shop, file):
    change(file, "owner:", "stale_after: '2030-01-02 03:04:05+00:00'\nowner:")
    before = file.read_text()
    revise(pilot, shop, stale_after=pilot.ok("GET", "/knowledge/money", cwd=shop)["stale_after"])
    assert file.read_text() == before


def test_personal_concepts_outlast_their_folders_name(pilot, shop, console):
    pilot.ok("PUT", "/knowledge/mine", {"cwd": shop, "type": "Note", "body": "Walrus.", "scope": "personal"})
    pilot.git(shop, "remote", "add", "origin", "https://example.com/shop.git", check=False)
    pilot.ok("GET", "/knowledge/money", cwd=shop)
    moved = shop.rename(shop.with_name("renamed"))
    listed = text(console.get("/knowledge/"))
    assert "/read/mine" in listed and "/read/money" not in listed and f"<code>{shop}</code>" in listed
    form = fields(console.get("/knowledge/edit/mine"), body="Narwhal.")
    assert "<p>Narwhal.</p>" in text(console.post("/knowledge/edit/mine", form, follow=True))
    assert "/read/mine" in text(console.get("/knowledge/?q=narwhal"))
    pilot.ok("GET", "/knowledge/money", cwd=moved)
    assert "/read/money" in text(console.get("/knowledge/?project=1"))


def test_text_for_the_repository_stays_in_the_form_while_its_folder_is_missing(shop, console):
    form = fields(console.get(EDIT), body="Mine.")
    shop.rename(shop.with_name("renamed"))
    refused = console.post(EDIT, form)
    assert "its folder is missing" in text(refused) and fields(refused)["body"] == "Mine."
    assert "its folder is missing" in text(console.get("/knowledge/read/money?scope=project"))
    assert not shop.exists()


TEXTS = st.lists(st.sampled_from(["", "a", "b", "cc", "dd"]), max_size=8)


@given(TEXTS, TEXTS)
def test_one_persons_change_merges_to_itself(base, changed):
    for mine, theirs in [(changed, base), (base, changed), (changed, changed)]:
        assert lines.merge(base, mine, theirs) == (changed, [])


@given(TEXTS, TEXTS, TEXTS)
def test_a_merge_loses_no_new_line_without_showing_it(base, mine, theirs):
    merged, overlaps = lines.merge(base, mine, theirs)
    shown = {line for overlap in overlaps for line in overlap.theirs}
    assert set(mine) - set(base) <= set(merged)
    assert set(theirs) - set(base) <= set(merged) | shown


def test_a_very_long_text_is_compared_in_parts():
    old = [f"line {number}" for number in range(21_000)]
    found = lines.hunks(old, ["first", "second", *old[1:-1], "last"])
    assert found == [lines.Hunk(0, 1, ["first", "second"]), lines.Hunk(20_999, 21_000, ["last"])]
