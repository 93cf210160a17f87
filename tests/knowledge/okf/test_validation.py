"""Checking a bundle against the format."""

import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from knowledge.okf import spec
from tests.support.bundles import write_concept, write_file


@pytest.fixture
def broken_files(shop):
    write_concept(shop, "alias.md", front="a: &a [1]\nb: *a")
    write_concept(shop, "colon.md", front="title: a: b")
    write_file(shop, "huge.md", "x" * (spec.MAX_FILE_BYTES + 1))
    write_file(shop, "plain.md", "No frontmatter")
    write_concept(shop, "good.md", "zebra [x](gone.md)", front="stale_after: 2026-02-30")


def places(faults):
    return [(Path(fault["file"]).stem, fault["line"]) for fault in faults]


def test_broken_files_hide_no_other_concept(pilot, shop, broken_files):
    assert pilot.titles(shop, "zebra") == ["good"]


def test_validation_names_the_line_of_each_fault(shop, broken_files):
    output = io.StringIO()
    with pytest.raises(CommandError, match="4 errors"):
        call_command("knowledge", "validate", "--json", "--project", str(shop), stdout=output)
    report = json.loads(output.getvalue())
    assert places(report["errors"]) == [("huge", 1), ("alias", 4), ("colon", 3), ("plain", 1)]
    assert places(report["advice"]) == [("good", 3), ("good", 5)]


def test_validation_points_out_a_time_without_an_offset(pilot):
    file = write_concept(pilot.home, "a.md", front="stale_after: 2999-01-01T09:00:00")
    assert "read as 2999-01-01T09:00:00Z" in pilot.cli("knowledge", "validate", file)


def test_validation_points_out_an_extension_in_capitals(pilot):
    file = write_concept(pilot.home, "a.MD")
    assert "a.MD:1: advice: It is not read as a concept" in pilot.cli("knowledge", "validate", file.parent)
