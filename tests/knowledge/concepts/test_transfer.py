"""Importing and exporting bundles."""

import difflib
import tarfile
import zipfile

import pytest
from django.core.management import CommandError

from knowledge.okf import spec
from tests.support.bundles import HANDMADE, revise, write_concept, write_file


def test_an_import_says_why_it_refuses_an_extension_in_capitals(pilot, shop):
    file = write_concept(pilot.home, "a.MD")
    with pytest.raises(CommandError, match="Rename it"):
        pilot.cli("knowledge", "import", file, "--project", shop)


def test_an_archive_with_an_entry_outside_the_bundle_is_refused(pilot, shop):
    path = pilot.home / "bad.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("../escaped.md", "---\ntype: Note\n---\n")
    with pytest.raises(CommandError, match="outside"):
        pilot.cli("knowledge", "import", path, "--project", shop)


def test_an_import_follows_no_link_in_an_archive(pilot, shop):
    outside = pilot.write("outside.md", "---\ntype: Note\n---\nzebra")
    bundle = write_concept(pilot.home, "a.md").parent
    (bundle / "link.md").symlink_to(outside)
    path = pilot.home / "links.tar"
    with tarfile.open(path, "w") as tarball:
        tarball.add(bundle, ".")
    assert "link.md:1: It is a link" in pilot.cli("knowledge", "import", path, "--project", shop)
    assert not pilot.search(shop, "zebra")


@pytest.mark.parametrize("name", ["out", "out.zip", "out.tar.gz"])
def test_a_round_trip_keeps_a_concepts_bytes(pilot, shop, name):
    file = write_file(shop, "a/metric.md", HANDMADE)
    pilot.cli("knowledge", "export", pilot.home / name, "--project", shop)
    file.unlink()
    pilot.cli("knowledge", "import", pilot.home / name, "--project", shop, "--scope", "project")
    assert file.read_bytes() == HANDMADE.encode()


def test_an_export_does_not_replace_an_archive_of_another_kind(pilot, shop):
    write_concept(shop, "a.md")
    path = pilot.home / "photos.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("cat.png", "a cat")
    before = path.read_bytes()
    with pytest.raises(CommandError, match="is not an exported bundle"):
        pilot.cli("knowledge", "export", path, "--project", shop)
    assert path.read_bytes() == before


def test_an_import_keeps_an_existing_file_that_differs(pilot, shop):
    theirs = write_concept(pilot.home, "same.md", type="Theirs")
    mine = write_concept(shop, "same.md", type="Mine")
    report = pilot.json("knowledge", "import", theirs, "--project", shop, "--scope", "project")
    assert report["kept"] == ["same.md"]
    assert "Mine" in mine.read_text()


@pytest.fixture(params=["acme_retail", "ga4"])
def public_bundle(pilot, shop, public, request):
    """Imported into the repository."""
    source = public / "okf" / request.param
    pilot.cli("knowledge", "import", source, "--project", shop, "--scope", "project")
    return source


def changed_lines(before, after):
    difference = difflib.ndiff(before.splitlines(keepends=True), after.splitlines(keepends=True))
    return [line[2:] for line in difference if line.startswith(("+", "-"))]


def test_a_public_bundle_is_valid(pilot, public_bundle):
    assert "0 errors" in pilot.cli("knowledge", "validate", public_bundle)


def test_a_public_bundle_can_be_searched(pilot, shop, public_bundle):
    query = {"acme_retail": "gross margin", "ga4": "purchasers"}[public_bundle.name]
    best, *_ = pilot.search(shop, query)
    assert query.split()[-1] in best["id"]


def test_a_public_bundle_is_exported_as_it_came(pilot, shop, public_bundle):
    exported = pilot.home / "out"
    pilot.cli("knowledge", "export", exported, "--project", shop)
    for original in public_bundle.rglob("*.md"):
        copy = exported / original.relative_to(public_bundle)
        assert copy.read_bytes() == original.read_bytes()


def test_a_new_title_changes_one_line_of_a_public_concept(pilot, shop, public_bundle):
    for original in public_bundle.rglob("*.md"):
        if original.name in spec.RESERVED_FILES:
            continue
        name = original.relative_to(public_bundle)
        revise(pilot, shop, name, title="New")
        revised = shop / ".pilot/knowledge" / name
        removed, added = changed_lines(original.read_text(), revised.read_text())
        assert removed.startswith("title:")
        assert added.startswith("title:")
