"""Reading a concept in Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.bundles import write_concept
from tests.support.chromium import PHONE, THEMES, check_usable_on_a_phone, site_of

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
    write_concept(shop, "a/one.md", BODY, FRONT, TYPE)
    write_concept(shop, "a/two.md", "# Größe\n" + "Text.\n\n" * 60 + "# Größe")
    pilot.cli("knowledge", "sync", "--project", shop)
    return subprocess.check_output(pilot.command("open", "--print"), text=True).split()[-1]


@pytest.fixture
def page(link, browser):
    with browser.new_context(base_url=site_of(link), viewport=PHONE) as context:
        page = context.new_page()
        page.goto(link)
        yield page


def test_the_reading_pages_are_usable_on_a_phone(page):
    for theme in THEMES:
        page.emulate_media(color_scheme=theme)
        for path in ("/knowledge/", "/knowledge/bundle/a", "/knowledge/read/a/one"):
            page.goto(path)
            check_usable_on_a_phone(page)


def test_long_text_is_not_squeezed_on_a_phone(page):
    page.goto("/knowledge/")
    assert page.get_by_text(TYPE).evaluate("type => type.scrollWidth <= type.clientWidth")
    page.goto("/knowledge/read/a/one")
    expect(page.get_by_role("cell", name="12")).to_have_css("text-align", "right")
    assert page.get_by_role("cell", name="Some words").bounding_box()["width"] > 200


def test_a_link_to_a_fragment_scrolls_to_it(page):
    page.goto("/knowledge/read/a/one")
    page.locator("sup a").click()
    page.get_by_role("link", name="↩").click()
    expect(page.locator("sup:target")).to_be_in_viewport()
    page.get_by_role("link", name="Jump").click()
    expect(page.locator("h2:target")).to_be_in_viewport()
