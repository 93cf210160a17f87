"""Saves add to a bundle's index.md and log.md, and keep what a person wrote there."""

import pytest

from tests.support.bundles import save, write_file


@pytest.fixture
def bundle(pilot, shop):
    """A bundle with its own index and log, in which a concept was then created and deprecated."""
    index = write_file(shop, "index.md", "# Mine\n\nBy hand.\n")
    write_file(shop, "log.md", "# Log\n\n## 2020-01-01\n* By hand\n")
    save(pilot, shop, "d/money", type="Decision", title="A [b]: 1.10", scope="project")
    pilot.cli("knowledge", "deprecate", "d/money", "--project", shop)
    return index.parent


def test_the_index_lists_a_concept_once_below_a_persons_text(bundle):
    index = (bundle / "index.md").read_text()
    assert index.startswith("# Mine\n\nBy hand.\n")
    assert index.count("* [A \\[b\\]: 1.10](d/money.md)") == 1


def test_the_log_has_the_newest_entry_first(bundle):
    log = (bundle / "log.md").read_text()
    entries = [line.partition(":")[0] for line in log.splitlines() if line.startswith("*")]
    assert entries == ["* **Deprecation**", "* **Creation**", "* By hand"]


def test_the_index_and_log_stay_valid(pilot, shop, bundle):
    assert "0 errors, 0 pieces" in pilot.cli("knowledge", "validate", "--project", shop)
