"""Pages that update by themselves, in Chromium against a real server."""

import pytest
from playwright.sync_api import expect

from pilot_site import middleware

pytestmark = pytest.mark.slow
PATIENCE = 30_000  # milliseconds


@pytest.fixture
def address(pilot, shop):
    """A server whose evidence waits for a provider that has no credit."""
    pilot.provider("claude", replay="credit")
    pilot.tell(shop, "LESSON cents")
    pilot.cli("flush")
    pilot.run("start")
    return pilot.address()


@pytest.fixture
def page(address, browser):
    with browser.new_context(base_url=address["url"]) as context:
        page = context.new_page()
        page.goto(middleware.sign_in_link(address["url"], address["token"]))
        yield page


def test_status_follows_retry_now(pilot, page):
    page.goto("/status/")
    headline = page.get_by_role("heading", level=1)
    expect(headline).to_contain_text("Distilling has stopped")
    pilot.provider("claude", sleep=1)
    page.get_by_role("button", name="Retry now").click()
    expect(page.get_by_role("status")).to_contain_text("A retry is running")
    page.get_by_role("button", name="Retry now").focus()
    expect(headline).to_contain_text("Nothing needs you", timeout=PATIENCE)
    expect(page.locator("#evidence")).to_contain_text("0 searchable", timeout=PATIENCE)
    expect(page.get_by_role("status")).to_contain_text("has ended", timeout=PATIENCE)
    expect(page.get_by_role("button", name="Retry now")).to_be_focused()


def test_status_says_when_the_server_has_gone(pilot, page):
    page.goto("/status/")
    pilot.run("stop")
    expect(page.get_by_role("alert")).to_contain_text("does not answer", timeout=PATIENCE)
    expect(page.get_by_role("heading", level=1)).to_be_hidden()


def test_the_project_page_catches_up_without_disturbing_its_reader(pilot, page):
    search = page.get_by_label("Search memories")
    search.fill("cents")
    page.evaluate("getSelection().selectAllChildren(document.getElementById('week-title'))")
    pilot.provider("claude")
    pilot.run("flush")
    expect(page.locator("#brief")).to_contain_text("The most used memories", timeout=PATIENCE)
    expect(page.get_by_role("link", name="See Status")).to_have_count(0)
    assert "last 7 days" in page.evaluate("getSelection().toString()")
    search.click()
    expect(page.locator("#week")).to_contain_text("1 lesson learned", timeout=PATIENCE)
    expect(search).to_have_value("cents")
    expect(search).to_be_focused()
    assert not pilot.sql("SELECT 1 FROM memories_recall")


def test_a_list_that_catches_up_keeps_its_ticks(pilot, shop, page):
    pilot.http("POST", "/memories", {"cwd": shop, "type": "change", "title": "Apples", "narrative": ""})
    page.goto("/memories/")
    page.locator(".pick input").check()
    pilot.provider("claude")
    pilot.run("flush")
    expect(page.locator("#count")).to_have_text("2", timeout=PATIENCE)
    expect(page.locator(".pick input")).to_be_checked()


def test_a_hidden_tab_asks_for_nothing(page):
    page.clock.install()
    page.goto("/status/")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    page.evaluate("() => { window.asked = 0; const real = fetch; fetch = (...all) => (asked++, real(...all)); }")
    page.clock.run_for(60_000)
    assert page.evaluate("asked") == 0
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    assert page.evaluate("asked") == 1


def test_typing_a_long_text_is_use_of_the_server(page):
    page.clock.install()
    page.goto("/knowledge/new/")
    page.evaluate("document.querySelectorAll('[data-poll]').forEach((one) => one.remove())")  # the banner polls too
    page.clock.fast_forward("06:00")
    with page.expect_response(lambda response: "x-pilot-poll" in response.request.headers) as answer:
        page.locator("textarea").first.fill("Totals are in cents.")
    assert answer.value.ok
