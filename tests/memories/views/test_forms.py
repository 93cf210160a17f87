"""Forms that are sent twice, late or from a page that is out of date."""

import pytest
from django.conf import settings
from django.test import Client

from pilot_site import middleware
from tests.support.bundles import form_of


@pytest.fixture
def browser(pilot):
    return pilot.browser()


@pytest.fixture
def memory(pilot, shop):
    narrative = "`apply_discount` rounds down."
    return pilot.save(shop, "Totals are cents", narrative, files=["cart.py"], agent="codex", facts=["One\ntwo"])


def correct(browser, memory, **changes):
    """Send the form as a browser would, with these fields changed."""
    fields = {
        "type": memory["type"],
        "title": memory["title"],
        "narrative": memory["narrative"],
        "facts": "\n".join(memory["facts"]).replace("\n", "\r\n"),
        "paths": "\r\n".join(memory["files"]),
    }
    return browser.post(f"/memories/{memory['id']}/correct/", fields | changes, follow=True)


def current(pilot, shop):
    [row] = pilot.search(shop, "", scope="memories")
    return pilot.ok("GET", f"/memories/{row['id']}", cwd=shop)


def test_a_corrections_page_names_the_old_version(browser, memory):
    assert memory["title"] in correct(browser, memory, title="Whole numbers only").text


def test_a_correction_that_is_sent_twice_is_stored_once(pilot, shop, browser, memory):
    first = correct(browser, memory, title="Totals are whole cents")
    second = correct(browser, memory, title="Totals are whole cents")
    assert first.redirect_chain == second.redirect_chain
    assert pilot.sql("SELECT count(*) FROM memories_memory") == [(2,)]


def test_a_correction_that_changes_nothing_stores_nothing(pilot, browser, memory):
    assert "Nothing was changed" in correct(browser, memory).text
    assert pilot.sql("SELECT count(*) FROM memories_memory") == [(1,)]


def test_a_correction_from_a_page_that_is_out_of_date_shows_both(pilot, shop, browser, memory):
    correct(browser, memory, title="Theirs")
    page = correct(browser, memory, title="Mine")
    assert page.status_code == 409
    assert current(pilot, shop)["title"] == "Theirs"
    assert 'value="Mine"' in page.text
    assert "Theirs</a>" in page.text


def test_a_correction_replaces_the_later_version_that_its_page_showed(pilot, shop, browser, memory):
    correct(browser, memory, title="Theirs")
    conflict = correct(browser, memory, title="Mine")
    correct(browser, memory, title="Mine", replaces=form_of(conflict)["replaces"])
    assert current(pilot, shop)["title"] == "Mine"


def test_undo_on_an_old_id_does_not_revive_what_was_corrected_since(pilot, shop, browser, memory):
    browser.post(f"/memories/{memory['id']}/forget/")
    browser.post(f"/memories/{memory['id']}/undo/")
    correct(browser, current(pilot, shop), title="Corrected")
    assert "corrected since" in browser.post(f"/memories/{memory['id']}/undo/", follow=True).text
    assert current(pilot, shop)["title"] == "Corrected"


def test_restoring_a_version_replaces_only_what_its_page_showed(pilot, shop, browser, memory):
    correct(browser, memory, title="Second")
    shown = current(pilot, shop)
    correct(browser, shown, title="Third")
    browser.post(f"/memories/{memory['id']}/undo/", {"replaces": shown["id"]})
    assert current(pilot, shop)["title"] == "Third"
    browser.post(f"/memories/{memory['id']}/undo/", {"replaces": current(pilot, shop)["id"]})
    assert current(pilot, shop)["title"] == memory["title"]


def test_correcting_a_title_keeps_the_rest(pilot, shop, browser, memory):
    correct(browser, memory, title="Totals are whole cents")
    corrected = current(pilot, shop)
    assert corrected["agent"] == "codex"
    assert corrected["facts"] == ["One\ntwo"]


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"title": "Totals are whole cents"}, "gone"),
        ({"personal": "on"}, "gone"),
        ({"narrative": "`apply_discount` rounds up."}, "gone"),
        ({"narrative": "`discounted` rounds down."}, "unchanged"),
    ],
)
def test_a_correction_is_gone_while_it_names_what_is_gone(pilot, shop, browser, memory, changes, state):
    (shop / "cart.py").write_text("def discounted(cents): ...\n")
    correct(browser, memory, **changes)
    assert current(pilot, shop)["freshness"] == state


@pytest.mark.parametrize("path", ["/evidence/e1/erase/", "/sessions/s1/erase/"])
def test_erasing_twice_does_not_say_that_it_failed(pilot, shop, browser, path):
    pilot.tell(shop, "Something to erase")
    assert browser.post(path).status_code == 200
    assert browser.post(path).status_code == 200


@pytest.fixture
def stranger():
    return Client(headers={"Host": "127.0.0.1"}, enforce_csrf_checks=True)


def sign_in(client):
    return client.get(middleware.sign_in_link("", middleware.TOKEN))


def test_signing_in_from_a_bookmark_lands_on_that_page(stranger):
    stranger.get("/status/?project=1")
    stranger.get("/favicon.ico")
    assert sign_in(stranger).url == "/status/?project=1"


def test_a_bookmark_is_used_for_only_one_sign_in(stranger):
    stranger.get("/status/?project=1")
    sign_in(stranger)
    assert sign_in(stranger).url == "/"


@pytest.mark.parametrize("is_signed_out", [False, True])
def test_signing_in_again_leaves_open_forms_valid(stranger, memory, is_signed_out):
    sign_in(stranger)
    path = f"/memories/{memory['id']}/correct/"
    token = form_of(stranger.get(path))["csrfmiddlewaretoken"]
    if is_signed_out:
        del stranger.cookies[settings.SESSION_COOKIE_NAME]
    sign_in(stranger)
    assert stranger.post(path, {"csrfmiddlewaretoken": token, "type": "change", "title": "New"}).status_code == 302


@pytest.mark.parametrize(("is_signed_in", "status"), [(True, 403), (False, 401)])
def test_a_form_that_cannot_be_taken_shows_what_was_typed(stranger, memory, is_signed_in, status):
    if is_signed_in:
        sign_in(stranger)
    page = stranger.post(f"/memories/{memory['id']}/correct/", {"type": "change", "title": "An hour's <work>"})
    assert page.status_code == status
    assert "An hour&#x27;s &lt;work&gt;</pre>" in page.text
    assert "Send it again" in page.text
