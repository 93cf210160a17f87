"""Editing JSON as text."""

import json

from hypothesis import given
from hypothesis import strategies as st

from capture.connections import jsontext

values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from("abc"), values), values, st.sampled_from([None, 0, 2, "\t"]))
def test_removing_undoes_adding_in_any_layout(document, value, indent):
    text = json.dumps(document, indent=indent)
    added = jsontext.add_member(text, (), "new", value)
    assert json.loads(added) == document | {"new": value}
    assert jsontext.remove_member(added, ("new",)) == text
