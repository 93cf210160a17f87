"""Who may use the API and the Console."""

import pytest
from django.test import Client

PAGES = ["/", "/status/", "/admin/", "/admin/login/", "/no/such/page/"]
ROUTES = ["/api/v1/status", "/api/v1/openapi.json", "/api/v1/", "/api/v1/nothing", "/api/v1/sweep"]


def stranger(**headers):
    return Client(headers={"Host": "127.0.0.1", **headers})


@pytest.fixture
def forget_url(pilot, shop):
    memory = pilot.save(shop, "Cents")
    return f"/memories/{memory['id']}/forget/"


@pytest.mark.parametrize("path", PAGES + ROUTES)
def test_nothing_is_read_without_signing_in(path):
    assert stranger(Authorization="Bearer é").get(path).status_code == 401


@pytest.mark.parametrize("path", ["/", "/api/v1/status"])
def test_another_host_name_is_refused(pilot, path):
    response = pilot.browser().get(path, headers={"Host": "evil.example"})
    assert response.status_code == 400


def test_a_wrong_key_does_not_sign_in():
    browser = stranger()
    assert browser.get("/sign-in/?key=guess").status_code == 401
    assert browser.get("/status/").status_code == 401


def test_signing_in_does_not_open_the_api(pilot):
    assert pilot.browser().get("/api/v1/status").status_code == 401


def test_a_form_from_another_origin_changes_nothing(pilot, shop, forget_url):
    response = pilot.browser().post(forget_url, headers={"Origin": "http://127.0.0.1:9"})
    assert response.status_code == 403
    assert pilot.titles(shop) == ["Cents"]


def test_a_form_without_its_csrf_token_changes_nothing(pilot, shop, forget_url):
    browser = pilot.browser()
    browser.handler.enforce_csrf_checks = True
    assert browser.post(forget_url).status_code == 403
    assert pilot.titles(shop) == ["Cents"]


def test_no_route_answers_without_the_token(pilot):
    statuses = {}
    for path, operations in pilot.ok("GET", "/openapi.json")["paths"].items():
        for method in operations:
            response = stranger().generic(method.upper(), path.replace("{id}", "1"))
            statuses[method, path] = response.status_code
    assert set(statuses.values()) == {401}, statuses


def test_a_missing_token_is_told_where_to_find_it():
    response = stranger().get("/api/v1/status")
    assert "server.json" in response.json()["detail"]


@pytest.mark.parametrize("address", ["/sign-out/", "/admin/logout/"])
def test_a_copy_of_the_cookie_is_no_use_after_signing_out(pilot, address):
    browser = pilot.browser()
    copy = stranger()
    copy.cookies.load({name: cookie.value for name, cookie in browser.cookies.items()})
    assert copy.get("/status/").status_code == 200
    browser.post(address)
    assert copy.get("/status/").status_code == 401


def test_signing_out_leaves_another_browser_signed_in(pilot):
    other_browser = pilot.browser()
    pilot.browser().post("/sign-out/")
    assert other_browser.get("/status/").status_code == 200
