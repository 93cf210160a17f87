"""What the tests in Chromium share."""

from tests.conftest import NPM_PREFIX, need

AXE = NPM_PREFIX / "node_modules/axe-core/axe.min.js"
PHONE = {"width": 360, "height": 700}
THEMES = ("light", "dark")


def site_of(sign_in_link):
    site, _, _ = sign_in_link.partition("/sign-in")
    return site


def check_usable_on_a_phone(page):
    """The page has no serious fault of accessibility, and does not scroll sideways."""
    need(AXE.exists(), f"axe-core installed under {NPM_PREFIX}")
    page.set_viewport_size(PHONE)
    page.evaluate(AXE.read_text())
    serious = []
    for violation in page.evaluate("axe.run({preload: false})")["violations"]:
        if violation["impact"] in ("serious", "critical"):
            serious.append((violation["id"], violation["nodes"][0]["html"]))
    assert serious == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
