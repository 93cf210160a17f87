"""The Console's pages for erasing."""

import pytest

SECRET = "zanzibar"
ERASE_PAGES = ["/evidence/e1/erase/", "/sessions/s1/erase/", "/projects/1/erase/"]


@pytest.mark.parametrize("path", ERASE_PAGES)
def test_the_console_asks_before_it_erases(pilot, shop, path):
    pilot.tell(shop, SECRET)
    assert "cannot be undone" in pilot.browser().get(path).text
    assert pilot.files_holding(SECRET)


@pytest.mark.parametrize("path", ERASE_PAGES)
def test_the_console_erases_when_that_is_confirmed(pilot, shop, path):
    pilot.tell(shop, SECRET)
    assert "Erased" in pilot.browser().post(path).text
    assert not pilot.files_holding(SECRET)
