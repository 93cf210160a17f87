"""Finding concepts by search."""

from tests.support.bundles import write_concept


def test_search_marks_a_concept_that_is_not_current(pilot, shop):
    write_concept(shop, "metric.md", front="status: deprecated\nstale_after: 2020-01-01")
    assert "deprecated, stale" in pilot.cli("knowledge", "search", "metric", "--project", shop)


def test_a_passage_deep_in_a_long_concept_is_found(pilot, shop):
    filler = "".join(f"Filler {number}.\n\n" for number in range(1000))
    write_concept(shop, "long.md", filler + "The zebra rule.")
    [row] = pilot.search(shop, "zebra")
    assert "zebra rule" in row["snippet"]


def test_a_concept_is_found_only_from_its_own_checkout(pilot, shop):
    pilot.git(shop, "worktree", "add", "../tree")
    write_concept(shop, "a.md", "zebra")
    assert pilot.titles(shop, "zebra") == ["a"]
    assert pilot.titles(pilot.folder / "tree", "zebra") == []


def test_a_snippet_has_the_words_without_the_marks(pilot, shop):
    body = "# Zebra\n- **Bold** `a*b*c` [x](y.md)\n\n| k | v |\n|---|---|\n| 1 | 2 |\n\n```sh\nls | wc # n\n```"
    write_concept(shop, "a.md", body, front="description: The `net` sum")
    [row] = pilot.search(shop, "zebra")
    assert row["snippet"] == "The net sum · a Zebra Bold a*b*c x (y.md) k · v 1 · 2 ls | wc # n"
    assert "The net sum" in pilot.browser().get("/knowledge/").text
