"""A bundle's links, its instants and its snippets."""

import html
import re
from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import unquote, urldefrag

import pytest
from django.core.management import call_command

from knowledge.models import Concept

DEAD_LINK = re.compile(r"<a(?![^>]*href)(?: [^>]*)?>(.*?)</a>")


def write(shop, path, body="", front="", type="Note"):
    file = shop / ".pilot/knowledge" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"---\ntype: {type}\n{front}\n---\n{body}" if type else body)


def read(pilot, shop, name, **options):
    return pilot.ok("GET", f"/knowledge/{name}", cwd=shop, **options)


def hrefs(page):
    links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page.partition("<main")[2])
    return [(text, html.unescape(href)) for href, text in links]


def walk(browser, start):
    """Follows every link within the knowledge, and returns the pages. Each must exist, and so must its fragment."""
    pages, waiting = {}, [start]
    while waiting:
        url, fragment = urldefrag(waiting.pop())
        if url not in pages:
            response = browser.get(url)
            assert response.status_code == 200, url
            pages[url] = response.text
            found = [url + href if href.startswith("#") else href for _, href in hrefs(response.text)]
            waiting += [href for href in found if href.startswith(("/knowledge/read/", "/knowledge/bundle/"))]
        assert not fragment or f'id="{unquote(fragment)}"' in pages[url], (url, fragment)
    return pages


def test_links_to_fragments_folders_logs_and_files_all_lead_somewhere(pilot, shop):
    targets = ["#Größe", "../b/two.md#概要-1", "../b/", "/b", "/", "/b/index.md", "/index.md#all", "/log.md", "run.py"]
    links = " ".join(f"[link]({target})" for target in targets)
    write(shop, "a/one.md", f"# Größe\n{links} x[^N] y[^N]\n\n[^N]: note\n[^unused]: other")
    write(shop, "b/two.md", "# 概要\n# 概要")
    write(shop, "index.md", "# All", type=None)
    write(shop, "log.md", "## 2026-01-01\n* **Creation**: [One](/a/one.md)", type=None)
    write(shop, "a/run.py", "print('<b>')", type=None)
    read(pilot, shop, "a/one")
    pages = "".join(walk(pilot.browser(), "/knowledge/read/a/one").values())
    assert not DEAD_LINK.findall(pages)
    assert "<strong>Creation</strong>" in pages and "print(&#x27;&lt;b&gt;&#x27;)" in pages


@pytest.mark.parametrize("path", ["../../cart.py", "%2E%2E/knowledge/a.md", ".hidden", "out", "a%00", "x" * 5000])
def test_only_the_bundles_own_files_are_shown(pilot, shop, path):
    write(shop, "a.md")
    write(shop, ".hidden")
    (shop / ".pilot/knowledge/out").symlink_to(shop / "cart.py")
    read(pilot, shop, "a")
    assert pilot.browser().get(f"/knowledge/bundle/{path}").status_code == 404


def test_odd_names_break_no_page(pilot, shop):
    write(shop, "a.md", "[x](/.md) [y](b%0A.md) [z](%00)")
    write(shop, "line\nbreak.txt")
    read(pilot, shop, "a")
    assert len(walk(pilot.browser(), "/knowledge/read/a")) > 1


@pytest.mark.parametrize("resource", ["rules/tax.md", "/rules/tax.md", "../rules/tax.md#rate"])
def test_a_source_that_names_a_concept_is_a_link_and_a_backlink(pilot, shop, resource):
    write(shop, "metrics/net.md", front=f"sources: [{{resource: '{resource}', title: Tax}}]")
    read(pilot, shop, "metrics/net")
    write(shop, "rules/tax.md")
    assert read(pilot, shop, "rules/tax")["backlinks"] == ["metrics/net"]
    assert read(pilot, shop, "metrics/net")["links"] == ["rules/tax"]
    assert "/read/rules/tax?" in dict(hrefs(pilot.browser().get("/knowledge/read/metrics/net").text))["Tax"]


def test_a_source_names_its_neighbour_before_a_concept_at_the_root(pilot, shop):
    write(shop, "a/one.md", front="sources: [two.md]")
    write(shop, "a/two.md")
    write(shop, "two.md")
    assert [read(pilot, shop, name)["backlinks"] for name in ("a/two", "two")] == [["a/one"], []]


def test_a_link_stays_in_its_bundle_if_that_has_the_target(pilot, shop):
    write(shop, "both.md")
    write(shop, "theirs.md")
    for name, body in (("both", ""), ("mine", "[both](both.md) [theirs](theirs.md)")):
        pilot.ok("PUT", f"/knowledge/{name}", {"cwd": shop, "type": "Note", "body": body, "scope": "personal"})
    links = dict(hrefs(pilot.browser().get("/knowledge/read/mine").text))
    assert links["both"].endswith("scope=personal") and links["theirs"].endswith("scope=project")
    assert [read(pilot, shop, "both", scope=scope)["backlinks"] for scope in ("personal", "project")] == [["mine"], []]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["acme_retail", "ga4"])
def test_every_link_of_a_public_bundle_works(pilot, shop, public, name):
    pilot.cli("knowledge", "import", public / "okf" / name, "--project", shop)
    pages = walk(pilot.browser(), "/knowledge/")
    assert sum("/read/" in url for url in pages) == Concept.objects.count()
    assert set(DEAD_LINK.findall("".join(pages.values()))) <= {"sql_equality.py"}  # the copy has only Markdown files
    assert not [url for url, page in pages.items() if "/read/" in url and '<pre class="plain">' in page]


def test_rows_from_before_the_upgrade_are_kept_and_read_again(pilot, shop):
    write(shop, "one.md", front="sources: [two.md]\nstale_after: 2020-01-01")
    write(shop, "two.md")
    read(pilot, shop, "two")
    before = list(Concept.objects.values("pk", "path", "body", "stale_after"))
    call_command("migrate", "knowledge", "0001", verbosity=0)
    call_command("migrate", "knowledge", verbosity=0)
    assert list(Concept.objects.values("pk", "path", "body", "stale_after")) == before
    assert read(pilot, shop, "two")["backlinks"] == ["one"]


@pytest.mark.parametrize("minutes, offset, stale", [(-5, 14, True), (5, -12, False), (5, 0, False)])
def test_an_instant_is_compared_as_one_everywhere(pilot, shop, minutes, offset, stale):
    moment = (datetime.now(UTC) + timedelta(minutes=minutes)).astimezone(timezone(timedelta(hours=offset)))
    pilot.tool(shop, "save_knowledge", id="a", type="Note", body="zebra", stale_after=moment.isoformat())
    assert read(pilot, shop, "a")["stale"] is stale
    assert pilot.search(shop, "zebra")[0]["stale"] is stale
    assert ("stale since" in pilot.cli("knowledge", "validate", "--project", shop)) is stale
    for page in ("/knowledge/", "/knowledge/read/a"):
        assert (">stale<" in pilot.browser().get(page).text) is stale


@pytest.mark.parametrize("value", ["2030-01-31", "2030-01-31T00:00:00Z", "2030-01-31T00:00:00+05:30"])
def test_stale_after_is_written_as_it_was_given(pilot, shop, value):
    saved = pilot.json("knowledge", "save", "a", "--type", "Note", "--stale-after", value, "--project", shop)
    assert saved["stale_after"] == saved["frontmatter"]["stale_after"] == value


@pytest.mark.parametrize("value", ["2030-01-31T09:00:00", "soon", "2030-02-30", "20300131"])
def test_a_stale_after_that_is_no_instant_or_date_is_refused(pilot, shop, value):
    response = pilot.api("PUT", "/knowledge/a", {"cwd": shop, "type": "Note", "stale_after": value})
    assert response.status_code == 422 and "an instant with an offset" in response.text


def test_validation_points_out_a_time_without_an_offset(pilot, shop):
    write(shop, "a.md", front="stale_after: 2999-01-01T09:00:00")
    assert "read as 2999-01-01T09:00:00Z" in pilot.cli("knowledge", "validate", "--project", shop)


def test_a_snippet_has_the_words_without_the_marks(pilot, shop):
    body = "# Zebra\n- **Bold** `a*b*c` [x](y.md)\n\n| k | v |\n|---|---|\n| 1 | 2 |\n\n```sh\nls | wc # n\n```"
    write(shop, "a.md", body, front="description: The `net` sum")
    assert (
        pilot.search(shop, "zebra")[0]["snippet"] == "The net sum · a Zebra Bold a*b*c x (y.md) k · v 1 · 2 ls | wc # n"
    )
    assert "The net sum" in pilot.browser().get("/knowledge/").text
