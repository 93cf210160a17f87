"""Comparing and merging two people's versions of a text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.text import diffs

TEXTS = st.lists(st.sampled_from(["", "a", "b", "cc", "dd"]), max_size=8)


@pytest.fixture(autouse=True)
def pilot():
    """Only text goes in and out, so these tests are spared a scratch machine."""


@given(TEXTS, TEXTS)
def test_one_persons_change_merges_to_itself(base, changed):
    assert diffs.merge_lines(base, mine=changed, theirs=base) == (changed, [])
    assert diffs.merge_lines(base, mine=base, theirs=changed) == (changed, [])
    assert diffs.merge_lines(base, mine=changed, theirs=changed) == (changed, [])


@given(TEXTS, TEXTS, TEXTS)
def test_a_merge_loses_no_new_line_without_showing_it(base, mine, theirs):
    merged, overlaps = diffs.merge_lines(base, mine, theirs)
    shown = set(merged)
    for overlap in overlaps:
        shown.update(overlap.theirs)
    assert set(mine) - set(base) <= set(merged)
    assert set(theirs) - set(base) <= shown


def test_a_very_long_text_is_compared_in_parts():
    old = [f"line {number}" for number in range(21_000)]
    new = ["first", "second", *old[1:-1], "last"]
    assert diffs.diff_lines(old, new) == [diffs.Hunk(0, 1, ["first", "second"]), diffs.Hunk(20_999, 21_000, ["last"])]
