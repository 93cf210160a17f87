"""Memories' forms in Chromium, with real Back, reload, double clicks and a second tab."""

import pytest
from playwright.sync_api import expect

from tests.support.chromium import site_of

pytestmark = pytest.mark.slow


def save(pilot, cwd, title, **fields):
    """Through the server, since Django will not run in the thread that drives a browser."""
    memory = {"cwd": cwd, "type": "change", "title": title, "narrative": ""}
    status, _ = pilot.http("POST", "/memories", memory | fields)
    assert status == 201


def current_titles(pilot):
    return [title for (title,) in pilot.sql("SELECT title FROM memories_memory WHERE status = 'active'")]


@pytest.fixture
def link(pilot, shop):
    address = pilot.run("open", "--print").stdout.strip()
    save(pilot, shop, "Totals are cents")
    return address


@pytest.fixture(params=[True, False], ids=["script", "no script"])
def page(browser, link, request):
    with browser.new_context(base_url=site_of(link), java_script_enabled=request.param) as context:
        page = context.new_page()
        page.goto(link)
        yield page


def type_correction(page, title):
    page.goto("/memories/1000001/correct/")
    page.get_by_label("Title").fill(title)
    return page.get_by_role("button", name="Save correction")


def test_correcting_again_after_back_leaves_one_current_memory(pilot, page):
    type_correction(page, "Totals are whole cents").dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("Totals are whole cents")
    page.go_back()
    page.get_by_label("Title").fill("Totals are integer cents")
    page.get_by_role("button", name="Save correction").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Totals are integer cents")
    assert current_titles(pilot) == ["Totals are integer cents"]
    assert pilot.sql("SELECT count(*) FROM memories_memory") == [(3,)]


def test_a_second_tabs_correction_is_shown_before_it_is_replaced(pilot, page):
    mine = type_correction(page, "Mine")
    second = page.context.new_page()
    type_correction(second, "Theirs").click()
    expect(second.get_by_role("heading", level=1)).to_have_text("Theirs")
    mine.click()
    expect(page.get_by_role("link", name="Theirs")).to_be_visible()
    page.reload()
    assert current_titles(pilot) == ["Theirs"]
    page.get_by_role("button", name="Save correction").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Mine")
    assert current_titles(pilot) == ["Mine"]


@pytest.mark.parametrize("page", [True], indirect=True)
def test_undo_in_an_old_tab_does_not_revive_corrected_text(pilot, shop, page):
    page.goto("/memories/1000001/")
    page.get_by_role("button", name="Forget").click()
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    _, restored = pilot.http("POST", "/memories/1000001/restore")
    save(pilot, shop, "Corrected", supersedes=[restored["id"]])
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Corrected")
    assert current_titles(pilot) == ["Corrected"]


@pytest.mark.parametrize("page", [True], indirect=True)
def test_a_form_outlives_being_signed_out(page, link):
    button = type_correction(page, "Typed with care")
    page.context.new_page().goto(link)
    page.context.clear_cookies()
    button.click()
    expect(page.locator("form pre").first).to_have_text("Typed with care")
    page.context.new_page().goto(link)
    page.get_by_role("button", name="Send it again").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Typed with care")


@pytest.mark.parametrize("page", [True], indirect=True)
def test_back_after_switching_project_shows_that_projects_name(pilot, page):
    save(pilot, pilot.repository("blog"), "Posts are Markdown")
    page.goto("/?project=1")
    page.get_by_label("Project", exact=True).select_option(label="blog")
    expect(page.locator(".title")).to_have_text("Posts are Markdown")
    page.go_back()
    expect(page.locator(".title")).to_have_text("Totals are cents")
    expect(page.get_by_label("Project", exact=True)).to_have_value("1")
