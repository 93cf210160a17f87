import re

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from knowledge import rendering
from pilot_site import demo

HOSTILE = '<script>alert(1)</script><img src="https://x/a"> [a](javascript:alert(1)) ![b](https://x/b) List<T>'


def text(response, status=200):
    assert response.status_code == status, response.content[:2000]
    return response.content.decode()


def test_the_first_run_says_what_to_do(pilot):
    browser = pilot.browser()
    assert "pilot-memory connect" in text(browser.get("/"))
    assert "No concepts yet" in text(browser.get("/knowledge/")) and "Never heard from" in text(browser.get("/status/"))
    assert "no such page" in text(browser.get("/nope"), 404) and "no memory #5" in text(
        browser.get("/memories/5/"), 404
    )


def test_filters_and_wrong_parameters(pilot):
    demo.fill(pilot.folder / "shop")
    browser = pilot.browser()
    counts = {
        "": 8,
        "type=decision": 2,
        "author=teammate@example.com": 2,
        "agent=codex&type=bugfix": 1,
        "freshness=gone": 1,
    }
    counts |= {
        "q=webhooks&freshness=changed": 1,
        "type=odd&page=-1&project=x": 8,
        "page=99999999999999999999": 8,
        "page=7": 8,
    }
    assert {query: text(browser.get(f"/?{query}")).count('class="title"') for query in counts} == counts
    assert "<mark>webhooks</mark>" in text(browser.get("/?q=webhook")) and "Sample data" in text(browser.get("/"))


def test_correcting_and_turning_into_a_concept(pilot, shop):
    browser, old = pilot.browser(), pilot.save(shop, "Cnets", "Why.", files=["cart.py"])
    fields = {"type": "decision", "title": "Cents", "narrative": "Why.", "paths": "cart.py"}
    assert "Cnets" in text(browser.post(f"/memories/{old['id']}/correct/", fields, follow=True))
    [new] = pilot.search(shop, "")
    form = browser.get(f"/knowledge/new/?memory={new['id']}")
    assert 'value="cents"' in text(form)
    fields = {
        "project": 1,
        "id": "cents",
        "type": "Decision",
        "status": "stable",
        "scope": "personal",
        "body": "**Why.**",
        "memory": new["id"],
    }
    assert "<strong>Why.</strong>" in text(browser.post("/knowledge/new/", fields | {"preview": ""}))
    assert f"/memories/{new['id']}/" in text(browser.post("/knowledge/new/", fields, follow=True))
    for action in ("verify", "verify", "deprecate"):
        revision = pilot.ok("GET", "/knowledge/cents", cwd=shop)["revision"]
        browser.post("/knowledge/mark/cents", {"project": 1, "action": action, "revision": revision})
    concept = pilot.ok("GET", "/knowledge/cents", cwd=shop)
    assert (concept["trust"], concept["status"], len(concept["verified"])) == ("human-reviewed", "deprecated", 2)


def test_hostile_text_stays_inert(pilot, shop):
    memory = pilot.save(shop, HOSTILE, HOSTILE, facts=[HOSTILE], files=[HOSTILE])
    pilot.tell(shop, HOSTILE)
    concept = {
        "type": "<script>",
        "title": HOSTILE,
        "body": HOSTILE,
        "sources": ["javascript:alert(1)"],
        "tags": ["<img>"],
    }
    pilot.ok("PUT", "/knowledge/x", concept, cwd=shop)
    for path in (
        "/",
        "/?q=script",
        f"/memories/{memory['id']}/",
        "/evidence/e1/",
        "/knowledge/",
        "/knowledge/read/x",
        "/knowledge/edit/x",
    ):
        response = pilot.browser().get(path)
        body = text(response).partition("<main")[2]
        assert "List&lt;T&gt;" in body and not re.search(r'<script|<img|href="javascript', body), path
        assert "default-src 'none'" in response["Content-Security-Policy"]


@pytest.mark.parametrize(
    "slow",
    [
        "[a](" * 4000,
        "`" * 9000 + "a",
        "> " * 2000 + "a",
        "x" * 300_000,
        "~~~a\n\n" * 8000,
        "a\n\n" * 60_000,
        "|a" * 700 + "\n|x|" * 700,
    ],
    ids=range(7),
)
def test_slow_markdown_falls_back_to_text(slow):
    assert rendering.render(slow).startswith('<pre class="plain">')


def test_pages_make_a_fixed_number_of_queries(pilot, shop):
    def queries(path):
        browser.get(path)
        with CaptureQueriesContext(connection) as captured:
            text(browser.get(path))
        return len(captured)

    def add(numbers):
        for number in numbers:
            pilot.save(shop, f"Cents {number}", files=["cart.py"])
            pilot.ok("PUT", f"/knowledge/c{number}", {"type": "Note", "body": "[a](c0.md)"}, cwd=shop)

    browser = pilot.browser()
    paths = [
        "/",
        "/?q=cents",
        "/memories/1000001/",
        "/knowledge/",
        "/knowledge/read/c0",
        "/status/",
        "/admin/memories/memory/",
    ]
    add(range(2))
    few = list(map(queries, paths))
    add(range(2, 15))
    assert list(map(queries, paths)) == few


def test_admin_shows_every_model_and_changes_none(pilot):
    demo.fill(pilot.folder / "shop")
    browser = pilot.browser()
    for model in (
        model for app in ("memories", "capture", "knowledge") for model in apps.get_app_config(app).get_models()
    ):
        url = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        assert "changelist" in text(browser.get(url)) + text(browser.get(f"{url}?q=cents"))
        assert browser.get(f"{url}add/").status_code == 403
    assert "Redis" in text(browser.get("/admin/memories/memory/1000001/change/"))
    for action in ("change", "delete"):
        assert browser.post(f"/admin/memories/memory/1000001/{action}/", {"post": "yes"}).status_code == 403


def test_a_banner_appears_only_when_something_needs_the_user(pilot, shop):
    browser = pilot.browser()
    pilot.tell(shop, "POISON")
    assert "no provider can distil" in text(browser.get("/"))
    pilot.provider("claude")
    assert "See Status" not in text(browser.get("/"))
    pilot.cli("flush")
    browser.post("/status/retry/")
    assert pilot.status()["pending_evidence"] == 1


def test_everyday_markdown_is_rendered():
    code, rows = "x[i] = y * z  # `a`\n" * 300, "| `a` | **b** | [c](d.md) |\n" * 150
    html = rendering.render(
        f"Steps:\n- a\n  - b\n- c\n  ```sh\n  ls\n  ```\n\n```\n{code}```\n\n# T\n\n|a|b|c|\n|-|-|-|\n{rows}"
    )
    assert (html.count("<ul>"), html.count("<pre"), html.count("<tr>")) == (2, 2, 151)
