"""Comparing and merging two people's versions of a text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memories.text import diffs

TEXTS = st.lists(st.sampled_from(["", "a", "b", "cc", "dd"]), max_size=8)


@settings(max_examples=30)
@given(TEXTS, TEXTS)
def test_one_persons_change_merges_to_itself(base, changed):
    assert diffs.merge_lines(base, mine=changed, theirs=base) == (changed, [])
    assert diffs.merge_lines(base, mine=base, theirs=changed) == (changed, [])
    assert diffs.merge_lines(base, mine=changed, theirs=changed) == (changed, [])


@settings(max_examples=30)
@given(TEXTS, TEXTS, TEXTS)
def test_a_merge_loses_no_new_line_without_showing_it(base, mine, theirs):
    merged, overlaps = diffs.merge_lines(base, mine, theirs)
    shown = set(merged)
    for overlap in overlaps:
        shown.update(overlap.theirs)
    assert set(mine) - set(base) <= set(merged)
    assert set(theirs) - set(base) <= shown


def test_changes_to_separate_lines_are_both_kept():
    assert diffs.merge_lines(["a", "b", "c"], mine=["A", "b", "c"], theirs=["a", "b", "C"]) == (["A", "b", "C"], [])


def test_changes_to_adjacent_lines_overlap():
    merged, overlaps = diffs.merge_lines(["a", "b"], mine=["A", "b"], theirs=["a", "B"])
    assert (merged, overlaps) == (["A", "b"], [diffs.Overlap(mine=["A", "b"], theirs=["a", "B"])])


def test_a_line_that_i_deleted_and_they_changed_overlaps():
    assert diffs.merge_lines(["a"], mine=[], theirs=["A"]) == ([], [diffs.Overlap(mine=[], theirs=["A"])])


def test_lines_that_look_like_conflict_markers_are_merged_as_text():
    markers = ["<<<<<<< mine", "=======", ">>>>>>> theirs"]
    assert diffs.merge_lines(markers, mine=["a", *markers], theirs=[*markers, "b"]) == (["a", *markers, "b"], [])


@pytest.mark.parametrize("script", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "broken"])
def test_without_git_every_difference_overlaps(monkeypatch, tmp_path, script):
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        (tmp_path / "git").write_text(script)
        (tmp_path / "git").chmod(0o700)
    assert diffs.merge_lines(["a"], mine=["a"], theirs=["A"]) == (["a"], [diffs.Overlap(mine=["a"], theirs=["A"])])


def test_a_very_long_text_is_compared_in_parts():
    old = [f"line {number}" for number in range(21_000)]
    new = ["first", "second", *old[1:-1], "last"]
    assert diffs.diff_lines(old, new) == [diffs.Hunk(0, 1, ["first", "second"]), diffs.Hunk(20_999, 21_000, ["last"])]
