"""Reading a concept in Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.conftest import NPM_PREFIX, need
from tests.test_browser import browser  # noqa: F401
from tests.test_reading_concepts import write

pytestmark = pytest.mark.slow
TYPE = "Attested Computation for the Quarterly Close"
FRONT = f"""description: Totals in `cents`, per order.
stale_after: 2020-01-31T09:00:00+01:00
resource: https://example.com/{"long/" * 20}
parameters: [{{name: year, type: integer, required: true}}]
executor: {{resource: two.md, receipt: [job_id, executed_sql]}}"""
BODY = f"""[Jump](two.md#größe-1), or read the note.[^n]
| Column | Count | Meaning | More |
|:-:|--:|---|---|
| `order_id` | 12 | {"Some words. " * 8} | a<br>b |

1) ~~Old~~ https://example.com
   - [x] done
   - [ ] open

[^n]: The note.
"""


@pytest.fixture
def link(pilot, shop):
    write(shop, "a/one.md", BODY, FRONT, TYPE)
    write(shop, "a/two.md", "# Größe\n" + "Text.\n\n" * 60 + "# Größe")
    pilot.cli("knowledge", "sync", "--project", shop)
    return subprocess.check_output(pilot.command("open", "--print"), text=True).split()[-1]


@pytest.fixture
def page(link, browser):  # noqa: F811
    with browser.new_context(base_url=link.partition("/sign-in")[0], viewport={"width": 360, "height": 700}) as context:
        page = context.new_page()
        page.goto(link)
        yield page


def test_a_concept_can_be_read_and_followed_on_a_phone(page):
    need((axe := NPM_PREFIX / "node_modules/axe-core/axe.min.js").exists(), f"axe-core installed under {NPM_PREFIX}")
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        for path in ("/knowledge/", "/knowledge/bundle/a", "/knowledge/read/a/one"):
            page.goto(path)
            page.evaluate(axe.read_text())
            violations = page.evaluate("axe.run({preload: false})")["violations"]
            assert not [one["id"] for one in violations if one["impact"] in ("serious", "critical")], path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.get_by_role("cell", name="12")).to_have_css("text-align", "right")
    assert page.get_by_role("cell", name="Some words").bounding_box()["width"] > 200
    page.locator("sup a").click()
    page.get_by_role("link", name="↩").click()
    expect(page.locator("sup:target")).to_be_in_viewport()
    page.get_by_role("link", name="Jump").click()
    expect(page.locator("h2:target")).to_be_in_viewport()
    page.goto("/knowledge/")
    assert page.get_by_text(TYPE).evaluate("type => type.scrollWidth <= type.clientWidth")
