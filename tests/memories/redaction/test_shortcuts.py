"""The quick checks that let redaction skip work give what the long way gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.redaction import places, token_formats
from memories.redaction.places import PLACES
from memories.redaction.redactor import redact
from memories.text import strings

PIECES = [" ", "\n", "\\n", "é", "\x00", "\x1b[0m", "\ud800", "`", "<private>", "</PRIVATE>", "xoxb-", "eyJ", ".", "-"]
tokens = st.from_regex(r"xox[abp]-[\w-]{8,12}|eyJ[a-z]{7,9}\.ab\.c?|sk_test_[0-9]{9,11}", fullmatch=True)
samples = st.lists(st.sampled_from(PIECES) | tokens | st.text(max_size=5)).map("".join)


@pytest.fixture(autouse=True)
def pilot():
    """Redaction touches nothing outside the text, so these tests are spared a scratch machine."""


@given(samples)
def test_the_quick_checks_before_redacting_skip_nothing(sample):
    stored = strings.redact_text(sample)
    assert stored == strings.printable(stored)
    assert stored == redact(stored)


@given(samples)
def test_the_quick_check_for_a_long_word_skips_no_token(sample):
    the_long_way = token_formats.TOKEN_IN_TEXT.findall(f" {sample}")
    assert len(list(token_formats.find_tokens(sample))) == len(the_long_way)


@given(st.lists(st.sampled_from([place.word for place in PLACES]) | st.text(max_size=3)).map("".join))
def test_every_place_whose_word_a_text_has_is_tried(sample):
    assert set(places.possible_places(sample)) == {place for place in PLACES if place.word in sample}
